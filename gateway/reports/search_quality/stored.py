"""Reads the sums of queries and breakdowns. What is read does not grow with the log."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from sqlalchemy import ColumnElement, Connection, case, func, select

from gateway.reports.breakdowns import BUILT_IN, OTHER
from gateway.reports.search_quality.report import Dimension
from gateway.reports.search_quality.sums import (
    EVERY_SEARCH,
    FIGURES,
    RECORD,
    WHOLE,
    Matrix,
    breakdown_key,
    figures_in,
    query_key,
)
from gateway.storage.sql import among, read_all, read_each
from gateway.storage.tables import breakdown_values, quality_queries

T = TypeVar("T")

MAX_GROUPS = 20
MAX_PER_DAY = 500
MAX_COMMONEST = 1000
MAX_UNCLICKED = 500


@dataclass(frozen=True)
class Groups:
    """The commonest values of one dimension. Other values get the number after the last."""

    values: list[str]
    keys: Matrix
    """The `breakdown_key` of every value, in ascending order."""
    numbers: Matrix
    """For each of `keys`, its place in `values`."""

    @property
    def labels(self) -> list[str | None]:
        """What the columns of `StoredSums.read` stand for, after the first."""
        return [*self.values, None]


@dataclass(frozen=True)
class StoredSums:
    connection: Connection
    tenant: str
    now: float

    def each_day(self, days: Sequence[int], read: Callable[["StoredSums", int], T]) -> Iterator[T]:
        def on(day: int, connection: Connection) -> T:
            return read(replace(self, connection=connection), day)

        return read_each(self.connection, [partial(on, day) for day in days])

    def unexpired(self, days: Collection[int]) -> list[int]:
        """Those of the days whose queries are still stored, in order."""
        totals = self._rows(days, [query_key(self.tenant, EVERY_SEARCH)])
        stored = select(quality_queries.c.day).where(*totals)
        return sorted(day for (day,) in read_all(self.connection, stored, tuple[int]))

    def dimensions(self, first_day: int) -> list[Dimension]:
        """Those that the most searches have come first, after the built-in ones."""
        c = breakdown_values.c
        capped = func.max(case((c.value == OTHER, 1), else_=0))
        each = select(c.dimension, func.count(c.value.distinct()), capped, func.sum(c.searches))
        rows = self.connection.execute(each.where(*self._values(first_day)).group_by(c.dimension))
        return [
            Dimension(name=name, values=values - capped, capped=capped)
            for name, values, capped, _ in sorted(
                rows, key=lambda row: (row[0] not in BUILT_IN, -row[3], row[0])
            )
        ]

    def groups(self, dimension: str, first_day: int, first: str | None = None) -> Groups:
        """The value `first` comes first, however rare it is."""
        c = breakdown_values.c
        each = select(c.value, func.sum(c.searches)).group_by(c.value)
        each = each.where(*self._values(first_day), c.dimension == dimension)
        rows = read_all(self.connection, each, tuple[str, int])
        values = [value for value, _ in sorted(rows, key=lambda row: (-row[1], row[0]))]
        if first is not None:
            values = [first, *(value for value in values if value != first)]
        keys = np.array([breakdown_key((dimension, value)) for value in values], np.int64)
        order = np.argsort(keys)
        return Groups(values[:MAX_GROUPS], keys[order], order.clip(max=MAX_GROUPS))

    def candidates(self, days: Sequence[int]) -> tuple[list[int], list[int]]:
        """The keys of the commonest queries, and of the commonest others that went unclicked."""
        searches: Counter[int] = Counter()
        unclicked: Counter[int] = Counter()
        for found in self.each_day(days, partial(StoredSums._commonest, has_clicks=True)):
            searches.update(found)
        for found in self.each_day(days, partial(StoredSums._commonest, has_clicks=False)):
            searches.update(found)
            unclicked.update(found)
        commonest = _most_common(searches, MAX_COMMONEST)
        for key in commonest:
            unclicked.pop(key, None)
        return commonest, _most_common(unclicked, MAX_UNCLICKED)

    def read(self, day: int, keys: Sequence[int], groups: Groups | None) -> Matrix:
        """One day's `FIGURES` for each key: of all its searches, then by `groups.labels`."""
        c = quality_queries.c
        sums = c.sums if groups else func.substr(c.sums, 1, RECORD.itemsize)  # `WHOLE` is first.
        wanted = select(c.key, self._as_hex(sums)).where(*self._rows([day], keys))
        rows = read_all(self.connection, wanted, tuple[int, str])
        records = np.frombuffer(bytes.fromhex("".join(text for _, text in rows)), RECORD)
        places = {key: place for place, key in enumerate(keys)}
        is_whole = records["breakdown"] == WHOLE
        sizes = np.array([len(text) // (2 * RECORD.itemsize) for _, text in rows], np.int64)
        owners = np.repeat(np.array([places[key] for key, _ in rows], np.int64), sizes)

        found = no_sums(len(keys), groups)
        found[owners[is_whole], 0] = figures_in(records[is_whole])
        if not groups:
            return found
        chosen = np.isin(records["breakdown"], groups.keys)
        numbers = groups.numbers[np.searchsorted(groups.keys, records["breakdown"][chosen])]
        np.add.at(found, (owners[chosen], numbers + 1), figures_in(records[chosen]))
        # The last column has held the rarer values. What no value accounts for had none.
        found[:, -1] = found[:, 0] - found[:, 1:].sum(axis=1)
        return found

    def texts(self, days: Collection[int], keys: Collection[int]) -> dict[int, str]:
        c = quality_queries.c
        texts = select(c.key, c.query).where(*self._rows(days, keys)).distinct()
        return dict(read_all(self.connection, texts, tuple[int, str]))

    def latest(self, days: Collection[int], key: int) -> list[int]:
        """The `seq` of a query's latest searches on each day, the very latest first."""
        c = quality_queries.c
        stored = select(c.latest).where(*self._rows(days, [key])).order_by(c.day)
        seqs: list[int] = np.frombuffer(b"".join(self.connection.scalars(stored)), "<i8").tolist()
        return seqs[::-1]

    def _commonest(self, day: int, has_clicks: bool) -> dict[int, int]:
        """Queries that tie for the last place are all left out, so that chance picks none."""
        c = quality_queries.c
        top = select(c.key, c.searches).order_by(c.searches.desc()).limit(MAX_PER_DAY + 1)
        top = top.where(c.tenant == self.tenant, c.day == day, c.has_clicks == has_clicks)
        rows = read_all(self.connection, top.where(c.expires + 0 > self.now), tuple[int, int])
        floor = min(searches for _, searches in rows) if len(rows) > MAX_PER_DAY else 0
        return {key: searches for key, searches in rows if searches > floor}

    def _rows(self, days: Collection[int], keys: Collection[int]) -> list[ColumnElement[bool]]:
        # `+ ""` and `+ 0` keep the planner off those columns' indexes.
        c = quality_queries.c
        chosen = c.day.in_(days), among(self.connection, c.key, sorted(keys))
        return [*chosen, c.tenant + "" == self.tenant, c.expires + 0 > self.now]

    def _values(self, first_day: int) -> list[ColumnElement[bool]]:
        c = breakdown_values.c
        return [c.tenant == self.tenant, c.day >= first_day, c.expires + 0 > self.now]

    def _as_hex(self, binary: ColumnElement[bytes]) -> ColumnElement[str]:
        is_postgresql = self.connection.dialect.name == "postgresql"
        return func.encode(binary, "hex") if is_postgresql else func.hex(binary)


def no_sums(queries: int, groups: Groups | None) -> Matrix:
    """Zeros, in the shape that `StoredSums.read` gives."""
    return np.zeros((queries, 1 + len(groups.labels if groups else ()), len(FIGURES)), np.int64)


def _most_common(counts: Counter[int], most: int) -> list[int]:
    return sorted(counts, key=lambda key: (-counts[key], key))[:most]
