"""The rules that move items: `boost`, `bury`, `limit` and `pin`, in that order."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, count

from policies.items.fields import labels_of, lookup, present
from policies.items.identifiers import move_matches_first
from policies.items.ranking import Item, Ranking, reorder_keeping_scores
from policies.rules.boost import boosted
from policies.rules.schema import BaseRule, Boost, Bury, Limit, Pin
from policies.run.context import RunContext


async def apply_rules(ranking: Ranking, rules: Sequence[BaseRule], context: RunContext) -> Ranking:
    before = ranking
    if boosts := [rule for rule in rules if isinstance(rule, Boost)]:
        ranking = await _boosted(ranking, boosts, context)
    if buries := [rule for rule in rules if isinstance(rule, Bury)]:
        ranking = await _buried(ranking, buries, context)
    if limits := [rule for rule in rules if isinstance(rule, Limit)]:
        ranking = await _limited(ranking, limits, context)
    if pins := [rule for rule in rules if isinstance(rule, Pin)]:
        ranking = await _pinned(ranking, pins, context)
    return ranking if ranking is before else reorder_keeping_scores(before, ranking)


async def _boosted(ranking: Ranking, boosts: list[Boost], context: RunContext) -> Ranking:
    factors: dict[Item, float] = {}
    for rule in boosts:
        matched = await rule.matching(ranking, context)
        rule.touch(matched, context)
        for item in matched:
            factors[item] = factors.get(item, 1.0) * rule.by
    return move_matches_first(boosted(ranking, factors)) if factors else ranking


async def _buried(ranking: Ranking, buries: list[Bury], context: RunContext) -> Ranking:
    sunk: set[Item] = set()
    for rule in buries:
        matched = await rule.matching(ranking, context)
        rule.touch(matched, context)
        sunk.update(matched)
    return sorted(ranking, key=sunk.__contains__)


class _Quota:
    """How much of one limit the items placed so far have used."""

    def __init__(self, rule: Limit, subjects: list[Item]) -> None:
        self.rule = rule
        self._subjects = set(subjects)
        self._placed: Counter[str] = Counter()

    def _labels(self, item: Item) -> set[str]:
        return labels_of(lookup(item.fields, self.rule.field)) if item in self._subjects else set()

    def refuses(self, item: Item, position: int) -> bool:
        return position < self.rule.within and any(
            self._placed[label] >= self.rule.at_most for label in self._labels(item)
        )

    def place(self, item: Item) -> None:
        self._placed.update(self._labels(item))


async def _limited(ranking: Ranking, limits: list[Limit], context: RunContext) -> Ranking:
    """Fill each position with the best item that every limit allows there."""
    for rule in limits:
        if ranking and not present(context.candidates, [rule.field]):
            context.state.warn_of_missing(rule.label, rule.field)
    quotas = [_Quota(rule, await rule.matching(ranking, context)) for rule in limits]
    placed: Ranking = []
    deferred: dict[Item, Limit] = {}
    waiting = ranking
    # An item refused once stays refused until a limit's window ends, so one pass a window does.
    for end in sorted({rule.within for rule in limits}):
        queue, passed_over = iter(waiting), []
        while len(placed) < end and (item := next(queue, None)):
            if full := next((one for one in quotas if one.refuses(item, len(placed))), None):
                passed_over.append(item)
                deferred.setdefault(item, full.rule)
                continue
            placed.append(item)
            for quota in quotas:
                quota.place(item)
        # With too few other items to fill the window, the best of those refused do.
        room = max(end - len(placed), 0)
        for item in passed_over[:room]:
            placed.append(item)
            for quota in quotas:
                quota.place(item)
        waiting = [*passed_over[room:], *queue]
        await context.maybe_yield()
    limited = placed + waiting
    was_at = {item: position for position, item in enumerate(ranking)}
    for position, item in enumerate(limited):
        if item in deferred and position > was_at[item]:
            deferred[item].touch([item], context)
    return limited


async def pinned_places(ranking: Ranking, pins: list[Pin], context: RunContext) -> dict[Item, int]:
    """The items that are pinned, each with the place, from 0, that its first pin wants."""
    by_id = {str(item.id): item for item in reversed(ranking)}
    wishes: dict[Item, int] = {}
    for rule in pins:
        item = by_id.get(rule.id)
        if item and item not in wishes and await rule.matching([item], context):
            wishes[item] = rule.position - 1
            rule.touch([item], context)
    return wishes


async def _pinned(ranking: Ranking, pins: list[Pin], context: RunContext) -> Ranking:
    wishes = await pinned_places(ranking, pins, context)
    # Every position goes to the first pin that wants it before any loser takes a later one.
    size = len(ranking)
    places: dict[int, Item] = {}
    for item, position in wishes.items():
        if position < size:
            places.setdefault(position, item)
    winners = set(places.values())
    losers = [item for item in wishes if item not in winners]
    overflow = []
    for item in sorted(losers, key=wishes.__getitem__):
        position = next(one for one in count(wishes[item]) if one not in places)
        if position < size:
            places[position] = item
        else:
            overflow.append(item)

    others = chain((item for item in ranking if item not in wishes), overflow)
    return [places.get(position) or next(others) for position in range(size)]
