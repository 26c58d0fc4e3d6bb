"""Rules and curations from one source, indexed by the queries that they are for."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from policies.conditions.coercion import normal_query
from policies.curations.index import CurationIndex
from policies.items.ranking import Item
from policies.rules.base import ActiveRule, BaseRule, CuratedRule
from policies.run.context import RunContext

ANCHOR_LENGTH = 2


class RuleSet:
    def __init__(self, rules: Sequence[BaseRule], sheets: Sequence[CurationIndex]) -> None:
        self.rules = rules
        self.sheets = [sheet for sheet in sheets if sheet.curations]
        self._for_any_query: list[int] = []
        self._by_query: dict[str, list[int]] = {}
        self._by_part: dict[str, list[int]] = {}
        self._lengths: dict[str, set[int]] = {}
        """By the first characters of the keys of `_by_part`, their lengths."""
        for place, rule in enumerate(rules):
            terms = rule.when.query_terms if rule.when else None
            if terms is None:
                self._for_any_query.append(place)
            for text, is_whole in terms or ():
                (self._by_query if is_whole else self._by_part).setdefault(text, []).append(place)
        for text in self._by_part:
            self._lengths.setdefault(text[:ANCHOR_LENGTH], set()).add(len(text))

    def rules_for(self, query: str) -> list[BaseRule]:
        """In order, the rules whose `when` could hold for this query."""
        places = self._for_any_query
        if self._by_query or self._by_part:
            normal = normal_query(query)
            found = {*places, *self._by_query.get(normal, ())}
            if self._by_part:
                # `matches` also tries the query as it was typed.
                texts = {normal, query[:1000].strip().lower()}
                for part in {part for text in texts for part in self._parts(text)}:
                    found.update(self._by_part[part])
            places = sorted(found)
        return [self.rules[place] for place in places]

    def _parts(self, text: str) -> Iterator[str]:
        yield from self._by_part.keys() & text  # Those of one character.
        for start in range(len(text)):
            for length in self._lengths.get(text[start : start + ANCHOR_LENGTH], ()):
                if (part := text[start : start + length]) in self._by_part:
                    yield part


async def active_rules(
    rule_sets: Iterable[RuleSet], zone: tzinfo, context: RunContext
) -> list[ActiveRule]:
    """The rules in force for a request: of each set its rules, and then its curations."""
    active: list[ActiveRule] = []
    for rule_set in rule_sets:
        for rule in rule_set.rules_for(context.search.query) if rule_set.rules else ():
            if rule.applies(context):
                active.append(rule)
            await context.maybe_yield()
        for sheet in rule_set.sheets:
            if places := sheet.find(context.search, context.options.now, zone):
                active += _as_rules(sheet, places, context.candidates)
                await context.maybe_yield()
    return active


def _as_rules(
    sheet: CurationIndex, places: list[int], candidates: Sequence[Item]
) -> list[CuratedRule]:
    rows = [sheet.curations[place] for place in places]
    sent: dict[str, list[Item]] = {row.id: [] for row in rows}
    # An item without an id of its own has its index for one, which no curation can mean.
    for item in [item for item in candidates if str(item.id) in sent and item.has_id]:
        sent[str(item.id)].append(item)
    return [
        CuratedRule(row, sheet.name(place), sent[row.id])
        for place, row in zip(places, rows, strict=True)
    ]
