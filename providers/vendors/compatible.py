"""Servers that copy the customary rerank API: vLLM, llama.cpp and Infinity."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from providers.base import sigmoid
from providers.errors import ProviderError, RequestRejected
from providers.pricing import FREE, Price
from providers.schema import ModelName
from providers.settings import Resources
from providers.vendors.failures import Meaning
from providers.vendors.remote import HttpSettings, Window
from providers.vendors.reranker import Call, Reranker

if TYPE_CHECKING:
    from providers.vendors.link import Reply

# These servers refuse an overlong pair instead of cutting it, and our count is an estimate.
USABLE_SHARE = 0.85
_TOO_LONG = "a document is too long for the server; lower context_tokens"


class CompatibleSettings(HttpSettings):
    """A vLLM, llama.cpp or Infinity server that runs a reranker."""

    type: Literal["compatible"]
    model: ModelName | None = None
    """The server's name for the model, if it needs one."""
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 1000
    """Documents in one call."""
    context_tokens: Window = 512
    """What a query and one document may take together: the model's window or, on llama.cpp,
    the physical batch size."""
    scores: Literal["probabilities", "logits"] = "probabilities"
    """With `logits`, relevance is the sigmoid of the server's score. The order is the same."""

    def list_price(self) -> Price:
        return FREE

    def build(self, resources: Resources) -> "Compatible":
        return Compatible(self)


class Compatible(Reranker[CompatibleSettings]):
    meanings = (
        Meaning((400,), RequestRejected, _TOO_LONG, b"context"),
        Meaning((500,), RequestRejected, _TOO_LONG, b"too large"),
        Meaning((501,), ProviderError, "reranking is off; start llama.cpp with --reranking"),
    )

    def __init__(self, settings: CompatibleSettings) -> None:
        super().__init__(settings)
        self.window = int(settings.context_tokens * USABLE_SHARE)
        self.max_documents = settings.batch_size
        self._model = {"model": settings.model} if settings.model else {}

    async def send(self, call: Call) -> "Reply":
        return await self.post(
            **self._model, query=call.query, documents=call.texts, top_n=len(call.texts)
        )

    def relevance(self, scores: list[float]) -> list[float]:
        if self.settings.scores == "logits":
            return list(map(sigmoid, scores))
        return super().relevance(scores)
