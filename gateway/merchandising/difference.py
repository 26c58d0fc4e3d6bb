"""The difference between two versions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from gateway.merchandising.content import Content


class Counts(Struct):
    added: int
    removed: int
    changed: int


class Change(Struct):
    before: Any
    after: Any


class Difference(Struct):
    counts: Counts
    added: list[Any]
    removed: list[Any]
    changed: list[Change]
    reordered: bool
    """Whether the rows that both have are in another order. Of two pins, the first wins."""


class _Identity(NamedTuple):
    value: Callable[[Any], Hashable]
    """Equal for rows that say the same."""
    subject: Callable[[Any], Hashable]
    """Equal for a row and its changed form."""


_CURATION = _Identity(lambda row: row, attrgetter("query", "id", "match", "locale", "category"))
_RULE = _Identity(
    lambda rule: msgspec.json.encode(rule, order="sorted"),
    lambda rule: rule.get("name") or object(),
)


def compare(before: Content, after: Content, limit: int) -> tuple[Difference, Difference]:
    """For the curations, and for the rules. Lists are cut to `limit` rows; counts are not."""
    return (
        _compare(before.curations, after.curations, _CURATION, limit),
        _compare(before.rules, after.rules, _RULE, limit),
    )


def _compare(
    before: Sequence[Any], after: Sequence[Any], identity: _Identity, limit: int
) -> Difference:
    old, new = ([identity.value(row) for row in rows] for rows in (before, after))
    were_kept, are_kept = list(_also_in(old, new)), list(_also_in(new, old))
    gone: defaultdict[Hashable, list[Any]] = defaultdict(list)
    for row, kept in zip(before, were_kept, strict=True):
        if not kept:
            gone[identity.subject(row)].append(row)
    added, changed = [], []
    for row, kept in zip(after, are_kept, strict=True):
        if not kept and (earlier := gone.get(identity.subject(row))):
            changed.append(Change(earlier.pop(0), row))
        elif not kept:
            added.append(row)
    removed = [row for rows in gone.values() for row in rows]
    orders = zip(compress(old, were_kept), compress(new, are_kept), strict=True)
    return Difference(
        Counts(len(added), len(removed), len(changed)),
        added[:limit],
        removed[:limit],
        changed[:limit],
        reordered=any(one != other for one, other in orders),
    )


def _also_in(rows: list[Hashable], others: list[Hashable]) -> Iterator[bool]:
    """For each row, whether the others have it too. Each of those answers for one row."""
    left = Counter(one for one in others)  # A generator, so that other threads get turns.
    for row in rows:
        if is_there := left.get(row, 0) > 0:
            left[row] -= 1
        yield is_there
