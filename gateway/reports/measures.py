"""Measures of one ranking, as trec_eval defines them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Measures(NamedTuple):
    """Each at the same depth."""

    ndcg: float
    precision: float
    recall: float
    mrr: float


def dcg(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def ndcg(returned: Sequence[float], judged: Iterable[float], k: int = 10) -> float:
    """The gain is the label itself. 0 for a query with nothing relevant."""
    ideal = dcg(sorted(judged, reverse=True)[:k])
    return dcg(returned[:k]) / ideal if ideal else 0.0


def measure(
    returned: Sequence[float], judged: Sequence[float], k: int, relevant_from: float | None = None
) -> Measures:
    """From the labels of what was returned, in order, and of all that was judged.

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
