"""Servers and hosts that copy the customary rerank API, such as vLLM, llama.cpp and Fireworks."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from pydantic import Field, JsonValue

from providers.billing.pricing import Price, Usage
from providers.errors import InvalidProviderResponse, ProviderError, RequestRejected
from providers.http import replies
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker, token_usage
from providers.http.scales import Scale, ScoreKind
from providers.http.settings import SelfHostedSettings, Window, leaving_out
from providers.schema import ModelName
from providers.settings import Resources

if TYPE_CHECKING:
    from providers.http.transport import Reply

# Leave a margin in the window: these servers refuse an overlong pair, and our count is an estimate.
USABLE_SHARE = 0.85
MIXEDBREAD_PATH = "/reranking"
MIXEDBREAD_HOSTS = ("api.mixedbread.com", "api.mixedbread.ai")
# These are never free, even where a proxy adds the key.
PAID_HOSTS = (*MIXEDBREAD_HOSTS, "api.fireworks.ai", "api.zeroentropy.dev", "api.contextual.ai")
_OWN_KEYS = ("model", "query", "documents", "input", "top_n", "top_k")
_TOO_LONG = "a document is too long for the server; lower context_tokens"


class CompatibleSettings(SelfHostedSettings):
    """A server or a host with the customary rerank API, such as vLLM or llama.cpp."""

    type: Literal["compatible"]
    model: ModelName | None = None
    """The server's name for the model, if it needs one."""
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 1000
    """Documents in one call."""
    context_tokens: Window = 512
    """What a query and one document may take together: the model's window or, on llama.cpp,
    the physical batch size."""
    scores: ScoreKind = "auto"
    """With `logits`, relevance is the sigmoid of the server's score. `auto` takes the scores for
    logits from the first one that lies outside -1 to 1."""
    extra_body: Annotated[dict[str, JsonValue], leaving_out(*_OWN_KEYS)] = Field(default={})
    """Further keys for the request's body, such as `instruction`."""

    def list_price(self) -> Price | None:
        return None if self.host() in PAID_HOSTS else super().list_price()

    def build(self, resources: Resources) -> "Compatible":
        return Compatible(self)


class _Result(IndexedScore):
    """The score has either name. JSON has no NaN, so that marks a missing one."""

    relevance_score: float = math.nan
    score: float | None = None


class _Reply(msgspec.Struct):
    results: list[_Result] | None = None
    data: list[_Result] | None = None
    usage: Any = None
    total_tokens: Any = None


_ANY_REPLY: Any = _Reply | list[_Result]


class Compatible(Reranker[CompatibleSettings]):
    takes_windows = True
    error_rules = (
        ErrorRule((400,), RequestRejected, _TOO_LONG, (b"context",)),
        ErrorRule((500,), RequestRejected, _TOO_LONG, (b"too large",)),
        ErrorRule((501,), ProviderError, "reranking is off; start llama.cpp with --reranking"),
    )

    def __init__(self, settings: CompatibleSettings) -> None:
        super().__init__(settings)
        self.window = int(settings.context_tokens * USABLE_SHARE)
        self.max_documents = settings.batch_size
        self._scale = Scale(settings.scores, settings.host())
        self._keys = ("documents", "top_n")
        if settings.host() in MIXEDBREAD_HOSTS or settings.api_url().endswith(MIXEDBREAD_PATH):
            self.path, self._keys = MIXEDBREAD_PATH, ("input", "top_k")

    def body(self, call: Call) -> dict[str, Any]:
        model = {"model": self.model} if self.model else {}
        documents, top_n = self._keys
        own = {**model, "query": call.query, documents: call.texts, top_n: len(call.texts)}
        return own | self.settings.extra_body

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage]:
        answer = replies.decode(reply.body, _ANY_REPLY)
        answer = _Reply(answer) if isinstance(answer, list) else answer
        report = answer.usage or {"total_tokens": answer.total_tokens}
        results, usage = (
            answer.results or answer.data or [],
            token_usage(call, report, "total_tokens"),
        )
        for result in results:
            if math.isnan(result.relevance_score):
                if result.score is None:
                    raise InvalidProviderResponse("a result has no score", usage=usage)
                result.relevance_score = result.score
        return results, usage

    def relevance(self, scores: list[float]) -> list[float]:
        values = self._scale.relevance(scores)
        self.revision = self._scale.revision
        return values
