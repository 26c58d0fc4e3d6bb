"""A ranking is a list of items, best first. These functions keep its scores in step with it."""

import operator
from array import array
from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse, pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from providers.base import NOISE_FLOOR

ItemId = str | int

# Small enough to leave a score as it reads, large enough to survive JSON.
NUDGE = 1e-9
NEAR_ZERO = 1e-18

MAX_RELEVANCE_RATIO = 10


class Item(msgspec.Struct, eq=False, gc=False):
    """A candidate on its way through a pipeline."""

    id: ItemId
    index: int
    """Its position in the request."""
    fields: dict[str, Any]
    """Read them with `policies.items.fields.lookup`."""
    first_score: float | None = None
    ranks: dict[str, float] | None = None
    embedding: "array[float] | None" = None
    plain: bool = False
    """True for a bare text from a compatible route. Stages read it whatever fields they name."""
    has_id: bool = True
    """False if it was sent without one, and `id` is its index."""

    score: float | None = None
    """On 0 to 1. After each stage it never rises along the ranking, None aside.

    Stages read and set it as they work. `finalize_scores` turns it into the response's."""
    relevance: float | None = None
    provider: str | None = None
    """The provider that gave `relevance`."""
    exact_match: bool = False
    """Whether the query is one of its identifiers, such as its SKU. Its relevance is then 1."""


Ranking = list[Item]

INDEX = operator.attrgetter("index")
SCORE = operator.attrgetter("score")


def sort_by_score(items: Ranking, scores: Sequence[float]) -> Ranking:
    """Give the items these scores and sort by them. Ties keep their order."""
    for item, score in zip(items, scores, strict=True):
        item.score = score
    return sorted(items, key=SCORE, reverse=True)


def without(ranking: Ranking, part: Collection[Item]) -> Ranking:
    """The items that are not in this part of the ranking, in their order."""
    return list(filterfalse(set(part).__contains__, ranking)) if len(part) < len(ranking) else []


def reorder_keeping_scores(before: Ranking, after: Ranking) -> Ranking:
    """Apply a new order that has no scores of its own: each position keeps the score it had."""
    for item, score in zip(after, [item.score for item in before], strict=True):
        item.score = score
    return after


def append_below(head: Ranking, tail: Ranking) -> Ranking:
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
    known = {at: score for at, score in enumerate([1.0, *given, 0.0], -1) if score is not None}
    return list(np.interp(np.arange(len(given)), list(known), list(known.values())).tolist())


def midranks(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """For each value, how many are lower plus half of those equal; and how many are not NaN."""
    ordered = np.sort(values[~np.isnan(values)])
    twice = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return np.where(np.isnan(values), np.nan, twice / 2), len(ordered)


def passing_limit(relevance: float) -> float:
    """The most relevance that another item may have for a boost or a few clicks to pass it."""
    return max(MAX_RELEVANCE_RATIO * relevance, NOISE_FLOOR)  # All beneath the floor are equal.


def is_scored(items: Iterable[Item]) -> bool:
    """Whether a provider gave any of them a relevance."""
    return any(item.relevance is not None for item in items)


def finalize_scores(ranking: Ranking, candidates: Iterable[Item]) -> None:
    """Set the scores of the response: each is the lowest relevance so far down the list.

    No item scores above its own relevance, so reordering takes none past a client's threshold.
    If no candidate has a relevance, hidden ones included, the stages' own scores stay.
    """
    if is_scored(candidates):
        for item in ranking:
            item.score = item.relevance or 0.0
    make_monotonic(ranking)


def make_monotonic(ranking: Ranking) -> None:
    """Lower scores until sorting by them, with ties in input order, gives this very order."""
    scores = [item.score or 0.0 for item in ranking] if is_scored(ranking) else None
    upper, above = None, 1.0
    for item, score in zip(ranking, scores or filled_scores(ranking), strict=True):
        if upper and score >= above:
            is_true_tie = score == above == item.relevance == upper.relevance
            if not (is_true_tie and upper.index < item.index):
                score = above * (1 - NUDGE)
        item.score = score
        upper, above = item, score
    if above < NEAR_ZERO:
        _separate_zeros(ranking)


def _separate_zeros(ranking: Ranking) -> None:
    """Raise scores that tie at 0 by a negligible amount, since none can be lowered."""
    for lower, item in pairwise(reversed(ranking)):
        score, below = item.score or 0.0, lower.score or 0.0
        is_true_tie = score == below == item.relevance == lower.relevance
        if score <= below and not (is_true_tie and item.index < lower.index):
            item.score = below + NEAR_ZERO
