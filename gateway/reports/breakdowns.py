"""What reports break searches down by: locale, pipeline, provider, policy version and attributes.

Callers choose attributes and locales freely, so their cardinality is capped for each tenant and
day. A value may identify a person: a row that holds one must expire at `day_expiry`, and must be
deleted when erasure brings its count to 0.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from gateway.storage.aggregates.batch import Batch
from gateway.storage.clock import DAY_S
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import among, storable
from gateway.storage.tables import breakdown_values
from policies.request.search import normalised_locale

BUILT_IN = ("locale", "pipeline", "provider", "policy_version")
OTHER = "(other)"
"""Stands for the values past a dimension's cap, and for those that are too long."""

# A day admits the first this many, and also as many of the commonest from the day before.
MAX_VALUES = 100
MAX_ATTRIBUTES = 20
MAX_LENGTH = 100

Breakdown = tuple[str, str]
"""A dimension and its value. A search that has no value for a dimension has no such pair."""

_locale = lru_cache(1024)(normalised_locale)


def breakdowns(batch: Batch) -> list[tuple[Breakdown, ...]]:
    """The breakdowns of each of `batch.changes`. A search keeps those that it first got.

    Any number of aggregates may call this. A search past its `day_expiry` has none.
    """
    if __name__ not in batch.shared:
        batch.shared[__name__] = _assign(batch)
    found: list[tuple[Breakdown, ...]] = batch.shared[__name__]
    return found


def dimension_named(by: str) -> str:
    """The dimension that a user means by `page`, `attributes.page` or `locale`."""
    name = storable(by).removeprefix("attributes.")
    return by if name in BUILT_IN else name


def day_of(search: LoggedRequest) -> int:
    """Days since 1970, in UTC."""
    return int(search.time // DAY_S)


def day_expiry(search: LoggedRequest) -> float:
    """When a search made at the start of the same day would leave the log, to the second."""
    return float(int(search.expires - search.time % DAY_S + 0.001))


def values_of(search: LoggedRequest) -> list[Breakdown]:
    """A search's breakdowns before any cap on their cardinality."""
    own = _locale(search.locale), search.pipeline, search.provider, search.policy_version
    found = [(name, value) for name, value in zip(BUILT_IN, own, strict=True) if value]
    if attributes := search.attributes:
        found += dict(islice(_flattened(attributes, ""), 5 * MAX_ATTRIBUTES)).items()
    return found


def _flattened(attributes: Mapping[str, Any], prefix: str) -> Iterator[Breakdown]:
    for key, value in attributes.items():
        name = prefix + key
        if value is None or not 0 < len(name) <= MAX_LENGTH:
            continue
        if type(value) is dict:
            yield from _flattened(value, f"{name}.")
            continue
        text = value if type(value) is str else msgspec.json.encode(value).decode()
        if "\0" in name or "\0" in text:
            name, text = storable(name), storable(text)
        yield (
            f"attributes.{name}" if name in BUILT_IN else name,
            text if len(text) <= MAX_LENGTH else OTHER,
        )


@dataclass(slots=True)
class _Value:
    first_seq: int
    """Earlier searches with this value were counted under `OTHER`, or not at all."""
    searches: int = 0
    expires: float = 0.0
    changed: bool = False


@dataclass
class _Day:
    """The values that one tenant's searches have been counted under on one day."""

    values: dict[Breakdown, _Value] = field(default_factory=dict)
    sizes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(BUILT_IN, 0)))

    @cached_property
    def commonest(self) -> set[Breakdown | str]:
        """The dimensions and values that keep their place on the next day."""
        searches: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (dimension, value), one in sorted(self.values.items()):
            if one.searches > 1:
                searches[dimension][value] = one.searches
        names = sorted(searches, key=lambda name: -searches[name].total())
        names = names[: len(BUILT_IN) + MAX_ATTRIBUTES]
        top = (
            (name, value) for name in names for value, _ in searches[name].most_common(MAX_VALUES)
        )
        return {*names, *top}


class _Days:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.loaded: dict[tuple[str, int], _Day] = {}

    def load(self, day: int, tenants: set[str]) -> None:
        c = breakdown_values.c
        self.loaded.update(((tenant, day), _Day()) for tenant in tenants)
        rows = select(c.tenant, c.dimension, c.value, c.first_seq, c.searches, c.expires)
        rows = rows.where(c.day == day, among(self._connection, c.tenant, tenants))
        for tenant, dimension, value, *figures in self._connection.execute(rows).all():
            self.loaded[tenant, day].values[dimension, value] = _Value(*figures)
            self.loaded[tenant, day].sizes[dimension] += 1

    def admit(self, search: LoggedRequest, pair: Breakdown) -> Breakdown | None:
        """Make room for a new search's value, or else for `OTHER`, if its dimension has a place."""
        day, dimension = self.loaded[search.tenant, day_of(search)], pair[0]
        is_full = len(day.sizes) >= len(BUILT_IN) + MAX_ATTRIBUTES
        if is_full and dimension not in day.sizes and dimension not in self._kept(search):
            return None
        if day.sizes[dimension] >= MAX_VALUES and pair not in self._kept(search):
            pair = dimension, OTHER
        if pair not in day.values:
            day.values[pair] = _Value(search.seq)
            day.sizes[dimension] += 1
        return pair

    def _kept(self, search: LoggedRequest) -> set[Breakdown | str]:
        yesterday = day_of(search) - 1
        if (search.tenant, yesterday) not in self.loaded:
            self.load(yesterday, {search.tenant})
        return self.loaded[search.tenant, yesterday].commonest


def _assign(batch: Batch) -> list[tuple[Breakdown, ...]]:
    searches = [change.search for change in batch.changes]
    tenants_by_day = defaultdict(set)
    for search in searches:
        tenants_by_day[day_of(search)].add(search.tenant)
    days, now = _Days(batch.connection), time.time()
    for number, tenants in tenants_by_day.items():
        days.load(number, tenants)

    assigned = []
    for search, (before, after) in zip(searches, batch.changes, strict=True):
        values, expires = days.loaded[search.tenant, day_of(search)].values, day_expiry(search)
        step, pairs = (after is not None) - (before is not None), []
        for sent in values_of(search) if expires > now else ():
            if before:
                pair = _counted_under(search, sent, values)
            else:
                pair = sent if sent in values else days.admit(search, sent)
            if pair:
                pairs.append(pair)
                if step:
                    value = values[pair]
                    value.searches += step
                    value.changed = True
                    if expires > value.expires:
                        value.expires = expires
        assigned.append(tuple(pairs))
    _save(batch, days)
    return assigned


def _counted_under(
    search: LoggedRequest, sent: Breakdown, values: Mapping[Breakdown, _Value]
) -> Breakdown | None:
    for pair in (sent, (sent[0], OTHER)):
        if pair in values and values[pair].first_seq <= search.seq:
            return pair
    return None


def _save(batch: Batch, days: _Days) -> None:
    rows: list[dict[str, Any]] = [
        {"tenant": tenant, "day": number, "dimension": dimension, "value": value}
        | {"first_seq": one.first_seq, "searches": one.searches, "expires": one.expires}
        for (tenant, number), day in days.loaded.items()
        for (dimension, value), one in day.values.items()
        if one.changed
    ]
    batch.upsert(breakdown_values, [row for row in rows if row["searches"] > 0])
    batch.delete(breakdown_values, [row for row in rows if row["searches"] <= 0])
