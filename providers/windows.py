"""Long documents as overlapping windows, so that a model can score each by its best one (MaxP)."""

import heapq
import math
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple

from providers.base import Document, Job, Scores, as_texts
from providers.text.tokens import estimate_tokens, overflow_length, overlong
from providers.text.words import words

MAX_WINDOWS = 4
"""The most sliding windows scored for a document. Each is half as long as the model's own."""
MAX_PASSAGES = 2
"""Further short windows, each of which begins with a sentence that has the query's words.
Small models overlook an answer that stands late in a window."""
MIN_WINDOW_TOKENS = 256
OVERLAP = 0.2
"""The share of a window that the next repeats, so that a sentence at its edge is whole in one."""
MAX_CHARACTERS = 200_000
"""How much of a document is searched for its best windows."""
MAX_SENTENCES = 2000
"""More than this, as in a table or a log, are matched in groups, which bounds the work."""
MAX_QUERY_CHARACTERS = 2000
MEASURED_AT_ONCE = 32

_SENTENCE_END = re.compile(r"[.!?]\s+|[\n。！？।؟]\s*")
_SPACE = re.compile(r"\s+")


class Windows(NamedTuple):
    documents: list[Document]
    truncated: bool
    """Whether some of the text is in none of them."""


def cut_into_windows(
    query: str, document: Document, room: int, characters_per_token: float, max_tokens: int | None
) -> Windows:
    """Cut up a document that exceeds `room`, the tokens that fit beside the query.

    The result depends on nothing but the arguments, so scores stay repeatable and cacheable.
    """
    size = int(max(min(room, MIN_WINDOW_TOKENS), room // 2) * characters_per_token)
    limit = min(int((max_tokens or MAX_CHARACTERS) * characters_per_token), MAX_CHARACTERS)
    # A short leading field, such as a title, says what each window is about.
    lead = document[:1] if len(document) > 1 and len(document[0][1]) <= size // 2 else ()
    rest = document[len(lead) :]
    lead_size = sum(len(text) + 1 for _, text in lead)
    body = " ".join([text[: limit + 1] for _, text in rest])
    read = body[: limit - lead_size]
    size = max(size - lead_size, 1)
    terms = set(words(query[:MAX_QUERY_CHARACTERS]))
    sliding = [text for text in _sliding_windows(read, size) if text.strip()] or [
        body.strip()[:size]
    ]
    chosen = sliding
    if len(sliding) > MAX_WINDOWS:
        matches = _match_scores(terms, sliding)
        best = heapq.nlargest(MAX_WINDOWS - 1, range(1, len(sliding)), key=matches.__getitem__)
        chosen = [sliding[position] for position in (0, *sorted(best))]
    texts = dict.fromkeys([*chosen, *_passages(terms, read, size // 2)])
    windows = [(*lead, (rest[0][0], text)) for text in texts]
    return Windows(windows, len(chosen) < len(sliding) or len(read) < len(body))


def _sliding_windows(text: str, size: int) -> Iterator[str]:
    """Yield sliding windows. Where it can, each begins with a sentence and ends between words."""
    start, overlap = 0, int(size * OVERLAP)
    while start + size < len(text):
        end = _word_end(text, start, size)
        yield text[start:end]
        earliest = end - overlap
        edge = _SENTENCE_END.search(text, earliest, end - overlap // 2)
        edge = edge or _SPACE.search(text, earliest, end)
        start = edge.end() if edge else earliest
    yield text[start:]


def _passages(terms: set[str], text: str, size: int) -> Iterator[str]:
    """Yield passages that begin at the best-matching sentences, except the first sentence."""
    starts = [found.end() for found in _SENTENCE_END.finditer(text)]
    starts = starts[:: len(starts) // MAX_SENTENCES + 1]
    matches = _match_scores(
        terms, [text[start:end] for start, end in pairwise([*starts, len(text)])]
    )
    for position in heapq.nlargest(MAX_PASSAGES, range(len(starts)), key=matches.__getitem__):
        start = starts[position]
        if matches[position] and (passage := text[start : _word_end(text, start, size)]).strip():
            yield passage


def _word_end(text: str, start: int, size: int) -> int:
    """Where a stretch of about this size ends: at a space, if there is one near."""
    end = start + size
    return end if end >= len(text) else max(text.rfind(" ", end - size // 10, end), 0) or end


def _match_scores(terms: set[str], texts: list[str]) -> list[float]:
    """Score each text by the terms that it has, weighted by inverse document frequency."""
    found = [terms.intersection(words(text)) for text in texts]
    frequency = Counter(chain.from_iterable(found))
    return [math.fsum([1 / frequency[term] for term in own]) for own in found]


@dataclass(slots=True)
class WindowedJob:
    """A job whose long documents are replaced by their windows, each scored as a document."""

    job: Job
    spans: list[range]
    """Where in `job.documents` the windows of each original document are."""
    truncated: set[int]

    def pool(self, scores: Scores) -> Scores:
        """Each document's best score. It has none until all of its windows have one."""
        values: list[float | None] = []
        truncated = set(self.truncated)
        for position, span in enumerate(self.spans):
            given = [value for value in scores.values[span.start : span.stop] if value is not None]
            values.append(max(given) if len(given) == len(span) else None)
            if not scores.truncated.isdisjoint(span):
                truncated.add(position)
        return replace(scores, values=values, truncated=frozenset(truncated))


async def with_windows(
    job: Job, room: int, maybe_yield: Callable[[], Awaitable[None]]
) -> WindowedJob | None:
    """Replace long documents by windows, from estimated token counts. None if all fit `room`."""
    if job.max_tokens_per_doc and job.max_tokens_per_doc <= room:
        return None
    max_chars = overflow_length(room)
    cuts: dict[int, Windows] = {}
    for first in range(0, len(job.documents), MEASURED_AT_ONCE):
        if time.monotonic() >= job.deadline:
            break
        batch = job.documents[first : first + MEASURED_AT_ONCE]
        heads = as_texts(batch, max_chars)
        for at in overlong(heads, room):
            if time.monotonic() < job.deadline:
                density = len(heads[at]) / estimate_tokens(heads[at])
                cuts[first + at] = cut_into_windows(
                    job.query, batch[at], room, density, job.max_tokens_per_doc
                )
                await maybe_yield()
        await maybe_yield()
    if not cuts:
        return None
    documents: list[Document] = []
    spans = []
    for position, document in enumerate(job.documents):
        windows = cuts[position].documents if position in cuts else [document]
        spans.append(range(len(documents), len(documents) + len(windows)))
        documents += windows
    truncated = {position for position, cut in cuts.items() if cut.truncated}
    return WindowedJob(replace(job, documents=documents), spans, truncated)
