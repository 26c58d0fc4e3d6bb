"""Jina's Reranker API."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from providers.base import Job, Scores
from providers.billing.pricing import Price
from providers.errors import RequestRejected
from providers.http.errors import ErrorRule
from providers.http.reranker import Call, Reranker
from providers.http.settings import BaseUrl, HttpSettings
from providers.schema import ModelName
from providers.settings import Resources


class JinaModel(NamedTuple):
    per_1m_tokens: float | None
    window: int
    listwise: bool = False
    chunks: bool = False
    default_tokens: int | None = None
    """Where a document is cut if the stage sets no limit. Default: at the end of the window."""


# List prices on 2027-01-02.
MODELS = {
    "jina-reranker-v3.5": JinaModel(0.05, 131_072, listwise=True, default_tokens=8192),
    "jina-reranker-v3": JinaModel(0.05, 131_072, listwise=True, default_tokens=2048),
    "jina-reranker-m0": JinaModel(0.05, 10_240),
    "jina-reranker-v2-base-multilingual": JinaModel(0.05, 1024, chunks=True, default_tokens=32_768),
}
# An unknown model counts as listwise. Taking a listwise model for a pointwise one
# would corrupt rankings; the reverse only costs calls.
UNKNOWN = JinaModel(None, 131_072, listwise=True, default_tokens=2048)
MAX_LISTWISE_TOKENS = 8192
"""The most that the listwise models' `max_doc_length` may be."""


class TooManyTokens(RequestRejected):
    pass


class JinaSettings(HttpSettings):
    """Jina's Reranker API."""

    type: Literal["jina"]
    model: ModelName = "jina-reranker-v2-base-multilingual"
    """Jina's name for the model."""
    base_url: BaseUrl = "https://api.jina.ai/v1"
    """The API's address, with its version."""

    customary_key_env = "JINA_API_KEY"

    def list_price(self) -> Price | None:
        rate = MODELS.get(self.model, UNKNOWN).per_1m_tokens
        return None if rate is None else Price(per_1m_tokens=rate)

    def build(self, resources: Resources) -> "Jina":
        return Jina(self)


class Jina(Reranker[JinaSettings]):
    max_documents = 1000
    error_rules = (
        ErrorRule(
            (400,), TooManyTokens, "too many tokens; lower max_tokens_per_doc", (b"token_limit",)
        ),
    )

    def __init__(self, settings: JinaSettings) -> None:
        super().__init__(settings)
        self._spec = MODELS.get(settings.model, UNKNOWN)
        self.window = self._spec.window
        self.listwise = self._spec.listwise
        self.chunks_documents = self._spec.chunks
        self.max_query_tokens = self._spec.default_tokens if self.listwise else None

    def document_tokens(self, job: Job, room: int) -> int:
        wanted = job.max_tokens_per_doc or self._spec.default_tokens or room
        if self.chunks_documents:
            return wanted
        return min(wanted, MAX_LISTWISE_TOKENS if self.listwise else room)

    async def score(self, job: Job) -> Scores:
        """If the call is too large, cut the texts and resend: Jina does not publish its limit."""
        try:
            return await super().score(job)
        except TooManyTokens:
            room = self.room_beside(self._query(job))
            share = room // len(job.documents) if self.listwise else room
            if share >= min(self.document_tokens(job, room), max(self.prepare(job).sizes)):
                raise
        return await super().score(replace(job, max_tokens_per_doc=share))

    def body(self, call: Call) -> dict[str, Any]:
        body = {"model": self.model, "query": call.query, "documents": call.texts}
        raised = self.listwise and call.document_tokens > (self._spec.default_tokens or 0)
        length = {"max_doc_length": call.document_tokens} if raised else {}
        return {**body, "return_documents": False, **length}
