"""What the rules say of ids alone, for items that the search engine has not returned."""

from collections.abc import Collection, Sequence

import msgspec

from policies.items.ranking import Item
from policies.rules.base import ActiveRule, CuratedRule
from policies.rules.filters import Filter, apply_filters
from policies.rules.pin import missing_pins, warn_of_missing_pins
from policies.run.context import RunContext
from policies.run.state import RunState


def stand_ins(ids: Collection[str], context: RunContext) -> RunContext:
    """A context whose candidates have these ids and no fields, and whose warnings go nowhere."""
    items = [Item(one, index, {}) for index, one in enumerate(ids)]
    return msgspec.structs.replace(context, candidates=items, state=RunState())


def id_filters(rules: Sequence[ActiveRule]) -> list[Filter]:
    return [rule for rule in rules if isinstance(rule, Filter) and rule.where.reads_only_id]


async def hidden_among(
    ids: Collection[str], rules: Sequence[ActiveRule], context: RunContext
) -> set[str]:
    """Those of the ids that would be hidden whatever their items' fields."""
    curated = (rule for rule in rules if isinstance(rule, CuratedRule))
    hidden = {rule.curation.id for rule in curated if rule.action == "hide"}
    if filters := id_filters(rules):
        context = stand_ins(ids, context)
        _, failed = await apply_filters(list(context.candidates), filters, context)
        hidden.update(str(item.id) for item, _ in failed)
    return hidden.intersection(ids)


async def report_missing_pins(rules: Sequence[ActiveRule], context: RunContext) -> None:
    """Warn of the pinned ids that were not sent, unless they would have been hidden."""
    if missing := missing_pins(rules, context.candidates):
        hidden = await hidden_among(missing, rules, context)
        warn_of_missing_pins({one: missing[one] for one in missing if one not in hidden}, context)
