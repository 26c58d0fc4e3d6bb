"""Pinecone's rerank API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from providers.billing.pricing import Price, Usage
from providers.errors import ProviderAuthError
from providers.http import replies
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker, Text
from providers.http.settings import BaseUrl, HttpSettings
from providers.schema import ModelName
from providers.settings import Resources
from providers.vendors.cohere import billed_searches

if TYPE_CHECKING:
    from providers.http.transport import Reply

API_VERSION = "2026-10"


class PineconeModel(NamedTuple):
    per_1k_units: float | None
    window: int
    documents: int = 100


# List prices on 2027-01-02.
MODELS = {
    "bge-reranker-v2-m3": PineconeModel(2.0, 1024),
    "pinecone-rerank-v0": PineconeModel(2.0, 512),
    "cohere-rerank-3.5": PineconeModel(2.0, 4096, 200),
    "cohere-rerank-4-fast": PineconeModel(2.0, 4096, 200),
}
UNKNOWN = PineconeModel(None, 1024)


class PineconeSettings(HttpSettings):
    """Pinecone's rerank API."""

    type: Literal["pinecone"]
    model: ModelName = "bge-reranker-v2-m3"
    """Pinecone's name for the model."""
    base_url: BaseUrl = "https://api.pinecone.io"
    """The API's address."""

    customary_key_env = "PINECONE_API_KEY"
    key_header = "api-key"

    def list_price(self) -> Price | None:
        rate = MODELS.get(self.model, UNKNOWN).per_1k_units
        return None if rate is None else Price(per_1k_searches=rate)

    def build(self, resources: Resources) -> "Pinecone":
        return Pinecone(self)


class _Result(IndexedScore):
    relevance_score: float = msgspec.field(name="score")


class _Reply(msgspec.Struct):
    data: list[_Result]
    usage: Any = None


class Pinecone(Reranker[PineconeSettings]):
    error_rules = (
        ErrorRule((429,), ProviderAuthError, "the month's quota is used up", (b"current month",)),
        ErrorRule((403,), ProviderAuthError, "the project may not use this model; check model"),
    )

    def __init__(self, settings: PineconeSettings) -> None:
        super().__init__(settings)
        model = MODELS.get(settings.model, UNKNOWN)
        self.window, self.max_documents = model.window, model.documents
        self._is_cohere = settings.model.startswith("cohere")

    def headers(self) -> dict[str, str]:
        return {"x-pinecone-api-version": API_VERSION} | super().headers()

    def body(self, call: Call) -> dict[str, Any]:
        # Without `truncate`, one long document fails the call. Cohere's models do not take it.
        return {
            "model": self.model,
            "query": call.query,
            "documents": list(map(Text, call.texts)),
            "rank_fields": ["text"],
            "return_documents": False,
            **({} if self._is_cohere else {"parameters": {"truncate": "END"}}),
        }

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage]:
        answer, ceiling = replies.decode(reply.body, _Reply), replies.MAX_PLAUSIBLE_SEARCHES
        return answer.data, Usage(replies.amount(answer.usage, "rerank_units", at_most=ceiling))

    def searches(self, call: Call, bytes_per_token: int) -> int:
        return billed_searches(call, bytes_per_token) if self._is_cohere else 1
