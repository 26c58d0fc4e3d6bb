"""The `lexical` provider: which of the query's words each field has. It needs no model."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from providers.base import Document, Job, Provider, Scores, scored_prefix
from providers.lexical.term_matching import QueryTerms
from providers.scheduling.yielding import Yielder
from providers.settings import ProviderSettings, Resources
from providers.text.words import tokens

# Lucene's defaults.
K1 = 1.2
B = 0.75

MAX_QUERY_CHARACTERS = 2_000
MAX_DOCUMENT_CHARACTERS = 50_000
"""Longer text is cut, so that no single document holds up the event loop."""

WORDS_PER_YIELD = 1000
"""Stemming new words is slow, so a long field yields to the event loop this often."""

SECONDS_PER_FIELD = 5e-6
SECONDS_PER_CHARACTER = 2e-8
SECONDS_PER_FURTHER_BYTE = 2e-7
"""For each byte that a character beyond ASCII takes in UTF-8 after its first."""


class LexicalSettings(ProviderSettings):
    """Matches the query's words, with no model and no network."""

    type: Literal["lexical"]
    weights: dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] = Field({})
    """By field; any other counts 1. A stage that names no `fields` reads these."""
    mode: Literal["boolean", "bm25"] = "boolean"
    """boolean counts a word once for each field. bm25 also rewards repetition and rarity."""

    def build(self, resources: Resources) -> Provider:
        return Lexical(self)


class _TermCounts(NamedTuple):
    """The query's terms in one document. Every count is multiplied by its field's weight."""

    counts: dict[str, float]
    length: float
    truncated: bool


class Lexical(Provider):
    cacheable = False

    def __init__(self, settings: LexicalSettings) -> None:
        self._weights = settings.weights
        self._bm25 = settings.mode == "bm25"
        self.listwise = self._bm25  # Rarity and the usual length come from the candidates.
        self.fields = tuple(sorted(self._weights, key=lambda name: -self._weights[name])) or None

    async def score(self, job: Job) -> Scores:
        query = QueryTerms(
            job.query[:MAX_QUERY_CHARACTERS], job.sample.language, keep_stop_words=self._bm25
        )
        counted: list[_TermCounts] = []

        def so_far() -> Scores:
            values = (
                _bm25(query.terms, counted) if self._bm25 else self._boolean(query.terms, counted)
            )
            cut = (one.truncated for one in counted)
            return scored_prefix(zip(values, cut, strict=True), len(job.documents))

        job.so_far = so_far
        yielder = Yielder()
        for document in job.documents:
            counted.append(await self._read(document, query, job.max_tokens_per_doc, yielder))
            await yielder.maybe_yield()
        return so_far()

    def predict_seconds(self, job: Job) -> float:
        sample = job.documents[:: len(job.documents) // 8 + 1]
        texts = [text[:MAX_DOCUMENT_CHARACTERS] for document in sample for _, text in document]
        whole = "".join(texts)
        seconds = (
            len(texts) * SECONDS_PER_FIELD
            + len(whole) * SECONDS_PER_CHARACTER
            + (len(whole.encode(errors="replace")) - len(whole)) * SECONDS_PER_FURTHER_BYTE
        )
        return seconds * len(job.documents) / len(sample)

    async def _read(
        self, document: Document, query: QueryTerms, max_words: int | None, yielder: Yielder
    ) -> _TermCounts:
        counts: dict[str, float] = {}
        length = 0.0
        characters_left = MAX_DOCUMENT_CHARACTERS
        words_left = max_words or MAX_DOCUMENT_CHARACTERS * 2
        for name, text in document:
            found = tokens(text[:characters_left])
            kept = found[:words_left] if len(found) > words_left else found
            weight = self._weights.get(name, 1.0)
            length += weight * len(kept)
            for start in range(WORDS_PER_YIELD, len(kept), WORDS_PER_YIELD):
                query.prepare(kept[start : start + WORDS_PER_YIELD])
                await yielder.maybe_yield()
            for term, credit in query.found_in(kept, repeats=self._bm25).items():
                counts[term] = counts.get(term, 0.0) + weight * credit
            characters_left -= len(text)
            words_left -= len(found)
            if characters_left < 0 or words_left < 0:
                return _TermCounts(counts, length, truncated=True)
        return _TermCounts(counts, length, truncated=False)

    def _boolean(self, terms: Mapping[str, int], documents: Sequence[_TermCounts]) -> list[float]:
        """Score 0.5 for all of the terms in the heaviest field alone, and more for other fields."""
        half = max(len(terms), 1) * max(self._weights.values(), default=1.0)
        totals = (math.fsum(one.counts.values()) for one in documents)
        return [total / (total + half) for total in totals]


def _bm25(query: Mapping[str, int], documents: Sequence[_TermCounts]) -> list[float]:
    """Lucene's BM25 over the weighted counts, divided by the highest possible score."""
    size = len(documents)
    frequency = Counter(chain.from_iterable(one.counts for one in documents))
    if not frequency:
        return [0.0] * size
    weights = {
        term: repeats * math.log(1 + (size - frequency[term] + 0.5) / (frequency[term] + 0.5))
        for term, repeats in query.items()
    }
    highest = sum(weights.values())
    mean_length = sum(one.length for one in documents) / size
    values = []
    for counts, length, _ in documents:
        damping = K1 * (1 - B + B * length / mean_length)
        total = math.fsum([weights[term] * n / (n + damping) for term, n in counts.items()])
        values.append(total / highest)
    return values
