"""Cohere Rerank, through its SDK."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from providers.base import Job, Scores, as_texts
from providers.billing.pricing import Price, Usage
from providers.errors import ProviderUnavailable, RequestRejected
from providers.http import replies
from providers.http.azure import AzureHostedSettings
from providers.http.credentials import Credentials
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker, token_usage
from providers.http.settings import BaseUrl
from providers.schema import ModelName
from providers.settings import Resources

if TYPE_CHECKING:
    from providers.http.transport import Reply, UpstreamTransport

# List prices on 2027-01-02.
PRICES = {
    "rerank-v5.0-pro": {"per_1m_tokens": 0.05},
    "rerank-v5.0-fast": {"per_1m_tokens": 0.02},
    "rerank-v4.0-pro": {"per_1k_searches": 2.5},
    "rerank-v4.0-fast": {"per_1k_searches": 2.0},
    "rerank-v3.5": {"per_1k_searches": 2.0},
    "rerank-english-v3.0": {"per_1k_searches": 2.0},
    "rerank-multilingual-v3.0": {"per_1k_searches": 2.0},
}
# Azure's names for the same models, once in lower case and without their `cohere-` prefix.
AZURE_NAMES = {
    "rerank-v5-pro": "rerank-v5.0-pro",
    "rerank-v5-fast": "rerank-v5.0-fast",
    "rerank-v3-5": "rerank-v3.5",
    "rerank-v3-english": "rerank-english-v3.0",
    "rerank-v3-multilingual": "rerank-multilingual-v3.0",
}
V1_PATH = "/v1/rerank"
DEFAULT_TOKENS_PER_DOC = 4096  # Cohere's own default.
MAX_DOCUMENTS = 1000
MAX_CHUNKS_PER_CALL = 10_000
# One search covers 100 documents, and a document counts again for each 500 tokens.
DOCUMENTS_PER_SEARCH = 100
TOKENS_PER_BILLED_DOCUMENT = 500


class CohereSettings(AzureHostedSettings):
    """Cohere's Rerank API."""

    type: Literal["cohere"]
    model: ModelName = "rerank-v3.5"
    """Cohere's name for the model."""
    base_url: BaseUrl = "https://api.cohere.com"
    """The API's address, without a version."""

    customary_key_env = "COHERE_API_KEY"
    azure_path = "/providers/cohere"

    def list_price(self) -> Price | None:
        name = self.model.lower().removeprefix("cohere-")
        rates = PRICES.get(AZURE_NAMES.get(name, name))
        return Price(**rates) if rates else None

    def build(self, resources: Resources) -> "Cohere":
        return Cohere(self)


class _CohereReply(replies.Results):
    usage: Any = msgspec.field(default=None, name="meta")


class Cohere(Reranker[CohereSettings]):
    extra = "azure"
    path = "/v2/rerank"
    max_documents = MAX_DOCUMENTS
    chunks_documents = gives_probabilities = True
    error_rules = (
        ErrorRule((498,), RequestRejected, "the text holds a token that Cohere forbids"),
        ErrorRule((499,), ProviderUnavailable, "Cohere cancelled the call"),
    )

    def __init__(self, settings: CohereSettings) -> None:
        super().__init__(settings)
        self.window = 4096 if re.search(r"v[23]\b", settings.model, re.I) else 32_768
        # Older Azure deployments have only this endpoint.
        if super().base_url().endswith(V1_PATH):
            self.path = V1_PATH

    def base_url(self) -> str:
        return re.sub(r"/v[12]$", "", super().base_url())

    def load_credentials(self, url: str) -> Credentials | None:
        return self.settings.entra_credentials()

    def load_sdk(self, transport: "UpstreamTransport") -> None:
        from cohere import AsyncClientV2

        client = partial(
            AsyncClientV2, "set by the transport", base_url=self.base_url(), max_retries=0
        )
        self._sdk = transport.sdk_client(
            lambda http: client(httpx_client=http).v2.with_raw_response,
            lambda sdk: sdk.rerank(model="", query="", documents=[""]),
        )

    def body(self, call: Call) -> dict[str, Any]:
        return {"model": self.model, "query": call.query, "documents": call.texts}

    async def score(self, job: Job) -> Scores:
        if self.path == V1_PATH:  # It has no `max_tokens_per_doc`. The texts are already cut.
            return await super().score(job)
        await self.transport(job)  # Raises if the key is unusable.
        call = self.prepare(job)
        answer = await self._sdk.rerank(**self.body(call), max_tokens_per_doc=call.document_tokens)
        return self.to_scores(answer.response.extensions["reply"], call)

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage]:
        answer = replies.decode(reply.body, _CohereReply)
        ceiling = max(replies.MAX_PLAUSIBLE_SEARCHES, self.searches(call, 1))
        searches = replies.amount(answer.usage, "billed_units", "search_units", at_most=ceiling)
        tokens = token_usage(call, answer.usage, "billed_units", "input_tokens").input_tokens
        return answer.results, Usage(searches, tokens)

    def render(self, job: Job, max_chars: int) -> list[str]:
        return as_texts(job.documents, max_chars, quote=yaml_value)

    def document_tokens(self, job: Job, room: int) -> int:
        longest = room * (MAX_CHUNKS_PER_CALL // DOCUMENTS_PER_SEARCH)
        return min(job.max_tokens_per_doc or DEFAULT_TOKENS_PER_DOC, longest)

    def split(self, job: Job) -> list[Sequence[int]]:
        """Split in whole hundreds, which is how Cohere bills, within its limit on chunks."""
        positions = range(len(job.documents))
        if len(positions) <= DOCUMENTS_PER_SEARCH:
            return [positions]
        room = self.room_beside(self._query(job))
        chunks = -(-self.document_tokens(job, room) // room)
        hundreds = MAX_CHUNKS_PER_CALL // chunks // DOCUMENTS_PER_SEARCH
        size = min(hundreds * DOCUMENTS_PER_SEARCH, MAX_DOCUMENTS)
        return [positions[start : start + size] for start in positions[::size]]

    def searches(self, call: Call, bytes_per_token: int) -> int:
        return billed_searches(call, bytes_per_token)


def billed_searches(call: Call, bytes_per_token: int) -> int:
    """The searches that a call counts as, here and where Cohere's rule is copied."""
    piece = TOKENS_PER_BILLED_DOCUMENT * bytes_per_token
    query, pieces = len(call.query.encode()), len(call.sizes)
    if query + max(call.sizes) > piece:
        repeated = min(query, piece // 2)  # Each piece of a document holds the query again.
        pieces = sum([-((repeated - query - size) // (piece - repeated)) for size in call.sizes])
    return -(-pieces // DOCUMENTS_PER_SEARCH)


def yaml_value(text: str) -> str:
    """Write a YAML value, as Cohere's models expect. A block scalar stays valid when cut."""
    if text[0].isalnum() and text[-1] != ":" and not ("\n" in text or ": " in text or " #" in text):
        return text
    return "|-\n  " + "\n  ".join(text.lstrip().splitlines())
