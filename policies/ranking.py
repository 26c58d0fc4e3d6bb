"""A ranking is a list of items, best first. These functions keep its scores in step with it."""

import operator
from array import array
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import Any

import msgspec

ItemId = str | int

# Small enough to leave a score as it reads, large enough to survive JSON.
NUDGE = 1e-9


class Item(msgspec.Struct, eq=False, gc=False):
    """A candidate on its way through a pipeline."""

    id: ItemId
    index: int
    """Its position in the request."""
    fields: dict[str, Any]
    """Read them with `policies.fields.lookup`."""
    first_score: float | None = None
    ranks: dict[str, float] | None = None
    embedding: "array[float] | None" = None
    plain: bool = False
    """True for a bare text from a compatible route. Stages read it whatever fields they name."""

    score: float | None = None
    """On 0 to 1. After each stage it never rises along the ranking, None aside."""
    relevance: float | None = None
    provider: str | None = None
    """The provider that gave `relevance`."""

    def unranked(self) -> "Item":
        """The item as it was sent, for another run."""
        return Item(
            self.id,
            self.index,
            self.fields,
            self.first_score,
            self.ranks,
            self.embedding,
            self.plain,
        )


Ranking = list[Item]

INDEX = operator.attrgetter("index")
SCORE = operator.attrgetter("score")


def by_score(items: Ranking, scores: Sequence[float]) -> Ranking:
    """Give the items these scores and sort by them. Ties keep their order."""
    for item, score in zip(items, scores, strict=True):
        item.score = score
    return sorted(items, key=SCORE, reverse=True)


def without(ranking: Ranking, part: Collection[Item]) -> Ranking:
    """The items that are not in this part of the ranking, in their order."""
    return list(filterfalse(set(part).__contains__, ranking)) if len(part) < len(ranking) else []


def rearranged(before: Ranking, after: Ranking) -> Ranking:
    """Take on a new order that comes with no scores: each position keeps the score it had."""
    for item, score in zip(after, [item.score for item in before], strict=True):
        item.score = score
    return after


def stacked(head: Ranking, tail: Ranking) -> Ranking:
    """Put the tail beneath the head, scaling its scores down if they would reach into it."""
    if head and tail and (floor := head[-1].score) is not None:
        peak = max(item.score or 0.0 for item in tail)
        if peak and peak >= floor:
            scale = floor / peak * (1 - NUDGE)
            for item in tail:
                item.score = item.score and item.score * scale
    return head + tail


def filled_scores(ranking: Ranking) -> list[float]:
    """Every item's score. Those that have none are spaced evenly between their neighbours."""
    given = list(map(SCORE, ranking))
    if None not in given:
        return given
    scores: list[float] = []
    gap = 0
    for score in [*given, 0.0]:
        if score is None:
            gap += 1
            continue
        if gap:
            above = scores[-1] if scores else 1.0
            step = (above - score) / (gap + 1)
            scores += [above - step * place for place in range(1, gap + 1)]
            gap = 0
        scores.append(score)
    return scores[:-1]


def settle_scores(ranking: Ranking) -> None:
    """Set the scores so that sorting by them, with ties in input order, gives this very order."""
    lower, below = None, 0.0
    for item, score in zip(reversed(ranking), reversed(filled_scores(ranking)), strict=True):
        if lower and score <= below:
            is_true_tie = score == below == item.relevance == lower.relevance
            if not (is_true_tie and item.index < lower.index):
                score = below + NUDGE * max(below, NUDGE)
        item.score = score
        lower, below = item, score
    if below > 1:
        for item in ranking:
            item.score = item.score and item.score / below
