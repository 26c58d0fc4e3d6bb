"""Finds the curations that are valid and yet do not do what they say."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from policies.curations.curation import Curation
from policies.curations.index import category_key, covers_locale, locale_key
from policies.curations.queries import query_key

MAX_COMPARED = 50
"""How many earlier rows of the same query, and the same item or position, each is compared with."""
_LIST = re.compile(r"[;|\n]|,(?!\d)")

Kind = Literal["conflict", "duplicate", "expired", "several"]


class Flag(NamedTuple):
    place: int
    """In the list, from 0."""
    kind: Kind
    message: str
    other: int | None = None
    """The place of the earlier row that it repeats or conflicts with."""


def review(
    curations: Sequence[Curation],
    now: datetime,
    zone: tzinfo = UTC,
    name: Callable[[int], str] = lambda place: f"row {place + 1}",
) -> list[Flag]:
    """Flag those that have expired, seem to list queries, or repeat or contradict an earlier row.

    Rows conflict only if their queries are the same, and some request could meet both.
    `name` says what messages call the row at a place.
    """
    flags = []
    key_of = cache(query_key)
    earlier: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, row in enumerate(curations):
        if row.until and row.period(zone)[1] <= now:
            flags.append(Flag(place, "expired", f"it has expired, on {row.until}"))
            continue
        if _LIST.search(row.query):
            flags.append(Flag(place, "several", "it is read as one query; give each its own row"))
        target = key_of(row.query) or ("category", category_key(row.category or ""))
        groups = [earlier[target, one] for one in (row.id, row.position) if one]
        rivals = (other for group in groups for other in group[-MAX_COMPARED:])
        for other, kind, message in islice(_clashes(row, rivals, curations, zone), 1):
            flags.append(Flag(place, kind, f"{kind}: {name(other)} {message}", other))
        for group in groups:
            group.append(place)
    return flags


def _clashes(
    row: Curation, rivals: Iterable[int], curations: Sequence[Curation], zone: tzinfo
) -> Iterator[tuple[int, Kind, str]]:
    for place in rivals:
        other = curations[place]
        if not _overlap(row, other, zone):
            continue
        if row.id != other.id:
            yield place, "conflict", f'pins "{other.id}" at position {row.position} too, and wins'
        elif row.action != other.action:
            yield place, "conflict", f'says to {other.action} "{row.id}", and this to {row.action}'
        elif (row.position, row.by) != (other.position, other.by):
            how = "at another position, and wins" if row.action == "pin" else "too; both apply"
            yield place, "conflict", f'says to {row.action} "{row.id}" {how}'
        elif _scope(row) == _scope(other):
            yield place, "duplicate", "says the same"


def _scope(row: Curation) -> tuple[object, ...]:
    return row.match, locale_key(row.locale), category_key(row.category or ""), row.from_, row.until


def _overlap(one: Curation, other: Curation, zone: tzinfo) -> bool:
    starts, ends = zip(one.period(zone), other.period(zone), strict=True)
    categories = {category_key(row.category) for row in (one, other) if row.category}
    locales = sorted([locale_key(one.locale), locale_key(other.locale)], key=len)
    return bool(max(starts) < min(ends)) and len(categories) < 2 and covers_locale(*locales)
