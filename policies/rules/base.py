"""What all rules share: when they apply, and which items they match."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Literal, Self, TypeVar

from policies.conditions.predicates import Verdict, Where
from policies.conditions.schedule import Scheduled
from policies.items.ranking import Item, Ranking
from policies.run.context import RunContext
from policies.run.explanation import RuleMatch

AnyRule = TypeVar("AnyRule", bound="BaseRule")


class BaseRule(Scheduled):
    name: str | None = None
    """Shown in warnings and explanations. Default: its action and its place in the list."""
    action: str
    where: Where | None = None
    """The items that it applies to."""
    on_unknown: Literal["match", "no_match"] = "no_match"
    """Whether a condition that reads something missing counts as a match."""

    @classmethod
    async def apply(cls, rules: list[Self], ranking: Ranking, context: RunContext) -> Ranking:
        """Reorder the items by all of this action's rules together, as they may compete."""
        return ranking

    def fields_read(self) -> Iterable[str]:
        """The candidates' fields that it names."""
        return self.where.fields if self.where else ()

    @property
    def label(self) -> str:
        return f'rule "{self.name}"'

    def applies(self, context: RunContext) -> bool:
        if not self.is_current(context.options.now):
            return False
        return self.when is None or self.holds(
            self.when.evaluate_request(context.search, context.pipeline, context.state, self.label)
        )

    def holds(self, verdict: Verdict) -> bool:
        return self.on_unknown == "match" if verdict is None else verdict

    async def matching(self, items: Sequence[Item], context: RunContext) -> list[Item]:
        if self.where is None:
            return list(items)
        verdicts = await self.where.evaluate_items(items, context, self.label)
        if self.on_unknown == "match":
            verdicts = list(map(self.holds, verdicts))
        return list(compress(items, verdicts))

    def record_match(self, items: Sequence[Item], context: RunContext) -> None:
        """Name this rule in the items' explanations, if the request asked for those."""
        if explanation := context.state.explanation:
            for item in items:
                explanation.by_index[item.index].rules.append(
                    RuleMatch(str(self.name), self.action)
                )


async def applicable_rules(rules: Iterable[AnyRule], context: RunContext) -> list[AnyRule]:
    """The rules in force for this request. Other requests run between their conditions."""
    found = []
    for rule in rules:
        if rule.applies(context):
            found.append(rule)
        await context.maybe_yield()
    return found
