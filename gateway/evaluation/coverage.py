"""Results that have no label: how many there are, and whether they could change a verdict."""

from collections.abc import Sequence
from itertools import compress
from statistics import fmean

from gateway.datasets.judgments import JudgedQuery
from gateway.evaluation.significance import paired_test
from gateway.reports.measures import ndcg
from policies.items.ranking import Ranking


def judged_share(
    queries: Sequence[JudgedQuery], rankings: Sequence[Ranking], k: int
) -> float | None:
    """The mean share of the top k that has a label. None if nothing was returned."""
    shares = [
        fmean(query.judged[item.index] for item in ranking[:k])
        for query, ranking in zip(queries, rankings, strict=True)
        if ranking
    ]
    return fmean(shares) if shares else None


def labelled_ndcg(query: JudgedQuery, ranking: Ranking, k: int) -> float:
    """nDCG of the condensed list: the ranking without the items that have no label."""
    judged = (query.judged[item.index] for item in ranking)
    return ndcg(list(compress(query.labels_for(ranking), judged)), query.ideal_labels, k)


def holds_whatever_is_unlabelled(
    queries: Sequence[JudgedQuery], winner: Sequence[Ranking], loser: Sequence[Ranking], k: int
) -> bool:
    """Whether the winner still wins if every missing label turns out against it.

    An unlabelled item that the loser ranks higher gets the file's best label. The others keep 0.
    """
    best = max(label for query in queries for label in query.ideal_labels)
    sides: tuple[list[float], list[float]] = [], []
    for query, *rankings in zip(queries, winner, loser, strict=True):
        places = {item.index: place for place, item in enumerate(rankings[0][:k])}
        filled = {
            item.index: best
            for place, item in enumerate(rankings[1][:k])
            if not query.judged[item.index] and place < places.get(item.index, k)
        }
        ideal = [*query.ideal_labels, *filled.values()]
        for side, ranking in zip(sides, rankings, strict=True):
            gains = [filled.get(item.index, query.labels[item.index]) for item in ranking[:k]]
            side.append(ndcg(gains, ideal, k))
    return paired_test(*sides).verdict == "better"
