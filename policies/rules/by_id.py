"""What the rules say of ids alone, for items that the search engine has not returned."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import msgspec

from policies.items.ranking import Item
from policies.rules.base import ActiveRule, CuratedRule
from policies.rules.filters import Filter, apply_filters
from policies.rules.pin import AnyPin, Pin
from policies.run.context import RunContext
from policies.run.state import RunState

MAX_WARNINGS = 10


def named_by_hides(rules: Sequence[ActiveRule]) -> Iterator[str]:
    """The ids that `hide` curations name, and those that filters compare `item.id` with."""
    for rule in rules:
        if isinstance(rule, Filter):
            yield from rule.where.ids
        elif isinstance(rule, CuratedRule) and rule.action == "hide":
            yield rule.curation.id


async def hidden_among(
    ids: Collection[str], rules: Sequence[ActiveRule], context: RunContext
) -> set[str]:
    """Those of the ids that would be hidden whatever their items' fields."""
    curated = (rule for rule in rules if isinstance(rule, CuratedRule))
    hidden = {rule.curation.id for rule in curated if rule.action == "hide"}
    if filters := [rule for rule in rules if isinstance(rule, Filter) and rule.where.reads_only_id]:
        items = [Item(one, index, {}) for index, one in enumerate(ids)]
        apart = msgspec.structs.replace(context, candidates=items, state=RunState())
        _, failed = await apply_filters(items, filters, apart)
        hidden.update(str(item.id) for item, _ in failed)
    return hidden.intersection(ids)


async def report_missing_pins(rules: Sequence[ActiveRule], context: RunContext) -> None:
    """Warn of the pinned ids that were not sent, unless they would have been hidden."""
    if not (missing := _missing_pins(rules, context.candidates)):
        return
    for one in await hidden_among(missing, rules, context):
        del missing[one]
    context.state.missing_pins = list(missing)
    for one, rule in islice(missing.items(), MAX_WARNINGS):
        message = f'{rule.label} pins "{one}", which was not sent; POST /v1/prepare lists it'
        context.state.warn("pin_missing", message)
    if len(missing) > MAX_WARNINGS:
        context.state.warn("pin_missing", f"{len(missing) - MAX_WARNINGS} more pins were not sent")


def _missing_pins(rules: Sequence[ActiveRule], candidates: Sequence[Item]) -> dict[str, AnyPin]:
    missing: dict[str, AnyPin] = {}
    sent: Collection[str] = ()
    for rule in rules:
        if isinstance(rule, CuratedRule):
            if rule.action == "pin" and not rule.items:
                missing.setdefault(rule.curation.id, rule)
        elif isinstance(rule, Pin) and rule.pinned_ids:
            sent = sent or {str(item.id) for item in candidates}
            for one in rule.pinned_ids:
                if one not in sent:
                    missing.setdefault(one, rule)
    return missing
