"""The `pin` rule: put one item at a fixed position."""

from collections.abc import Sequence
from itertools import chain, count
from typing import Literal, Self

from pydantic import PositiveInt

from policies.items.ranking import Item, Ranking
from policies.request.search import TextId
from policies.rules.base import BaseRule
from policies.run.context import RunContext


class Pin(BaseRule):
    """Moves an item that was sent to a position."""

    action: Literal["pin"]
    id: TextId
    position: PositiveInt
    """Counts from 1 over the whole list."""

    @classmethod
    async def apply(cls, rules: list[Self], ranking: Ranking, context: RunContext) -> Ranking:
        wanted = await pinned_places(ranking, rules, context)
        # Every position goes to the first pin that wants it before any loser takes a later one.
        size = len(ranking)
        places: dict[int, Item] = {}
        for item, position in wanted.items():
            if position < size:
                places.setdefault(position, item)
        winners = set(places.values())
        losers = [item for item in wanted if item not in winners]
        overflow = []
        for item in sorted(losers, key=wanted.__getitem__):
            position = next(one for one in count(wanted[item]) if one not in places)
            if position < size:
                places[position] = item
            else:
                overflow.append(item)

        others = chain((item for item in ranking if item not in wanted), overflow)
        return [places.get(position) or next(others) for position in range(size)]


async def pinned_places(
    ranking: Ranking, pins: Sequence[Pin], context: RunContext
) -> dict[Item, int]:
    """The items that are pinned, each with the place, from 0, that its first pin wants."""
    by_id = {str(item.id): item for item in reversed(ranking)}
    wanted: dict[Item, int] = {}
    for rule in pins:
        item = by_id.get(rule.id)
        if item and item not in wanted and await rule.matching([item], context):
            wanted[item] = rule.position - 1
            rule.record_match([item], context)
    return wanted
