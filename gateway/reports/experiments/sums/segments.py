"""Segments: the values of locales and attributes that a period is broken down by.

A period admits the first values that it sees, up to a cap. A value that may identify a person is
deleted with the last search that had it.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import delete, select
from xxhash import xxh32_intdigest

from gateway.experiments.exposure import ExposureDetail
from gateway.reports.breakdowns import BUILT_IN, OTHER, values_of
from gateway.reports.experiments.sums.periods import Period
from gateway.reports.experiments.sums.users import ALL_TIME
from gateway.storage.aggregates.batch import Batch
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import among
from gateway.storage.tables import experiment_segments, experiment_users

MAX_VALUES = 50
MAX_ATTRIBUTES = 10
NEVER = 1e12

# The others depend on the arm, so their segments would not hold comparable searches.
_LEFT_OUT = set(BUILT_IN) - {"locale"}
_LOCALE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,4}){0,2}", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class _Segment:
    period: int
    segment: int
    dimension: str
    value: str
    searches: float = 0
    expires: float = 0


class Segments:
    def __init__(self, batch: Batch, periods: Collection[int]) -> None:
        self._batch = batch
        chosen = among(batch.connection, experiment_segments.c.period, periods)
        rows = batch.connection.execute(select(experiment_segments).where(chosen)).all()
        self._known = {(row.period, row.dimension, row.value): _Segment(*row) for row in rows}
        self._changed: set[_Segment] = set()
        self._erased_from: defaultdict[int, set[int]] = defaultdict(set)

    def of(
        self, period: Period, search: LoggedRequest, detail: ExposureDetail, sign: int
    ) -> list[int]:
        """A search's segments. `sign` is 1 for a new search, -1 for an erased one, and else 0."""
        values = [pair for pair in values_of(search) if pair[0] not in _LEFT_OUT]
        if detail.routed:
            values.append(("pipeline", detail.routed))
        numbers = []
        for dimension, value in values:
            found = self._known.get((period.id, dimension, value))
            if not found and sign > 0:
                found = self._admit(period, dimension, value)
            if found := found or self._known.get((period.id, dimension, OTHER)):
                numbers.append(found.segment)
                if sign:
                    found.searches += sign
                    found.expires = max(found.expires, search.expires)
                    self._changed.add(found)
        if sign < 0 and not period.shadow:
            self._erased_from[period.id].update(numbers)
        return numbers

    def _admit(self, period: Period, dimension: str, value: str) -> _Segment | None:
        """A place is never freed, so a search is always found in the segments that it first got."""
        state = period.state
        if dimension in BUILT_IN:
            key = dimension
        else:
            key = str(xxh32_intdigest(dimension.encode(errors="replace")))  # The state is kept.
            attributes = state.dimensions.keys() - BUILT_IN
            if key not in attributes and len(attributes) >= MAX_ATTRIBUTES:
                return None
        if state.dimensions.get(key, 0) >= MAX_VALUES:
            value = OTHER
        if (period.id, dimension, value) not in self._known:
            state.dimensions[key] = state.dimensions.get(key, 0) + 1
            kept = dimension == "pipeline" or (
                dimension == "locale" and (value == OTHER or _LOCALE.fullmatch(value))
            )
            number, expires = sum(state.dimensions.values()), NEVER if kept else 0
            segment = _Segment(period.id, number, dimension, value, 0, expires)
            self._known[period.id, dimension, value] = segment
        return self._known[period.id, dimension, value]

    def write(self) -> None:
        """Call this after the users' sums are written."""
        rows = [asdict(one) for one in self._changed]
        self._batch.upsert(experiment_segments, [row for row in rows if row["searches"] > 0])
        self._batch.delete(experiment_segments, [row for row in rows if row["searches"] <= 0])
        # `searches` still counts an erased user's expired searches. The users' sums do not.
        columns, sums = experiment_segments.c, experiment_users.c
        for period, numbers in self._erased_from.items():
            held = select(sums.segment).where(
                sums.period == period, sums.step == ALL_TIME, sums.users > 0
            )
            chosen = columns.period == period, columns.segment.in_(numbers)
            unheld = delete(experiment_segments).where(*chosen, columns.segment.not_in(held))
            self._batch.execute(unheld)
