"""Every rule action, and the order in which they apply.

To add one, subclass `BaseRule` in a file of its own, and list the class in both places here.
bury.py is the shortest example. One that removes items belongs in `Filter`, which runs earlier.
"""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from policies.items.ranking import Ranking, reorder_keeping_scores
from policies.rules.base import BaseRule
from policies.rules.boost import Boost
from policies.rules.bury import Bury
from policies.rules.filters import Filter
from policies.rules.limit import Limit
from policies.rules.pin import Pin
from policies.run.context import RunContext

Rule = Annotated[Filter | Boost | Bury | Limit | Pin, Field(discriminator="action")]

APPLICATION_ORDER: tuple[type[BaseRule], ...] = (Boost, Bury, Limit, Pin)
"""The actions that move items. A later one overrides an earlier, and filters have run by then."""


async def apply_rules(ranking: Ranking, rules: Sequence[BaseRule], context: RunContext) -> Ranking:
    before = ranking
    for action in APPLICATION_ORDER:
        if of_action := [rule for rule in rules if isinstance(rule, action)]:
            ranking = await action.apply(of_action, ranking, context)
    return ranking if ranking is before else reorder_keeping_scores(before, ranking)
