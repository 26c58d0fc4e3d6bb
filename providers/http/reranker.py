"""What rerank APIs share: fitting texts to the model, batching, usage and reading scores."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import msgspec

from providers.base import Document, Job, RankWarning, Scores, as_texts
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


class Text(msgspec.Struct, gc=False):
    """A text as several APIs want it, `{"text": …}`. Quicker to build than a dict."""

    text: str


class Call(NamedTuple):
    """A job as it will be sent."""

    query: str
    texts: list[str]
    sizes: list[int]
    truncated: frozenset[int]
    warnings: tuple[RankWarning, ...]
    document_tokens: int
    """The limit that the texts were cut to."""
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
    gives_probabilities: bool = False
    """Whether its scores must lie on 0 to 1, so that any other makes the reply invalid."""
    reply_shape: type[replies.Results] = replies.Results

    @abstractmethod
    def body(self, call: Call) -> dict[str, Any]:
        """The JSON of the request."""

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage | None]:
        answer = replies.decode(reply.body, self.reply_shape)
        return answer.results, token_usage(call, answer.usage, "total_tokens")

    def relevance(self, scores: list[float]) -> list[float]:
        """Put the vendor's scores on 0 to 1, each without regard to the others."""
        return replies.soft_clamp(scores)

    def render(self, job: Job, max_chars: int) -> list[str]:
        return as_texts(job.documents, max_chars)

    def document_tokens(self, job: Job, room: int) -> int:
        """How long a document may be, given the room that the query leaves in the window."""
        return min(job.max_tokens_per_doc or room, room)

    async def score(self, job: Job) -> Scores:
        transport, call = await self.transport(job), self.prepare(job)
        return self.to_scores(await transport.post(msgspec.json.encode(self.body(call))), call)

    def to_scores(self, reply: "Reply", call: Call) -> Scores:
        return self.in_order(*self.read(reply, call), call)

    def in_order(self, results: Sequence[IndexedScore], usage: Usage | None, call: Call) -> Scores:
        """Validate a reply's scores, and put them in input order."""
        values = replies.in_input_order(results, len(call.texts), usage)
        if not self.gives_probabilities:
            values = self.relevance(values)
        elif min(values) < 0 or max(values) > 1:
            raise InvalidProviderResponse("a score lies outside 0 to 1", billed=True, usage=usage)
        return Scores([*values], usage, call.truncated, call.warnings)

    def prepare(self, job: Job) -> Call:
        """Render the documents, and cut them and the query to fit."""
        if self in job.prepared:
            return cast(Call, job.prepared[self])
        query = self._query(job)
        room = self.room_beside(query)
        limit = self.document_tokens(job, room)
        max_chars = tokens.overflow_length(limit)
        fitted = tokens.fit(self.render(job, max_chars), limit)
        warnings = () if query is job.query else (QUERY_TRUNCATED,)
        chunk_tokens = room if self.chunks_documents else None
        call = job.prepared[self] = Call(query, *fitted, warnings, limit, chunk_tokens)
        return call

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
        return [range(*ends) for ends in pairwise([*starts, len(job.documents)])]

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
