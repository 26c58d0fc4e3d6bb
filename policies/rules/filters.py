"""`hide` and `keep`."""

from collections.abc import Iterable
from typing import NamedTuple

from policies.context import Context
from policies.ranking import Item, Ranking
from policies.rules.schema import Filter


class Hidden(NamedTuple):
    item: Item
    rule: Filter


async def filtered(
    ranking: Ranking, filters: Iterable[Filter], context: Context
) -> tuple[Ranking, list[Hidden]]:
    """The items that pass every filter, and each of the others with the first that it failed."""
    hidden: list[Hidden] = []
    for rule in filters:
        verdicts = await rule.where.of_items(ranking, context, rule.label)
        passed, failed = [], []
        for item, verdict in zip(ranking, verdicts, strict=True):
            # A provider's bad minute must not empty the page.
            spared = verdict is None and rule.where.reads_scores and item.relevance is None
            if spared or rule.holds(verdict) == (rule.action == "keep"):
                passed.append(item)
            else:
                failed.append(item)
        rule.touch(failed, context)
        hidden += [Hidden(item, rule) for item in failed]
        ranking = passed
    return ranking, hidden
