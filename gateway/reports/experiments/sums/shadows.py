"""Adds the requests of shadows to their periods' sums, and keeps how far each query differs."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import delete, select

from gateway.experiments.exposure import TOP_DEPTH, ExposureDetail, ShadowResult
from gateway.reports.experiments.comparison import average_overlap, histogram_step
from gateway.reports.experiments.sums.counts import Counts
from gateway.reports.experiments.sums.periods import LOST_AFTER_S, Period, Periods
from gateway.reports.experiments.sums.users import EVERYONE
from gateway.storage.aggregates.batch import Batch, state_key
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import among
from gateway.storage.tables import experiment_queries
from policies.request.search import normalised

WHOLE = 2520**2
"""Any overlap of ten items is a whole number of these parts, so distances add up exactly."""

_read_result = msgspec.json.Decoder(ShadowResult).decode


class QueryState(msgspec.Struct, array_like=True, gc=False):
    first_seq: int
    """Earlier searches were counted in a row that has expired."""
    first_expiry: float
    samples: int = 0
    distances: int = 0
    # The latest of its most different pairs of pages. The row expires with that search.
    distance: int = -1
    seq: int = 0
    expires: float = 0
    text: str = ""
    control: list[str] = []
    variant: list[str] = []


read_query_state = msgspec.json.Decoder(QueryState).decode


class _Pair(NamedTuple):
    period: int
    search: LoggedRequest
    control: list[str]
    variant: list[str]
    distance: int
    sign: int


class ShadowSums:
    def __init__(self, periods: Periods, counts: Counts) -> None:
        self._periods, self._counts = periods, counts
        self._pairs: list[_Pair] = []
        self._overdue = time.time() - LOST_AFTER_S

    def add(
        self,
        period: Period,
        search: LoggedRequest,
        detail: ExposureDetail,
        segments: Sequence[int],
        sign: int,
    ) -> None:
        counts = self._counts
        if search.shadow is not None:
            result = _read_result(search.shadow)
        elif detail.left_out == "not_shown" or not (detail.left_out or detail.control):
            return  # Nobody saw it, or it was cut from an earlier order: it had no shadow.
        elif detail.left_out:
            result = ShadowResult(detail.left_out)
        else:
            counts.add(period.id, "no_result", sign)
            waiting, second = period.state.waiting, int(search.time)
            if second > self._overdue:
                waiting[second] = waiting.get(second, 0) + sign
            return
        both = ExposureDetail(result.dropped, detail.control, result.cost)
        counts.add_exposure(period.id, both, sign)
        if result.dropped:
            return
        self._periods.note_sample(period, None, search.time)
        served = search.ids[:TOP_DEPTH]
        overlap = average_overlap(served, result.top)
        distance = round((1 - overlap) * WHOLE)
        counts.add(period.id, f"overlap {histogram_step(overlap)}", sign)
        counts.add(period.id, "same_first", sign * (served[:1] == result.top[:1]))
        for segment in (EVERYONE, *segments):
            counts.add(period.id, "samples", sign, segment)
            counts.add(period.id, "distances", sign * distance, segment)
            counts.add(period.id, "identical", sign * (not distance), segment)
        self._pairs.append(_Pair(period.id, search, served, result.top, distance, sign))

    def write(self, batch: Batch) -> None:
        """Call this before the periods are written."""
        for state in (period.state for period in self._periods.used if period.state.waiting):
            state.waiting = {at: n for at, n in state.waiting.items() if n and at > self._overdue}
        if self._pairs:
            _write_queries(batch, self._pairs)


def _write_queries(batch: Batch, pairs: Sequence[_Pair]) -> None:
    connection, columns = batch.connection, experiment_queries.c
    keys = [state_key(f"experiment {one.period} {normalised(one.search.query)}") for one in pairs]
    stored = select(columns.key, columns.state).where(among(connection, columns.key, set(keys)))
    queries = {key: read_query_state(state) for key, state in connection.execute(stored).all()}
    periods = {}
    for key, pair in zip(keys, pairs, strict=True):
        search, query = pair.search, queries.get(key)
        if pair.sign > 0:
            query = queries[key] = query or QueryState(search.seq, search.expires)
        elif not query or search.seq < query.first_seq:
            continue
        periods[key] = pair.period
        _add_pair(query, pair)
    rows = [
        {
            "key": key,
            "period": periods[key],
            "distance": query.distances / query.samples / WHOLE,
            "samples": query.samples,
            "first_seq": query.first_seq,
            "state": msgspec.json.encode(query).decode(),
            "expires": query.expires,
        }
        for key in sorted(periods)
        if (query := queries[key]).samples > 0
    ]
    batch.upsert(experiment_queries, rows)
    if gone := [key for key in periods if queries[key].samples <= 0]:
        batch.execute(delete(experiment_queries).where(among(connection, columns.key, gone)))


def _add_pair(query: QueryState, pair: _Pair) -> None:
    search = pair.search
    query.samples += pair.sign
    query.distances += pair.sign * pair.distance
    if pair.sign > 0:
        query.first_seq = min(query.first_seq, search.seq)
        query.first_expiry = min(query.first_expiry, search.expires)
        if (pair.distance, search.seq) > (query.distance, query.seq):
            query.distance, query.seq, query.expires = pair.distance, search.seq, search.expires
            query.text, query.control, query.variant = search.query, pair.control, pair.variant
    elif search.seq == query.seq:
        # The example was erased. Keep what the query's other searches share, for as long as any.
        query.text, query.expires = normalised(query.text), query.first_expiry
        query.distance = min(query.distance, 1)
