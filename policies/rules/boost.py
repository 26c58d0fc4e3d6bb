"""How `boost` moves items: by position, and never past a far more relevant one."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from math import inf

from policies.items.ranking import Item, Ranking, passing_limit

TIE_BREAK = 1e-9


def boosted(ranking: Ranking, factors: Mapping[Item, float]) -> Ranking:
    """Sort by position divided by factor. Items that have no factor keep their relative order.

    No item ends up above one that was ahead of it and has over ten times its relevance: a promoted
    item stops beneath such an item, and a demoted one stops above an item that it so outweighs.
    """
    relevances = [item.known_relevance for item in ranking]
    limits = list(map(passing_limit, relevances))
    targets = [_target(place, factors.get(item, 1.0)) for place, item in enumerate(ranking)]

    if min(factors.values()) < 1:
        below = _MaxAbove()  # Negated, it finds the first target among the limits under a value.
        for place in reversed(range(len(ranking))):
            if targets[place] > place:
                targets[place] = min(targets[place], -below.get(-relevances[place]))
            below.add(-limits[place], -max(targets[place], place))
    if max(factors.values()) > 1:
        above = _MaxAbove()
        for place in range(len(ranking)):
            if targets[place] < place:
                targets[place] = max(targets[place], above.get(limits[place]))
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
