"""Voyage AI's rerank API."""

from typing import Any, Literal, NamedTuple

import msgspec

from providers.billing.pricing import Price
from providers.http.replies import IndexedScore, Results
from providers.http.reranker import Call, Reranker
from providers.http.settings import BaseUrl, HttpSettings
from providers.schema import ModelName
from providers.settings import Resources


class VoyageModel(NamedTuple):
    per_1m_tokens: float | None
    window: int = 32_000
    call_tokens: int = 600_000


# List prices on 2027-01-02.
MODELS = {
    "rerank-3": VoyageModel(0.05),
    "rerank-3-lite": VoyageModel(0.02),
    "rerank-2.5": VoyageModel(0.05),
    "rerank-2.5-lite": VoyageModel(0.02),
    "rerank-2": VoyageModel(0.05, 16_000),
    "rerank-2-lite": VoyageModel(0.02, 8000),
    "rerank-1": VoyageModel(0.05, 8000, 100_000),
    "rerank-lite-1": VoyageModel(0.02, 4000, 300_000),
}
UNKNOWN = VoyageModel(None)
ATLAS_URL = "https://ai.mongodb.com/v1"


class VoyageSettings(HttpSettings):
    """Voyage AI's rerank API."""

    type: Literal["voyage"]
    model: ModelName = "rerank-2.5"
    """Voyage's name for the model."""
    base_url: BaseUrl = "https://api.voyageai.com/v1"
    """The API's address, with its version. By default, keys from MongoDB Atlas go to Atlas."""

    customary_key_env = "VOYAGE_API_KEY"

    def list_price(self) -> Price | None:
        rate = MODELS.get(self.model, UNKNOWN).per_1m_tokens
        return None if rate is None else Price(per_1m_tokens=rate)

    def build(self, resources: Resources) -> "Voyage":
        return Voyage(self)


class _VoyageReply(Results):
    results: list[IndexedScore] = msgspec.field(name="data")


class Voyage(Reranker[VoyageSettings]):
    max_documents = 1000
    reply_shape = _VoyageReply

    def __init__(self, settings: VoyageSettings) -> None:
        super().__init__(settings)
        model = MODELS.get(settings.model, UNKNOWN)
        self.window = model.window
        self.max_query_tokens = model.window // 4
        # A byte is at most one token. The margin is for the tokens that Voyage adds.
        self.max_call_bytes = model.call_tokens - 10_000

    def base_url(self) -> str:
        from_atlas = self.settings.at_vendor() and (self._key or "").startswith("al-")
        return ATLAS_URL if from_atlas else super().base_url()

    def body(self, call: Call) -> dict[str, Any]:
        body = {"model": self.model, "query": call.query, "documents": call.texts}
        return {**body, "truncation": True}
