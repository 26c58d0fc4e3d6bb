"""The six kinds of rule, as they are written."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, PositiveInt, model_validator

from policies.conditions.conditions import Verdict, Where
from policies.conditions.schedule import Scheduled
from policies.config.references import raise_mistakes
from policies.items.ranking import Item
from policies.request.search import TextId
from policies.run.context import RunContext
from policies.run.explanation import RuleMatch

AnyRule = TypeVar("AnyRule", bound="BaseRule")


class BaseRule(Scheduled):
    name: str | None = None
    """Shown in warnings and explanations. Default: its action and its place in the list."""
    action: Literal["hide", "keep", "boost", "bury", "limit", "pin"]
    where: Where | None = None
    """The items that it applies to."""
    on_unknown: Literal["match", "no_match"] = "no_match"
    """What a condition on something missing does."""

    @property
    def label(self) -> str:
        return f'rule "{self.name}"'

    def applies(self, context: RunContext) -> bool:
        if not self.is_current(context.options.now):
            return False
        return self.when is None or self.holds(
            self.when.of_request(context.search, context.pipeline, context.state, self.label)
        )

    def holds(self, verdict: Verdict) -> bool:
        return self.on_unknown == "match" if verdict is None else verdict

    async def matching(self, items: Sequence[Item], context: RunContext) -> list[Item]:
        if self.where is None:
            return list(items)
        verdicts = await self.where.of_items(items, context, self.label)
        if self.on_unknown == "match":
            verdicts = list(map(self.holds, verdicts))
        return list(compress(items, verdicts))

    def touch(self, items: Sequence[Item], context: RunContext) -> None:
        if context.state.explanation:
            context.state.explanation.touched(items, RuleMatch(str(self.name), self.action))


async def applicable(rules: Iterable[AnyRule], context: RunContext) -> list[AnyRule]:
    """The rules in force for this request. Other requests run between their conditions."""
    found = []
    for rule in rules:
        if rule.applies(context):
            found.append(rule)
        await context.maybe_yield()
    return found


class Filter(BaseRule):
    """`hide` removes the items that match, and `keep` removes the rest."""

    action: Literal["hide", "keep"]
    where: Where


class Boost(BaseRule):
    """Moves the items that match, but never past one with over ten times their relevance."""

    action: Literal["boost"]
    where: Where
    by: Annotated[float, Field(gt=0, le=1e6)]
    """Divides the position: with 2 the 20th becomes about the 10th. Below 1 it demotes."""


class Bury(BaseRule):
    """Moves the items that match to the end, in their order."""

    action: Literal["bury"]
    where: Where


class Limit(BaseRule):
    """Keeps one brand, seller or the like from crowding the top."""

    action: Literal["limit"]
    field: str
    at_most: PositiveInt
    """How many items may share a value of the field."""
    within: PositiveInt = 10
    """How many positions from the top this holds for."""

    @model_validator(mode="after")
    def _can_bite(self) -> Self:
        if self.at_most >= self.within:
            raise_mistakes([(("at_most",), f"limits nothing; make it less than {self.within}")])
        return self


class Pin(BaseRule):
    """Moves an item that was sent to a position."""

    action: Literal["pin"]
    id: TextId
    position: PositiveInt
    """Counts from 1 over the whole list."""


Rule = Annotated[Filter | Boost | Bury | Limit | Pin, Field(discriminator="action")]
