"""Hugging Face's Text Embeddings Inference server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from pydantic import Field

from providers.errors import ProviderUnavailable, RequestRejected
from providers.pricing import FREE, Price, Usage
from providers.schema import ModelName
from providers.settings import Resources
from providers.vendors import replies
from providers.vendors.failures import Meaning
from providers.vendors.remote import HttpSettings, Window
from providers.vendors.replies import Result
from providers.vendors.reranker import Call, Reranker, token_usage

if TYPE_CHECKING:
    from providers.vendors.link import Reply


class TeiSettings(HttpSettings):
    """A Text Embeddings Inference server that runs a reranker."""

    type: Literal["tei"]
    model: ModelName | None = None
    """What the server runs. It is not sent; changing it discards cached scores."""
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 32
    """Documents in one call: the server's `--max-client-batch-size`."""
    context_tokens: Window = 512
    """The model's window, which a query and one document share."""

    def list_price(self) -> Price:
        return FREE

    def build(self, resources: Resources) -> "Tei":
        return Tei(self)


class _Result(Result):
    relevance_score: float = msgspec.field(name="score")


class Tei(Reranker[TeiSettings]):
    max_call_bytes = 1_000_000  # Half of the server's default limit, as JSON escapes add to it.
    meanings = (
        Meaning((413, 422), RequestRejected, "too much input; check batch_size and context_tokens"),
        Meaning((424,), ProviderUnavailable, "its model failed"),
    )

    def __init__(self, settings: TeiSettings) -> None:
        super().__init__(settings)
        self.window = settings.context_tokens
        self.max_documents = settings.batch_size

    async def send(self, call: Call) -> "Reply":
        return await self.post(query=call.query, texts=call.texts, truncate=True)

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[Result], Usage]:
        counted = reply.headers.get("x-compute-tokens", "")[:20]
        usage = token_usage(call, int(counted) if counted.isdecimal() else None)
        return replies.decode(reply.body, list[_Result]), usage

    def relevance(self, scores: list[float]) -> list[float]:
        return scores
