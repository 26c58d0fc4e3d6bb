"""The `boost` rule: move items by position, and never past a far more relevant one."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from math import inf
from typing import Annotated, Literal

from pydantic import Field

from policies.conditions.predicates import Where
from policies.items.identifiers import move_matches_first
from policies.items.ranking import Item, Ranking, passing_limit
from policies.rules.base import BaseRule, CuratedRule, matches
from policies.run.context import RunContext

TIE_BREAK = 1e-9


class Boost(BaseRule):
    """Moves the items that match, but never past one with over ten times their relevance."""

    action: Literal["boost"]
    where: Where
    by: Annotated[float, Field(gt=0, le=1e6)]
    """Divides the position: with 2 the 20th becomes about the 10th. Below 1 it demotes."""


async def boost(
    rules: Sequence[Boost | CuratedRule], ranking: Ranking, context: RunContext
) -> Ranking:
    factors: dict[Item, float] = {}
    curated = set()
    for rule, matched in await matches(rules, ranking, context):
        if isinstance(rule, CuratedRule):
            # Rows for "boot" and for "boots" both match, and mean one boost.
            if (meaning := (rule.curation.id, rule.by)) in curated:
                continue
            curated.add(meaning)
        for item in matched:
            factors[item] = factors.get(item, 1.0) * rule.by
    return move_matches_first(apply_boosts(ranking, factors)) if factors else ranking


def apply_boosts(ranking: Ranking, factors: Mapping[Item, float]) -> Ranking:
    """Sort by position divided by factor. Items that have no factor keep their relative order.

    No item ends up above one that was ahead of it and has over ten times its relevance: a promoted
    item stops beneath such an item, and a demoted one stops above an item that it so outweighs.
    """
    relevances = [item.relevance or 0.0 for item in ranking]
    targets: list[float] = list(range(len(ranking)))
    moving = [place for place, item in enumerate(ranking) if item in factors]
    for place in moving:
        targets[place] = _target(place, factors[ranking[place]])

    first = 0
    if min(factors.values()) < 1:
        below = _MaxAbove()  # Negated, it finds the least target whose limit is below a value.
        for place in reversed(range(moving[0], len(ranking))):
            if targets[place] > place:
                targets[place] = min(targets[place], -below.get(-relevances[place]))
            below.add(-passing_limit(relevances[place]), -max(targets[place], place))
    else:  # No item above the highest target is passed.
        first = max(int(min(targets[place] for place in moving)), 0)
    if max(factors.values()) > 1:
        above = _MaxAbove()
        for place in range(first, moving[-1] + 1):
            if targets[place] < place:
                limit = passing_limit(relevances[place])
                targets[place] = max(targets[place], above.get(limit))
            above.add(relevances[place], targets[place])
    return [ranking[place] for place in sorted(range(len(ranking)), key=targets.__getitem__)]


def _target(place: int, factor: float) -> float:
    """Where the item at this place, from 0, should go. It passes the item that is exactly there."""
    if factor == 1:
        return place
    target = (place + 1) / factor if factor else inf  # Many small factors can underflow.
    return target * (1 - TIE_BREAK if factor > 1 else 1 + TIE_BREAK) - 1


class _MaxAbove:
    """Answers in logarithmic time: what is the greatest value whose key is above a limit?"""

    def __init__(self) -> None:
        # Only pairs that can be an answer are kept, so keys rise and values fall.
        self._keys: list[float] = []
        self._values: list[float] = []

    def get(self, limit: float) -> float:
        at = bisect_right(self._keys, limit)
        return self._values[at] if at < len(self._values) else -inf

    def add(self, key: float, value: float) -> None:
        start = end = bisect_left(self._keys, key)
        if end < len(self._values) and self._values[end] >= value:
            return
        while start and self._values[start - 1] <= value:
            start -= 1
        self._keys[start:end], self._values[start:end] = [key], [value]
