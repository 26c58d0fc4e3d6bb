"""What a ranker learns from: searches, and how good each of their items turned out to be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.ltr.features import Feature, FeatureExtractor, Floats, Matrix, embedded_texts
from policies.ltr.inputs import FeatureInputs
from policies.request.search import normalised

Indices = NDArray[np.intp]

MATCH_CACHE_SIZE = 100_000


class Outcome(NamedTuple):
    gains: Sequence[float]
    ideal: Sequence[float]
    """All gains that are known for the search."""
    below: Sequence[float] = ()
    """The gains of the items below those that the model ranks."""
    weight: float = 1.0


class Example(NamedTuple):
    inputs: FeatureInputs
    rows: Sequence[int]
    """The positions in `inputs.items`, rising, that `outcome.gains` are for."""
    outcome: Outcome


@dataclass
class Dataset:
    """A row for each item, with each search's rows together in the pipeline's order."""

    features: list[Feature]
    matrix: Matrix
    gains: Floats
    starts: Indices
    """Each search's first row, and at the end the number of rows."""
    outcomes: list[Outcome]
    queries: Indices
    """A number for each search, shared by the searches for one query."""
    texts: list[str]
    text_numbers: Indices
    """For each row, where its query and its item are in `texts`. Only a neural ranker has any."""
    vectors: Matrix = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """For each of the `texts`."""

    def select_rows(self, searches: NDArray[np.bool_]) -> Indices:
        return np.flatnonzero(np.repeat(searches, np.diff(self.starts)))


def build_dataset(
    examples: Iterable[Example], features: list[Feature], embedded_fields: Sequence[str] = ()
) -> Dataset:
    extractor = FeatureExtractor(features, MATCH_CACHE_SIZE)
    blocks, outcomes, queries, pairs = [], [], [], []
    query_numbers: dict[str, int] = {}
    texts: dict[str, int] = {}
    for inputs, rows, outcome in examples:
        blocks.append(extractor.matrix(inputs)[rows])
        outcomes.append(outcome)
        queries.append(
            query_numbers.setdefault(normalised(inputs.search.query), len(query_numbers))
        )
        if embedded_fields:
            query, *items = embedded_texts(inputs, embedded_fields)
            for row in rows:
                pairs += [texts.setdefault(text, len(texts)) for text in (query, items[row])]
    return Dataset(
        features,
        np.concatenate(blocks),
        np.array([gain for outcome in outcomes for gain in outcome.gains]),
        np.cumsum([0, *map(len, blocks)]),
        outcomes,
        np.array(queries),
        list(texts),
        np.array(pairs, np.intp).reshape(-1, 2),
    )
