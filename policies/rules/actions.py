"""Every rule action, and the order in which they apply.

To add one, subclass `BaseRule` in a file of its own, list it in `Rule`, and call it in
`apply_rules`. bury.py is the shortest example. One that hides items belongs in `Filter`.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from policies.items.ranking import Ranking, reorder_keeping_scores
from policies.rules.base import ActiveRule
from policies.rules.boost import Boost, boost
from policies.rules.bury import Bury, bury
from policies.rules.collapse import Collapse, collapse
from policies.rules.filters import Filter
from policies.rules.limit import Limit, limit
from policies.rules.pin import Pin, pin, pins_by_id
from policies.run.context import RunContext

Rule = Annotated[Filter | Boost | Bury | Collapse | Limit | Pin, Field(discriminator="action")]


def by_action(rules: Sequence[ActiveRule]) -> defaultdict[str, list[Any]]:
    grouped = defaultdict(list)
    for rule in rules:
        grouped[rule.action].append(rule)
    return grouped


async def apply_rules(
    ranking: Ranking, rules: Sequence[ActiveRule], context: RunContext
) -> Ranking:
    """Apply the actions that move items. A later one overrides an earlier, and filters have run."""
    if not rules:
        return ranking
    before, of = ranking, by_action(rules)
    if of["boost"]:
        ranking = await boost(of["boost"], ranking, context)
    if of["bury"]:
        ranking = await bury(of["bury"], ranking, context)
    # These are found first, since a pinned item stands for its group.
    pinned = await pins_by_id(of["pin"], ranking, context) if of["pin"] else {}
    if of["collapse"]:
        ranking = await collapse(of["collapse"], ranking, pinned, context)
        before = list(filter(set(ranking).__contains__, before))
    if of["limit"]:
        ranking = await limit(of["limit"], ranking, context)
    if of["pin"]:
        ranking = await pin(of["pin"], ranking, pinned, context)
    return ranking if ranking is before else reorder_keeping_scores(before, ranking)
