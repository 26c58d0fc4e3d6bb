"""The `pin` rule: put items at fixed positions, by their ids or by a condition."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from math import inf
from operator import itemgetter
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from policies.config.references import Place, raise_mistakes
from policies.items.ranking import Item, Ranking
from policies.request.search import TextId
from policies.rules.base import BaseRule, CuratedRule
from policies.run.context import RunContext

MAX_PINS = 1000
MAX_NAMED = 10
"""The most pins that are named as having displaced one item."""


class Pin(BaseRule):
    """Moves items that were sent: `id` or `ids` to a `position`, or matches to `positions`."""

    action: Literal["pin"]
    id: TextId | None = None
    ids: Annotated[tuple[TextId, ...], Field(max_length=MAX_PINS)] = ()
    """In this order, from `position` on."""
    position: PositiveInt | None = None
    """Counts from 1 over the whole list."""
    positions: Annotated[tuple[PositiveInt, ...], Field(max_length=MAX_PINS)] = ()
    """Slots, which the best items that match `where` fill."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        raise_mistakes(self._mistakes())
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        if self.id is not None and self.ids:
            yield ("ids",), "give `id` or `ids`, not both"
        elif self.pinned_ids and self.positions:
            yield ("positions",), "is for `where` alone; with ids, give the first one's `position`"
        elif self.pinned_ids and not self.position:
            yield ("position",), 'add "position", which is required'
        elif not self.pinned_ids and not (self.where and self.positions and not self.position):
            yield (), "a pin needs `id` or `ids` with a `position`, or `where` with `positions`"
        for key, values in (("ids", self.ids), ("positions", self.positions)):
            if len(set(values)) < len(values):
                yield (key,), "an entry is there twice; keep one"

    @property
    def pinned_ids(self) -> Sequence[str]:
        return self.ids if self.id is None else (self.id,)


AnyPin = Pin | CuratedRule


class Pinned(NamedTuple):
    place: int | None
    """From 0. None asks for the first that is free."""
    rule: AnyPin

    @property
    def rank(self) -> float:
        """Sorts pins by position, with those that have none last."""
        return inf if self.place is None else self.place


async def pins_by_id(
    pins: Sequence[AnyPin], ranking: Ranking, context: RunContext
) -> dict[Item, Pinned]:
    """The items that are pinned by their ids, each with the place that its first pin wants."""
    pinned: dict[Item, Pinned] = {}
    visible = set(ranking)
    by_id: dict[str, Item] = {}
    for rule in pins:
        if isinstance(rule, CuratedRule):
            items = [item for item in rule.items if item in visible][:1]
        else:
            by_id = by_id or {str(item.id): item for item in reversed(ranking)}
            items = [by_id[one] for one in rule.pinned_ids if one in by_id]
            items = await rule.matching(items, context) if items else []
        for offset, item in enumerate([item for item in items if item not in pinned]):
            pinned[item] = Pinned(rule.position - 1 + offset if rule.position else None, rule)
    return pinned


async def pin(
    pins: Sequence[AnyPin], ranking: Ranking, pinned: Mapping[Item, Pinned], context: RunContext
) -> Ranking:
    """Put in their places the items that `pins_by_id` found, and those that fill slots."""
    visible = set(ranking)
    chosen = {item: one for item, one in pinned.items() if item in visible}
    if len(chosen) < len(pinned):  # Some were collapsed, so those after them in `ids` move up.
        left = {id(one.rule): count(one.place or 0) for one in [*pinned.values()][::-1]}
        for item, (place, rule) in chosen.items():
            chosen[item] = Pinned(None if place is None else next(left[id(rule)]), rule)
    if slots := [rule for rule in pins if isinstance(rule, Pin) and rule.positions]:
        for rule in slots:
            matches = await rule.matching([item for item in ranking if item not in chosen], context)
            # A slot past the end stays empty. Filling it would send the best match to the bottom.
            places = sorted(one - 1 for one in rule.positions if one <= len(ranking))
            chosen |= {item: Pinned(at, rule) for item, at in zip(matches, places, strict=False)}
        precedence = {id(rule): number for number, rule in enumerate(pins)}
        chosen = dict(sorted(chosen.items(), key=lambda pair: precedence[id(pair[1].rule)]))
    if not chosen:
        return ranking
    places_wanted = pinned_places(chosen, len(ranking))
    after = move_to_places(ranking, places_wanted)
    context.state.before_pins, context.state.pinned = ranking, places_wanted
    for item, one in chosen.items():
        one.rule.record_match([item], context)
    if context.state.explanation:
        await _explain_displaced(ranking, after, chosen, context)
    return after


def pinned_places(pinned: Mapping[Item, Pinned], size: int) -> dict[Item, int]:
    """Give each item a place of its own in a list of this size."""
    # Every place goes to the first pin that wants it before any loser takes a later one.
    holders: dict[int, Item] = {}
    for item, (place, _) in pinned.items():
        if place is not None and place < size:
            holders.setdefault(place, item)
    places = {item: place for place, item in holders.items()}
    if len(places) == len(pinned):
        return places
    losers = [(one.place, item) for item, one in pinned.items() if item not in places]
    free = [place for place in range(size) if place not in holders]
    overflow = []
    for place, item in sorted([one for one in losers if one[0] is not None], key=itemgetter(0)):
        if (at := bisect_left(free, place or 0)) < len(free):
            places[item] = free.pop(at)
        else:
            overflow.append(item)
    places.update(zip(reversed(overflow), reversed(free), strict=False))
    places.update(zip((item for place, item in losers if place is None), free, strict=False))
    # The items of one rule keep their order, even if one of them lost its place.
    of_rule: dict[int, list[Item]] = {}
    for item, one in pinned.items():
        of_rule.setdefault(id(one.rule), []).append(item)
    for items in of_rule.values():
        places.update(zip(items, sorted(places[item] for item in items), strict=True))
    return places


def move_to_places(ranking: Ranking, places: Mapping[Item, int]) -> Ranking:
    """Put items at their distinct places. Those past the end come last, in their order."""
    moved = [item for item in ranking if item not in places]
    for item in sorted(places, key=places.__getitem__):
        moved.insert(places[item], item)
    return moved


async def _explain_displaced(
    before: Ranking, after: Ranking, pinned: Mapping[Item, Pinned], context: RunContext
) -> None:
    """For each other item that moved, name the pins that took an item past it."""
    was, now = ({item: place for place, item in enumerate(one)} for one in (before, after))
    for item in after:
        if item not in pinned and was[item] != now[item]:
            passed = {
                id(one.rule): one.rule
                for other, one in pinned.items()
                if (was[other] < was[item]) != (now[other] < now[item])
            }
            for rule in islice(passed.values(), MAX_NAMED):
                rule.record_displaced(item, context)
            await context.maybe_yield()
