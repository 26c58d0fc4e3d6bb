"""Servers that copy the customary rerank API: vLLM, llama.cpp and Infinity."""

import math
from typing import Annotated, Any, Literal

import structlog
from pydantic import Field

from providers.base import sigmoid
from providers.errors import ProviderError, RequestRejected
from providers.http.errors import ErrorRule
from providers.http.reranker import Call, Reranker
from providers.http.settings import SelfHostedSettings, Window
from providers.schema import ModelName
from providers.settings import Resources

log = structlog.get_logger()

# Leave a margin in the window: these servers refuse an overlong pair, and our count is an estimate.
USABLE_SHARE = 0.85
# Probabilities and cosines lie within 1 of zero, give or take rounding.
MAX_BOUNDED_SCORE = 1.01
MAX_EXACT_LOGIT = 20
_TOO_LONG = "a document is too long for the server; lower context_tokens"


class CompatibleSettings(SelfHostedSettings):
    """A vLLM, llama.cpp or Infinity server that runs a reranker."""

    type: Literal["compatible"]
    model: ModelName | None = None
    """The server's name for the model, if it needs one."""
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 1000
    """Documents in one call."""
    context_tokens: Window = 512
    """What a query and one document may take together: the model's window or, on llama.cpp,
    the physical batch size."""
    scores: Literal["auto", "probabilities", "logits"] = "auto"
    """With `logits`, relevance is the sigmoid of the server's score. `auto` takes the scores for
    logits from the first one that lies outside -1 to 1."""

    def build(self, resources: Resources) -> "Compatible":
        return Compatible(self)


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
        self._logits = settings.scores == "logits"

    def body(self, call: Call) -> dict[str, Any]:
        model = {"model": self.model} if self.model else {}
        return {**model, "query": call.query, "documents": call.texts, "top_n": len(call.texts)}

    def relevance(self, scores: list[float]) -> list[float]:
        undecided = self.settings.scores == "auto" and not self._logits
        if undecided and max(map(abs, scores)) > MAX_BOUNDED_SCORE:
            # The new revision discards the scores that were cached as probabilities.
            self._logits, self.revision = True, "logits"
            log.info("the server gives logits; set `scores: logits`", host=self.settings.host())
        return list(map(_probability, scores)) if self._logits else super().relevance(scores)


def _probability(logit: float) -> float:
    """The sigmoid, with very high logits compressed so that they do not all round to 1."""
    if logit > MAX_EXACT_LOGIT:
        logit = MAX_EXACT_LOGIT + math.log1p(logit - MAX_EXACT_LOGIT)
    return sigmoid(logit)
