"""NVIDIA's reranking NIMs, on NVIDIA's API or on a server of your own."""

from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from providers.billing.pricing import Price
from providers.http.replies import IndexedScore, Results
from providers.http.reranker import Call, Reranker, Text
from providers.http.scales import from_logits
from providers.http.settings import BaseUrl, SelfHostedSettings, Window
from providers.schema import ModelName
from providers.settings import Resources

# On NVIDIA's API each model has a route of its own, which is its name but for this one.
ROUTES = {"nv-rerank-qa-mistral-4b:1": "nvidia"}


class NvidiaSettings(SelfHostedSettings):
    """An NVIDIA reranking NIM."""

    type: Literal["nvidia"]
    model: ModelName = "nvidia/llama-nemotron-rerank-1b-v2"
    """NVIDIA's name for the model."""
    base_url: BaseUrl = "https://ai.api.nvidia.com/v1"
    """NVIDIA's API, or the address of your own NIM."""
    context_tokens: Window | None = None
    """The model's window. Default: 512 for the Mistral models, and 8,192 for the others."""

    customary_key_env = "NVIDIA_API_KEY"

    def list_price(self) -> Price | None:
        return None if self.at_vendor() else super().list_price()

    def build(self, resources: Resources) -> "Nvidia":
        return Nvidia(self)


class _Ranking(IndexedScore):
    relevance_score: float = msgspec.field(name="logit")


class _NvidiaReply(Results):
    results: list[_Ranking] = msgspec.field(name="rankings")  # type: ignore[assignment]


class Nvidia(Reranker[NvidiaSettings]):
    max_documents = 512
    reply_shape = _NvidiaReply

    def __init__(self, settings: NvidiaSettings) -> None:
        super().__init__(settings)
        self.window = settings.context_tokens or (512 if "mistral" in settings.model else 8192)

    def endpoint(self) -> str:
        url, model = self.settings.api_url(), self.settings.model
        if url.endswith(("/ranking", "/reranking")):
            return url
        url += "" if urlsplit(url).path else "/v1"
        if not self.settings.at_vendor():
            return f"{url}/ranking"
        return f"{url}/retrieval/{ROUTES.get(model, model.replace('.', '_'))}/reranking"

    def body(self, call: Call) -> dict[str, Any]:
        passages = list(map(Text, call.texts))
        query = Text(call.query)
        return {"model": self.model, "query": query, "passages": passages, "truncate": "END"}

    def relevance(self, scores: list[float]) -> list[float]:
        return from_logits(scores)
