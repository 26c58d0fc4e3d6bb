"""Reads a period's sums. No read grows with the number of searches or users."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from gateway.reports.experiments.sums.moments import KEY, Cap, Rows, Sums
from gateway.reports.experiments.sums.shadows import QueryState, read_query_state
from gateway.reports.experiments.sums.users import ALL_TIME, EVERYONE
from gateway.storage.tables import (
    RUN_SUMS,
    USER_SUMS,
    experiment_counts,
    experiment_queries,
    experiment_runs,
    experiment_segments,
    experiment_steps,
    experiment_users,
)

MAX_HISTORY_POINTS = 60


class PeriodReader:
    def __init__(self, connection: Connection, period: int) -> None:
        self._connection, self._period = connection, period

    def counts(self) -> defaultdict[int, Counter[str]]:
        """By segment and name."""
        counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        rows = select(experiment_counts).where(experiment_counts.c.period == self._period)
        for _, segment, name, total in self._connection.execute(rows).all():
            counts[segment][name] = total
        return counts

    def runs(self, arm: int) -> dict[str, Rows]:
        """By column, with an entry for each band of latency."""
        names, columns = ("cached", "band", *RUN_SUMS), experiment_runs.c
        chosen = columns.period == self._period, columns.arm == arm, columns.runs > 0
        rows = self._matrix(select(*columns[names]).where(*chosen))
        return dict(zip(names, rows.T, strict=True))

    def segments(self) -> dict[int, tuple[str, str]]:
        """By number, each one's dimension and value."""
        columns = experiment_segments.c
        rows = select(columns.segment, columns.dimension, columns.value)
        rows = rows.where(columns.period == self._period, columns.expires + 0 > time.time())
        return {number: (name, value) for number, name, value in self._connection.execute(rows)}

    def users(self, segment: int = EVERYONE) -> Sums:
        columns = experiment_users.c
        chosen = columns.step == ALL_TIME, columns.segment == segment
        rows = select(*columns[(*KEY, *USER_SUMS)]).where(columns.period == self._period, *chosen)
        return Sums.of(self._matrix(rows))

    def history(self, cap: Cap) -> Iterator[tuple[float, Sums]]:
        """The sums at times that are about evenly spread over the searches, oldest first."""
        columns, steps = experiment_users.c, experiment_steps.c
        # Only whether revenue is above the cap matters here.
        band: ColumnElement[int] = case((columns.band > cap.band, cap.band + 1), else_=cap.band)
        own = select(*columns[(*KEY[:-1], *USER_SUMS)], band.label("band"))
        each = own.where(columns.period == self._period, columns.step > ALL_TIME).subquery().c
        sums = (func.sum(each[name]) for name in USER_SUMS)
        rows = self._matrix(select(*each[KEY], *sums).group_by(*each[KEY]).order_by(each.step))
        ends = select(steps.step, steps.time).where(steps.period == self._period)
        times = {row.step: row.time for row in self._connection.execute(ends)}

        numbers = rows[:, KEY.index("step")]
        last_rows = np.flatnonzero(np.diff(numbers, append=np.inf))
        samples = rows[:, len(KEY) + USER_SUMS.index("samples")].cumsum()[last_rows]
        chosen = np.flatnonzero(np.diff(samples, prepend=0))
        if len(chosen) > MAX_HISTORY_POINTS:
            wanted = samples[-1] * np.arange(1, MAX_HISTORY_POINTS + 1) / MAX_HISTORY_POINTS
            chosen = np.unique(np.searchsorted(samples, wanted))
        for last in last_rows[chosen]:
            yield times[int(numbers[last])], Sums.of(rows[: last + 1])

    def traffic(self) -> list[tuple[float, int]]:
        """For each step of the history, its last request's time and its samples, oldest first."""
        columns, steps = experiment_users.c, experiment_steps.c
        rows = select(steps.time, func.sum(columns.samples)).where(
            steps.period == self._period, columns.period == self._period, columns.step == steps.step
        )
        rows = rows.group_by(steps.step, steps.time).order_by(steps.step)
        return [(end, int(samples)) for end, samples in self._connection.execute(rows)]

    def most_different(self, count: int) -> list[QueryState]:
        columns = experiment_queries.c
        order = columns.distance, columns.samples, columns.first_seq
        rows = select(columns.state).where(columns.period == self._period, columns.distance > 0)
        rows = rows.where(columns.expires + 0 > time.time())
        rows = rows.order_by(*(column.desc() for column in order)).limit(count)
        return list(map(read_query_state, self._connection.scalars(rows)))

    def _matrix(self, query: Select[*tuple[Any, ...]]) -> Rows:
        rows = [tuple(row) for row in self._connection.execute(query).all()]
        return np.array(rows, float).reshape(-1, len(query.selected_columns))
