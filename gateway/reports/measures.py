"""Relevance measures as trec_eval defines them, and the segments that they are reported by."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Number = TypeVar("Number", bound=float)

SEGMENTS = ("head", "middle", "tail")


class Measures(NamedTuple):
    """A ranking's quality measures, all at the same depth."""

    ndcg: float
    precision: float
    recall: float
    mrr: float


def dcg(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1) if gain)


def ndcg(returned: Sequence[float], judged: Iterable[float], k: int = 10) -> float:
    """The gain is the label itself. 0 for a query with nothing relevant."""
    ideal = dcg(sorted(judged, reverse=True)[:k])
    return dcg(returned[:k]) / ideal if ideal else 0.0


def measure(
    returned: Sequence[float], judged: Sequence[float], k: int, relevant_from: float | None = None
) -> Measures:
    """Measure a ranking from its labels, in order, and from all that were judged.

    Precision, recall and MRR count any label above 0 as relevant, unless given the least one.
    """
    least = relevant_from or math.ulp(0.0)
    hits = [rank for rank, label in enumerate(returned[:k], 1) if label >= least]
    relevant = sum(label >= least for label in judged)
    return Measures(
        ndcg=ndcg(returned, judged, k),
        precision=len(hits) / k,
        recall=len(hits) / relevant if relevant else 0.0,
        mrr=1 / hits[0] if hits else 0.0,
    )


def mean_measures(each: Sequence[Measures]) -> Measures:
    return Measures(*(math.fsum(values) / len(each) for values in zip(*each, strict=True)))


def assign_segments(frequencies: Sequence[float]) -> list[str]:
    """Put each query in head, middle or tail, which each hold about a third of all searches.

    Queries of one frequency are never split: they go where the middle of their searches falls.
    """
    segment = segments_by_frequency(Counter(frequencies))
    return [segment[frequency] for frequency in frequencies]


def segments_by_frequency(counts: Mapping[Number, int]) -> dict[Number, str]:
    """The segment of each frequency, given how many queries have it."""
    total, before = sum(frequency * queries for frequency, queries in counts.items()) or 1.0, 0.0
    segment = {}
    for frequency, queries in sorted(counts.items(), reverse=True):
        searches = frequency * queries
        # Counted to where each query begins, so that one dominant query is still the head.
        reached = before + (searches - frequency) / 2
        segment[frequency] = SEGMENTS[min(int(3 * reached / total), 2)]
        before += searches
    return segment
