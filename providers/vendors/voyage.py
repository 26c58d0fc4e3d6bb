"""Voyage AI's rerank API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from providers.pricing import Price, Usage
from providers.schema import ModelName
from providers.settings import Resources
from providers.vendors import replies
from providers.vendors.remote import BaseUrl, HttpSettings
from providers.vendors.replies import Result
from providers.vendors.reranker import Call, Reranker, token_usage

if TYPE_CHECKING:
    from providers.vendors.link import Reply

# List prices for a million tokens on 2027-01-02.
PRICES = {"rerank-3": 0.05, "rerank-3-lite": 0.02, "rerank-2.5": 0.05, "rerank-2.5-lite": 0.02}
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
        return Price(per_1m_tokens=PRICES[self.model]) if self.model in PRICES else None

    def build(self, resources: Resources) -> "Voyage":
        return Voyage(self)


class _Reply(msgspec.Struct):
    data: list[Result]
    usage: Any = None


class Voyage(Reranker[VoyageSettings]):
    window = 32_000
    max_query_tokens = 8000
    max_documents = 1000
    max_call_bytes = 590_000  # The limit is 600,000 tokens, and a byte is at most one.

    def base_url(self) -> str:
        from_atlas = self.settings.at_vendor() and (self._key or "").startswith("al-")
        return ATLAS_URL if from_atlas else super().base_url()

    async def send(self, call: Call) -> "Reply":
        return await self.post(
            model=self.settings.model, query=call.query, documents=call.texts, truncation=True
        )

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[Result], Usage]:
        answer = replies.decode(reply.body, _Reply)
        return answer.data, token_usage(call, answer.usage, "total_tokens")
