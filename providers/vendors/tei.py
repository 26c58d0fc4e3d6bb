"""Hugging Face's Text Embeddings Inference server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from pydantic import Field

from providers.billing.pricing import Usage
from providers.errors import ProviderUnavailable, RequestRejected
from providers.http import replies
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker, token_usage
from providers.http.settings import SelfHostedSettings, Window
from providers.schema import ModelName
from providers.settings import Resources

if TYPE_CHECKING:
    from providers.http.transport import Reply


class TeiSettings(SelfHostedSettings):
    """A Text Embeddings Inference server that runs a reranker."""

    type: Literal["tei"]
    model: ModelName | None = None
    """What the server runs. It is not sent; changing it discards cached scores."""
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 32
    """Documents in one call: the server's `--max-client-batch-size`."""
    context_tokens: Window = 512
    """The model's window, which a query and one document share."""
    max_concurrent_requests: Annotated[int, Field(ge=1, le=1_000_000)] = 512
    """The texts that all workers together may have in flight: the server's
    `--max-concurrent-requests`, or this gateway's share of it."""

    def build(self, resources: Resources) -> "Tei":
        return Tei(self, resources.workers)


class _Result(IndexedScore):
    relevance_score: float = msgspec.field(name="score")


class Tei(Reranker[TeiSettings]):
    takes_windows = gives_probabilities = True
    max_call_bytes = 1_000_000  # Half of the server's default limit, as JSON escapes add to it.
    error_rules = (
        ErrorRule(
            (413, 422), RequestRejected, "too much input; check batch_size and context_tokens"
        ),
        ErrorRule((424,), ProviderUnavailable, "its model failed"),
    )

    def __init__(self, settings: TeiSettings, workers: int) -> None:
        super().__init__(settings)
        self.window = settings.context_tokens
        # TEI takes one permit for each text, and answers 429 at once when none is free.
        permits = max(settings.max_concurrent_requests // workers, 1)
        self.max_documents = min(settings.batch_size, permits)
        if "max_concurrency" not in settings.model_fields_set:
            self.max_concurrency = min(permits // self.max_documents, settings.max_concurrency)

    def body(self, call: Call) -> dict[str, Any]:
        return {"query": call.query, "texts": call.texts, "truncate": True}

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage]:
        counted = reply.headers.get("x-compute-tokens", "")[:20]
        usage = token_usage(call, int(counted) if counted.isdecimal() else None)
        return replies.decode(reply.body, list[_Result]), usage
