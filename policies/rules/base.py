"""What all rules share: when they apply, and which items they match."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from policies.conditions.predicates import Verdict, Where
from policies.conditions.schedule import Scheduled
from policies.curations.curation import DEFAULT_BOOST, Curation
from policies.items.ranking import Item, Ranking
from policies.run.context import RunContext
from policies.run.explanation import RuleMatch


class BaseRule(Scheduled):
    name: str | None = None
    """Shown in warnings and explanations. Default: its action and its place in the list."""
    action: str
    where: Where | None = None
    """The items that it applies to."""
    on_unknown: Literal["match", "no_match"] = "no_match"
    """Whether a condition that reads something missing counts as a match."""
    campaign: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    """Shown in explanations, and logged with the items that it acts on."""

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
        _record(self, items, context)

    def record_displaced(self, item: Item, context: RunContext) -> None:
        _explain(self, item, context, displaced=True)


class CuratedRule:
    """A curation that applies to a request. It acts as a rule of its action."""

    __slots__ = ("action", "by", "campaign", "curation", "items", "name", "position")

    def __init__(self, curation: Curation, name: str, items: list[Item]) -> None:
        """`items` are the candidates with its id, whether or not they are still visible."""
        self.curation, self.name, self.items = curation, name, items
        self.action, self.campaign = curation.action, curation.campaign
        self.position, self.by = curation.position, curation.by or DEFAULT_BOOST

    @property
    def pinned_ids(self) -> Sequence[str]:
        return (self.curation.id,) if self.action == "pin" else ()

    @property
    def label(self) -> str:
        return f'curation "{self.name}"'

    def record_match(self, items: Sequence[Item], context: RunContext) -> None:
        context.state.curated += [(self.curation, item) for item in items]
        _record(self, items, context)

    def record_displaced(self, item: Item, context: RunContext) -> None:
        _explain(self, item, context, displaced=True)


ActiveRule = BaseRule | CuratedRule
AnyRule = TypeVar("AnyRule", bound=ActiveRule)


async def matches(
    rules: Sequence[AnyRule], ranking: Ranking, context: RunContext
) -> list[tuple[AnyRule, list[Item]]]:
    """Each rule with the items that it matches, in whose explanations it is then named."""
    visible, found = set(ranking), []
    for rule in rules:
        if isinstance(rule, BaseRule):
            items = await rule.matching(ranking, context)
        else:
            items = [item for item in rule.items if item in visible]
        rule.record_match(items, context)
        found.append((rule, items))
    return found


def _record(rule: ActiveRule, items: Sequence[Item], context: RunContext) -> None:
    """Note the rule's campaign on the items, and name it in their explanations if those are on."""
    if rule.campaign:
        context.state.campaigns.update(dict.fromkeys(items, rule.campaign))
    for item in items if context.state.explanation else ():
        _explain(rule, item, context, displaced=False)


def _explain(rule: ActiveRule, item: Item, context: RunContext, *, displaced: bool) -> None:
    if explanation := context.state.explanation:
        match = RuleMatch(str(rule.name), rule.action, rule.campaign, displaced)
        explanation.by_index[item.index].rules.append(match)


def with_names(rules: Iterable[BaseRule], prefix: str = "") -> list[BaseRule]:
    """Name those that have no name after their action and their number, such as `hide-2`."""
    return [
        rule if rule.name else rule.model_copy(update={"name": f"{prefix}{rule.action}-{number}"})
        for number, rule in enumerate(rules, 1)
    ]
