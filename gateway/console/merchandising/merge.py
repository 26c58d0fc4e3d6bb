"""Carries a draft over to a version that another editor has published since it was begun."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct
from pydantic import Field

from gateway.console.merchandising.drafts import WithDraft
from gateway.http.routes.merchandising import Number
from gateway.merchandising.content import Content
from policies.curations.curation import Curation
from policies.curations.index import category_key, locale_key
from policies.curations.queries import query_key
from policies.curations.validation import parse_curations

Row = TypeVar("Row")


class MergeRequest(WithDraft):
    base_version: Number
    onto: Number | None = None
    """Default: the latest version."""
    keep_mine: list[int] = Field(default_factory=list)
    """Places in `clashes`, from a call with the same draft and `onto`. Elsewhere theirs stands."""


class Clash(Struct):
    """Both changed one product for one search, or one rule, in different ways."""

    kind: Literal["curations", "rules"]
    mine: list[Any]
    theirs: list[Any]


class Merged(Struct):
    draft: dict[str, Any]
    """As `WithDraft` reads it."""
    clashes: list[Clash]


class _Sides(Generic[Row]):
    """The base version, the draft and the later version, each grouped by what rows are about."""

    def __init__(self, subject: Callable[[Row], Hashable], *sides: Sequence[Row]) -> None:
        base, self.mine, self.theirs = (_grouped(rows, subject) for rows in sides)
        self.changed_by_me = _differing(base, self.mine)
        self.changed_by_them = set(_differing(base, self.theirs))
        unequal = self.changed_by_them.intersection(_differing(self.mine, self.theirs))
        self.clashing = [one for one in self.changed_by_me if one in unequal]


def merge(base: Content, mine: Content, theirs: Content, onto: int, sent: MergeRequest) -> Merged:
    key_of = cache(query_key)

    def subject(row: Curation) -> Hashable:
        category = category_key(row.category or "")
        return key_of(row.query), row.match, category, locale_key(row.locale), row.id

    curations = _Sides(subject, base.curations, mine.curations, theirs.curations)
    rules = _Sides(_rule_subject, base.rules, mine.rules, theirs.rules)
    clashes = [
        *(
            Clash("curations", curations.mine[at], curations.theirs[at])
            for at in curations.clashing
        ),
        *(Clash("rules", rules.mine[at], rules.theirs[at]) for at in rules.clashing),
    ]
    chosen = set(sent.keep_mine)
    won = {one for at, one in enumerate(curations.clashing + rules.clashing) if at in chosen}

    def is_uncontested(row: object) -> bool:
        return subject(parse_curations([row])[0][0]) not in curations.changed_by_them

    draft: dict[str, Any] = {
        "base_version": onto,
        "removed": list(filter(is_uncontested, sent.removed)),
        "changed": [pair for pair in sent.changed if all(map(is_uncontested, pair))],
        "first": list(filter(is_uncontested, sent.first)),
        "added": list(filter(is_uncontested, sent.added)),
        "rules": None if sent.rules is None else _merged_rules(rules, theirs.rules, won),
    }
    for before, after in sent.changed:  # One that was given another query or product has two parts.
        if is_uncontested(before) != is_uncontested(after):
            name, row = ("removed", before) if is_uncontested(before) else ("added", after)
            draft[name].append(row)
    for one in filter(won.__contains__, curations.clashing):
        draft["removed"] += curations.theirs[one]
        draft["first"] += curations.mine[one]
    return Merged(draft, clashes)


def _merged_rules(
    sides: _Sides[dict[str, Any]], theirs: Sequence[dict[str, Any]], won: set[Hashable]
) -> list[dict[str, Any]]:
    """In their order, with my new rules last."""
    mine = {
        one: sides.mine[one]
        for one in sides.changed_by_me
        if one in won or one not in sides.changed_by_them
    }
    replaced, merged = set(mine), []
    for rule in theirs:
        about = _rule_subject(rule)
        merged += mine.pop(about, []) if about in replaced else [rule]
    return merged + [rule for rules in mine.values() for rule in rules]


def _rule_subject(rule: dict[str, Any]) -> Hashable:
    return rule.get("name") or _written(rule)


def _written(row: object) -> bytes:
    return msgspec.json.encode(row, order="sorted")


def _grouped(
    rows: Iterable[Row], subject: Callable[[Row], Hashable]
) -> defaultdict[Hashable, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[subject(row)].append(row)
    return groups


def _differing(one: dict[Hashable, list[Row]], other: dict[Hashable, list[Row]]) -> list[Hashable]:
    def differ(these: list[Row], those: list[Row]) -> bool:
        return these != those and Counter(map(_written, these)) != Counter(map(_written, those))

    return [key for key in one | other if differ(one.get(key, []), other.get(key, []))]
