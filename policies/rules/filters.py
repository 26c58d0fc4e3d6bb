"""The `hide` and `keep` rules: remove items, before the stages or after them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from policies.conditions.predicates import Where
from policies.items.ranking import Item, Ranking, without
from policies.rules.base import ActiveRule, BaseRule, CuratedRule
from policies.run.context import RunContext


class Filter(BaseRule):
    """`hide` removes the items that match, and `keep` removes the rest."""

    action: Literal["hide", "keep"]
    where: Where


class HiddenBy(NamedTuple):
    item: Item
    rule: Filter | CuratedRule


async def apply_filters(
    ranking: Ranking, rules: Iterable[ActiveRule], context: RunContext
) -> tuple[Ranking, list[HiddenBy]]:
    """The items that pass every filter, and each of the others with the first that it failed.

    Rules of other actions are passed over, and curations come after the rules.
    """
    hidden: list[HiddenBy] = []
    curated: dict[Item, CuratedRule] = {}
    for rule in rules:
        if not isinstance(rule, Filter):
            if isinstance(rule, CuratedRule) and rule.action == "hide":
                for item in rule.items:
                    curated.setdefault(item, rule)
            continue
        verdicts = await rule.where.evaluate_items(ranking, context, rule.label)
        keeps = rule.action == "keep"
        passes = {verdict: rule.holds(verdict) == keeps for verdict in (True, False, None)}
        failed = [
            item
            for item, verdict in zip(ranking, verdicts, strict=True)
            if not passes[verdict]
            # A provider's bad minute must not empty the page.
            and not (verdict is None and rule.where.reads_scores and item.relevance is None)
        ]
        if failed:
            rule.record_match(failed, context)
            hidden += [HiddenBy(item, rule) for item in failed]
            ranking = without(ranking, failed)
    if failed := [item for item in ranking if item in curated] if curated else []:
        for item in failed:
            curated[item].record_match([item], context)
            hidden.append(HiddenBy(item, curated[item]))
        ranking = without(ranking, failed)
    return ranking, hidden
