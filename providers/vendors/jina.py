"""Jina's Reranker API."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from providers.base import Job
from providers.errors import ProviderAuthError, ProviderError, RequestRejected
from providers.pricing import Price
from providers.schema import ModelName
from providers.settings import Resources
from providers.vendors.failures import Meaning
from providers.vendors.remote import BaseUrl, HttpSettings
from providers.vendors.reranker import Call, Reranker

if TYPE_CHECKING:
    from providers.vendors.link import Reply


class Model(NamedTuple):
    per_1m_tokens: float | None
    window: int
    listwise: bool = False
    document_tokens: int | None = None
    """Where the API cuts a document of its own accord."""


# List prices on 2027-01-02.
MODELS = {
    "jina-reranker-v3.5": Model(0.05, 131_072, listwise=True, document_tokens=8192),
    "jina-reranker-v3": Model(0.05, 131_072, listwise=True, document_tokens=2048),
    "jina-reranker-m0": Model(0.05, 10_240),
    "jina-reranker-v2-base-multilingual": Model(0.05, 1024),
}
# Taking a listwise model for a pointwise one would corrupt rankings; the reverse only costs calls.
UNKNOWN = Model(None, 131_072, listwise=True, document_tokens=2048)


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
    meanings = (
        Meaning((403,), ProviderAuthError, "the account is out of credit", b"insufficient_balance"),
        Meaning((400,), ProviderError, "no such model; check model", b"model_not_found"),
        Meaning(
            (400,), RequestRejected, "too many tokens; lower max_tokens_per_doc", b"token_limit"
        ),
    )

    def __init__(self, settings: JinaSettings) -> None:
        super().__init__(settings)
        self._model = MODELS.get(settings.model, UNKNOWN)
        self.window = self._model.window
        self.listwise = self._model.listwise
        self.max_query_tokens = self._model.document_tokens

    def document_tokens(self, job: Job, room: int) -> int:
        if self.listwise:  # The whole list shares one window.
            room = min(room // len(job.documents), self._model.document_tokens or room)
        return super().document_tokens(job, room)

    async def send(self, call: Call) -> "Reply":
        return await self.post(
            model=self.settings.model,
            query=call.query,
            documents=call.texts,
            return_documents=False,
        )
