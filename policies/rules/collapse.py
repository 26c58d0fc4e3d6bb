"""The `collapse` rule: show one item of each group, such as a product's colours."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from policies.items.fields import as_labels, field_values, present_fields
from policies.items.ranking import Item, Ranking
from policies.rules.base import BaseRule
from policies.rules.pin import Pinned
from policies.run.context import RunContext


class Collapse(BaseRule):
    """Keeps the best of the items that share a field's value. The others become its `variants`."""

    action: Literal["collapse"]
    field: Annotated[str, Field(min_length=1)]

    def fields_read(self) -> Iterable[str]:
        return [self.field, *super().fields_read()]

    async def groups(self, ranking: Ranking, context: RunContext) -> dict[Item, str]:
        """The name of each item's group, in the ranking's order. One without the field has none."""
        if ranking and not present_fields(context.candidates, [self.field]):
            context.state.warn_of_missing(self.label, self.field)
        items = await self.matching(ranking, context)
        groups = {}
        for item, value in zip(items, field_values(items, self.field), strict=True):
            if type(value) is str:
                label = value.strip().casefold()
            else:
                whole = int(value) if type(value) is float and value.is_integer() else value
                label = "\0".join(sorted(as_labels(whole)))
                await context.maybe_yield()
            if label:
                groups[item] = f"{self.field}\0{label}"
        return groups


async def collapse(
    rules: Sequence[Collapse],
    ranking: Ranking,
    pinned: Mapping[Item, Pinned],
    context: RunContext,
    served: Mapping[str, Item | None] | None = None,
) -> Ranking:
    """Keep of each group the item that is pinned highest, or else the first.

    `served` has the groups that earlier pages showed, each with its item if that is still there.
    """
    state = context.state
    order = {item: place for place, item in enumerate(ranking)}
    preferred = sorted(pinned, key=lambda item: pinned[item].rank)
    for rule in rules:
        groups = await rule.groups(ranking, context)
        heads = dict(served or {})
        for item in [*filter(groups.__contains__, preferred), *groups]:
            heads.setdefault(groups[item], item)
        removed = set()
        for item, group in groups.items():
            if (head := heads[group]) is item:
                state.groups.setdefault(item, []).append(group)
                continue
            removed.add(item)
            if head:
                state.variants.setdefault(head, []).extend([item, *state.variants.pop(item, ())])
            if item in pinned:
                message = f"{pinned[item].rule.label} pins a second item of a collapsed group"
                state.warn("pin_collapsed", f'{message}, "{item.id}"; only the first is shown')
        rule.record_match([item for item in groups if item in state.variants], context)
        ranking = [item for item in ranking if item not in removed]
    for variants in state.variants.values():
        variants.sort(key=order.__getitem__)
    return ranking
