"""The `bury` rule: move items to the end."""

from collections.abc import Sequence
from typing import Literal

from policies.conditions.predicates import Where
from policies.items.ranking import Item, Ranking
from policies.rules.base import BaseRule, CuratedRule
from policies.run.context import RunContext


class Bury(BaseRule):
    """Moves the items that match to the end, in their order."""

    action: Literal["bury"]
    where: Where


async def bury(
    rules: Sequence[Bury | CuratedRule], ranking: Ranking, context: RunContext
) -> Ranking:
    buried: set[Item] = set()
    for rule in rules:
        matched = await rule.matching(ranking, context)
        rule.record_match(matched, context)
        buried.update(matched)
    return sorted(ranking, key=buried.__contains__)
