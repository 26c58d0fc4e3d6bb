"""The `limit` rule: cap how many of the top items share a field's value."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from policies.config.references import raise_mistakes
from policies.items.fields import as_labels, lookup, present_fields
from policies.items.ranking import Item, Ranking
from policies.rules.base import BaseRule
from policies.run.context import RunContext


class Limit(BaseRule):
    """Keeps one brand, seller or the like from crowding the top."""

    action: Literal["limit"]
    field: str
    at_most: PositiveInt
    """How many items may share a value of the field."""
    within: PositiveInt = 10
    """How many positions from the top this holds for."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.at_most >= self.within:
            raise_mistakes([(("at_most",), f"limits nothing; make it less than {self.within}")])
        return self

    def fields_read(self) -> Iterable[str]:
        return [self.field, *super().fields_read()]


async def limit(rules: Sequence[Limit], ranking: Ranking, context: RunContext) -> Ranking:
    """Fill each position with the best item that every limit allows there."""
    for rule in rules:
        if ranking and not present_fields(context.candidates, [rule.field]):
            context.state.warn_of_missing(rule.label, rule.field)
    quotas = [_Quota(rule, await rule.matching(ranking, context)) for rule in rules]
    placed: Ranking = []
    deferred: dict[Item, Limit] = {}
    waiting = ranking

    def place(item: Item) -> None:
        placed.append(item)
        for quota in quotas:
            quota.placed.update(quota.labels(item))

    # A refused item stays refused until a limit's window ends, so each window takes one pass.
    for end in sorted({rule.within for rule in rules}):
        queue, passed_over = iter(waiting), []
        while len(placed) < end and (item := next(queue, None)):
            if full := next((one for one in quotas if one.refuses(item, len(placed))), None):
                passed_over.append(item)
                deferred.setdefault(item, full.rule)
            else:
                place(item)
        # With too few other items to fill the window, the best of those refused do.
        room = max(end - len(placed), 0)
        for item in passed_over[:room]:
            place(item)
        waiting = [*passed_over[room:], *queue]
        await context.maybe_yield()
    limited = placed + waiting
    was_at = {item: position for position, item in enumerate(ranking)}
    for position, item in enumerate(limited):
        if item in deferred and position > was_at[item]:
            deferred[item].record_match([item], context)
    return limited


class _Quota:
    """How much of one limit the items placed so far have used."""

    def __init__(self, rule: Limit, subjects: list[Item]) -> None:
        self.rule = rule
        self._subjects = set(subjects)
        self.placed: Counter[str] = Counter()

    def labels(self, item: Item) -> set[str]:
        return as_labels(lookup(item.fields, self.rule.field)) if item in self._subjects else set()

    def refuses(self, item: Item, position: int) -> bool:
        return position < self.rule.within and any(
            self.placed[label] >= self.rule.at_most for label in self.labels(item)
        )
