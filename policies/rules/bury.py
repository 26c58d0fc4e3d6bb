"""The `bury` rule: move items to the end."""

from collections.abc import Sequence
from typing import Literal

from policies.conditions.predicates import Where
from policies.items.ranking import Ranking
from policies.rules.base import BaseRule, CuratedRule, matches
from policies.run.context import RunContext


class Bury(BaseRule):
    """Moves the items that match to the end, in their order."""

    action: Literal["bury"]
    where: Where


async def bury(
    rules: Sequence[Bury | CuratedRule], ranking: Ranking, context: RunContext
) -> Ranking:
    buried = {item for _, items in await matches(rules, ranking, context) for item in items}
    return sorted(ranking, key=buried.__contains__) if buried else ranking
