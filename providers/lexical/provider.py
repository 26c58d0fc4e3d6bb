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

MAX_QUERY_LENGTH = 2_000
MAX_DOCUMENT_LENGTH = 50_000
"""In characters, so that no single document holds up the event loop."""

WORDS_A_TURN = 1000
"""Stemming new words is slow enough for a long field to need pauses."""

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


class _Reading(NamedTuple):
    """What a document has of the query. Every count is multiplied by its field's weight."""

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
            job.query[:MAX_QUERY_LENGTH], job.sample.language, keep_fillers=self._bm25
        )
        readings: list[_Reading] = []

        def so_far() -> Scores:
            values = (
                _bm25(query.terms, readings) if self._bm25 else self._boolean(query.terms, readings)
            )
            cut = (reading.truncated for reading in readings)
            return scored_prefix(zip(values, cut, strict=True), len(job.documents))

        job.so_far = so_far
        yielder = Yielder()
        for document in job.documents:
            readings.append(await self._read(document, query, job.max_tokens_per_doc, yielder))
            await yielder.maybe_yield()
        return so_far()

    def predict_seconds(self, job: Job) -> float:
        sample = job.documents[:: len(job.documents) // 8 + 1]
        texts = [text[:MAX_DOCUMENT_LENGTH] for document in sample for _, text in document]
        whole = "".join(texts)
        seconds = (
            len(texts) * SECONDS_PER_FIELD
            + len(whole) * SECONDS_PER_CHARACTER
            + (len(whole.encode(errors="replace")) - len(whole)) * SECONDS_PER_FURTHER_BYTE
        )
        return seconds * len(job.documents) / len(sample)

    async def _read(
        self, document: Document, query: QueryTerms, max_words: int | None, yielder: Yielder
    ) -> _Reading:
        counts: dict[str, float] = {}
        length = 0.0
        characters_left, words_left = MAX_DOCUMENT_LENGTH, max_words or MAX_DOCUMENT_LENGTH * 2
        for name, text in document:
            found = tokens(text[:characters_left])
            kept = found[:words_left] if len(found) > words_left else found
            weight = self._weights.get(name, 1.0)
            length += weight * len(kept)
            for start in range(WORDS_A_TURN, len(kept), WORDS_A_TURN):
                query.prepare(kept[start : start + WORDS_A_TURN])
                await yielder.maybe_yield()
            for term, credit in query.found_in(kept, repeats=self._bm25).items():
                counts[term] = counts.get(term, 0.0) + weight * credit
            characters_left -= len(text)
            words_left -= len(found)
            if characters_left < 0 or words_left < 0:
                return _Reading(counts, length, truncated=True)
        return _Reading(counts, length, truncated=False)

    def _boolean(self, terms: Mapping[str, int], readings: Sequence[_Reading]) -> list[float]:
        """A half for every word in the weightiest field alone, and more with further fields."""
        half = max(len(terms), 1) * max(self._weights.values(), default=1.0)
        totals = (math.fsum(reading.counts.values()) for reading in readings)
        return [total / (total + half) for total in totals]


def _bm25(query: Mapping[str, int], readings: Sequence[_Reading]) -> list[float]:
    """Lucene's formula over the weighted counts, as a share of the most that it could give."""
    size = len(readings)
    holders = Counter(chain.from_iterable(reading.counts for reading in readings))
    if not holders:
        return [0.0] * size
    worth = {
        term: repeats * math.log(1 + (size - holders[term] + 0.5) / (holders[term] + 0.5))
        for term, repeats in query.items()
    }
    most = sum(worth.values())
    usual_length = sum(reading.length for reading in readings) / size
    values = []
    for counts, length, _ in readings:
        damping = K1 * (1 - B + B * length / usual_length)
        total = math.fsum([worth[term] * n / (n + damping) for term, n in counts.items()])
        values.append(total / most)
    return values
