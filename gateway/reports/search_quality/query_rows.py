"""One batch's changes to the rows of `quality_queries`, summed with NumPy."""

import struct
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np
from sqlalchemy import Connection, select

from gateway.reports.search_quality.repeats import Outcome
from gateway.reports.search_quality.sums import (
    CLICKED,
    SEARCHES,
    Matrix,
    figures_of,
    pack,
    query_key,
    unpack,
)
from gateway.storage.aggregates.batch import Batch
from gateway.storage.sql import among
from gateway.storage.tables import quality_queries

MAX_LATEST = 50
"""A row lists this many of its latest searches, from which a query's results are read."""
_SEQ = struct.Struct("<q")


@dataclass(slots=True)
class _Row:
    tenant: str
    day: int
    query: str
    key: int
    expires: float
    part_of: int
    """The number of the row that also gets whatever this one does, or -1."""
    latest: bytes = b""
    sums: bytes = b""


class QueryRows:
    def __init__(self) -> None:
        self._numbers: dict[tuple[str, int, str], int] = {}
        self._rows: list[_Row] = []
        self._added: list[int] = []
        """For each outcome: its row, sign, nDCG, and whether it has results."""
        self._breakdowns: list[tuple[int, ...]] = []

    def row(self, tenant: str, day: int, query: str, expires: float, part_of: str = "") -> int:
        """The number that a row has in this batch."""
        number = self._numbers.get((tenant, day, query))
        if number is None or expires > self._rows[number].expires:
            total = self.row(tenant, day, part_of, expires) if part_of else -1
            if number is None:
                number = self._numbers[tenant, day, query] = len(self._rows)
                self._rows.append(_Row(tenant, day, query, query_key(tenant, query), 0, total))
            self._rows[number].expires = expires
        return number

    def add(self, row: int, sign: int, outcome: Outcome) -> None:
        self._added += row, sign, outcome.ndcg, outcome.has_results
        self._breakdowns.append(outcome.breakdowns)

    def list_search(self, row: int, seq: int) -> None:
        one = self._rows[row]
        one.latest = one.latest[-MAX_LATEST * _SEQ.size :] + _SEQ.pack(seq)

    def save(self, batch: Batch) -> None:
        if not self._rows:
            return
        self._read_stored(batch.connection)
        stored = unpack([row.sums for row in self._rows])
        rows, breakdowns, figures = map(np.concatenate, zip(stored, *self._records(), strict=True))
        packed, wholes = pack(rows, breakdowns, figures, len(self._rows))
        values = [
            {
                "day": row.day,
                "key": row.key,
                "tenant": row.tenant,
                "query": row.query if row.part_of >= 0 else None,
                "searches": searches if row.part_of >= 0 else 0,
                "has_clicks": clicked > 0,
                "sums": sums,
                "latest": row.latest[-MAX_LATEST * _SEQ.size :],
                "expires": row.expires,
            }
            for row, sums, (searches, clicked) in zip(
                self._rows, packed, wholes[:, [SEARCHES, CLICKED]].tolist(), strict=True
            )
        ]
        batch.upsert(quality_queries, [one for one in values if one["sums"]])
        batch.delete(quality_queries, [one for one in values if not one["sums"]])

    def _read_stored(self, connection: Connection) -> None:
        by_day: defaultdict[int, dict[int, _Row]] = defaultdict(dict)
        for row in self._rows:
            by_day[row.day][row.key] = row
        c = quality_queries.c
        for day, rows in by_day.items():
            stored = select(c.key, c.sums, c.latest, c.expires)
            stored = stored.where(c.day == day, among(connection, c.key, sorted(rows)))
            for key, sums, latest, expires in connection.execute(stored).all():
                row = rows[key]
                row.sums, row.latest = sums, latest + row.latest
                row.expires = max(row.expires, expires)

    def _records(self) -> list[tuple[Matrix, Matrix, Matrix]]:
        """The added outcomes as records, for their own rows and for the totals of those rows."""
        rows, signs, ndcg, has_results = np.array(self._added, np.int64).reshape(-1, 4).T
        figures = figures_of(ndcg, 1 - has_results) * signs[:, None]
        sizes = np.fromiter(map(len, self._breakdowns), np.int64, len(rows))
        breakdowns = np.fromiter(chain.from_iterable(self._breakdowns), np.int64)
        totals = np.array([row.part_of for row in self._rows])[rows]
        has_total = totals >= 0
        return [
            (np.repeat(rows, sizes), breakdowns, np.repeat(figures, sizes, axis=0)),
            (totals[has_total], np.zeros(has_total.sum(), np.int64), figures[has_total]),
        ]
