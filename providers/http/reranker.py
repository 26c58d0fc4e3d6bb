"""What rerank APIs share: fitting texts to the model, batching, usage and reading scores."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from providers.base import Document, Job, RankWarning, Scores
from providers.billing.pricing import Usage
from providers.errors import InvalidProviderResponse
from providers.http import replies
from providers.http.provider import HttpProvider, S
from providers.http.replies import IndexedScore
from providers.text import tokens

if TYPE_CHECKING:
    from providers.http.transport import Reply

SEPARATOR_TOKENS = 8
# Rerankers built on language models wrap each pair in a prompt, and may bill for it.
WRAPPING_TOKENS = 100
QUERY_TRUNCATED = RankWarning("query_truncated", "The query was cut to fit the model.")


class Call(NamedTuple):
    """A job as it will be sent."""

    job: Job
    query: str
    texts: list[str]
    sizes: list[int]
    truncated: frozenset[int]
    chunk_tokens: int | None
    """How much of a document the vendor reads at a time, if it splits long ones."""

    def tokens(self, bytes_per_token: int, extra_per_pair: int) -> int:
        """The tokens read in all, counting the query once for each document or chunk."""
        pairs = len(self.sizes)
        if self.chunk_tokens and max(self.sizes) > (chunk := self.chunk_tokens * bytes_per_token):
            pairs = sum([-(-size // chunk) for size in self.sizes])
        size = sum(self.sizes) + pairs * len(self.query.encode())
        return size // bytes_per_token + pairs * extra_per_pair

    @property
    def max_tokens(self) -> int:
        return self.tokens(1, WRAPPING_TOKENS)


class Reranker(HttpProvider[S]):
    window: int
    """The tokens that a query and one document may take together."""
    max_query_tokens: int | None = None
    """Default: half of the window."""
    takes_windows: bool = False
    """Whether the gateway must split a long document into windows, as the server would cut it."""
    max_call_bytes: int | None = None
    """The most bytes in one call, counting the query once for each document."""
    chunks_documents: bool = False
    """Whether the vendor splits a document that is too long, and scores it by its best chunk."""

    _latest: Call | None = None

    @abstractmethod
    async def send(self, call: Call) -> "Reply": ...

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage | None]:
        answer = replies.decode(reply.body, replies.Results)
        return answer.results, token_usage(call, answer.usage, "total_tokens")

    def relevance(self, scores: list[float]) -> list[float]:
        """Put the vendor's scores on 0 to 1, each without regard to the others."""
        return replies.squeezed(scores)

    def render(self, document: Document, max_chars: int) -> str:
        """Write a document of several fields, reading at most `max_chars` characters of each."""
        return "\n".join([f"{name}: {text[:max_chars]}" for name, text in document])

    def document_tokens(self, job: Job, room: int) -> int:
        """How long a document may be, given the room that the query leaves in the window."""
        return min(job.max_tokens_per_doc or room, room)

    async def post(self, **body: object) -> "Reply":
        return await self.transport().post(msgspec.json.encode(body))

    async def score(self, job: Job) -> Scores:
        call = self.prepare(job)
        self._latest = None
        results, usage = self.read(await self.send(call), call)
        values = self.relevance(replies.in_input_order(results, len(call.texts), usage))
        if min(values) < 0 or max(values) > 1:
            raise InvalidProviderResponse("a score lies outside 0 to 1", billed=True, usage=usage)
        warnings = () if call.query is job.query else (QUERY_TRUNCATED,)
        return Scores([*values], usage, call.truncated, warnings)

    def prepare(self, job: Job) -> Call:
        """Render the documents, and cut them and the query to fit."""
        # Reuse the last result: a job is priced just before it is sent, and fitting is slow.
        if self._latest and self._latest.job is job:
            return self._latest
        query = self._query(job)
        room = self.room_beside(query)
        limit = self.document_tokens(job, room)
        max_chars = tokens.overflow_length(limit)
        texts = [
            document[0][1].lstrip()[:max_chars]
            if len(document) == 1
            else self.render(document, max_chars)
            for document in job.documents
        ]
        chunk_tokens = room if self.chunks_documents else None
        self._latest = Call(job, query, *tokens.fit(texts, limit), chunk_tokens)
        return self._latest

    def window_tokens(self, job: Job) -> int | None:
        return self.room_beside(self._query(job)) if self.takes_windows else None

    def room_beside(self, query: str) -> int:
        """The tokens of the window that are left for a document."""
        return self.window - tokens.estimate_tokens(query) - SEPARATOR_TOKENS

    def _query(self, job: Job) -> str:
        return tokens.cut(job.query, self.max_query_tokens or self.window // 2)

    def split(self, job: Job) -> list[Sequence[int]]:
        batches = super().split(job)
        limit = self.max_call_bytes
        if limit is None or len(batches[0]) * self.window * tokens.BYTES_PER_TOKEN <= limit:
            return batches
        # Split by upper bounds on size. Fitting every text of a huge job would block the loop.
        query_size = len(self._query(job).encode())
        longest = self.document_tokens(job, self.window) * tokens.BYTES_PER_TOKEN
        starts, size = [0], 0
        for position, document in enumerate(job.documents):
            pair = query_size + _max_bytes(document, longest)
            if size and (size + pair > limit or position - starts[-1] == self.max_documents):
                starts.append(position)
                size = 0
            size += pair
        return [
            range(*ends) for ends in zip(starts, [*starts[1:], len(job.documents)], strict=True)
        ]

    def likely_usage(self, job: Job) -> Usage:
        call = self.prepare(job)
        likely = call.tokens(tokens.BYTES_PER_TOKEN, 1)
        return Usage(self.searches(call, tokens.BYTES_PER_TOKEN), likely)

    def greatest_usage(self, job: Job) -> Usage:
        call = self.prepare(job)
        return Usage(self.searches(call, 1), call.max_tokens)

    def searches(self, call: Call, bytes_per_token: int) -> int:
        """How many searches a call counts as, under a price per search."""
        return 1


def _max_bytes(document: Document, longest: int) -> int:
    """An upper bound on the bytes sent for a document: its `name: text` lines, up to `longest`."""
    size = 0
    for name, text in document:
        size += len(name.encode()) + 3 + (len(text) if text.isascii() else len(text.encode()))
    return min(size, longest)


def token_usage(call: Call, report: object, *path: str) -> Usage:
    ceiling = max(replies.MAX_PLAUSIBLE_TOKENS, call.max_tokens)
    return Usage(searches=1, input_tokens=replies.amount(report, *path, at_most=ceiling))
