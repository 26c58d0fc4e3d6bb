"""Applies the log to the aggregates, one batch at a time and each row exactly once.

A batch is worked out without a lock, and commits only if meanwhile the cursor has not moved and
none of its searches was erased (optimistic concurrency). So any number of aggregators may run,
crash or freeze.
"""

import time
from collections.abc import Sequence
from functools import partial
from math import inf

import structlog
from sqlalchemy import Connection, delete, func, select

from gateway.aggregation.aggregates import AGGREGATES
from gateway.storage.aggregates.batch import Aggregate, Batch
from gateway.storage.aggregates.changes import Change, advance, read_changes, read_retractions
from gateway.storage.aggregates.cursor import Cursor, Progress, compare_and_set, lock_cursor
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.sql import among
from gateway.storage.tables import requests, retractions

MIN_ROWS = 250
MAX_ROWS = 16_000
STEP_S = 0.7
"""Batches are sized to take about this long, so that feedback and other writers never wait long."""
COMMIT_TIMEOUT_S = 60
# A batch costs as much as a hundred rows, so while no feedback comes, searches wait this long, or
# until there are this many.
LINGER_S = 2.0
LINGER_ROWS = 2000

log = structlog.get_logger()


class Aggregator:
    def __init__(self, database: Database, aggregates: Sequence[Aggregate] = AGGREGATES) -> None:
        self._database = database
        self._aggregates = aggregates
        self.rows = MIN_ROWS
        """The size of the next batch."""
        self._stepped_at = self._feedback_at = -inf

    def is_due(self, progress: Progress) -> bool:
        """Whether the leader should step now. Feedback may be a moment ahead of its search."""
        now = time.monotonic()
        if progress.end.event > progress.cursor.event:
            self._feedback_at = now
        is_urgent = progress.has_other_work or now - self._feedback_at < LINGER_S
        has_waited = progress.backlog >= LINGER_ROWS or now - self._stepped_at >= LINGER_S
        return progress.is_behind and (is_urgent or has_waited)

    async def step(self, progress: Progress, leader: int) -> bool:
        """Aggregate one batch from where `progress` stands. False if another committed first."""
        began = time.monotonic()
        try:
            committed = await self.apply(progress, leader, self.rows)
        except StorageUnavailable:
            raise
        except Exception:
            # One row that cannot be aggregated must not stop every tenant's: narrow down, and skip.
            if self.rows > 1:
                self.rows = max(min(self.rows, progress.backlog) // 4, 1)
                return False
            log.exception("aggregation_skipped", cursor=progress.cursor)
            return await Aggregator(self._database, ()).apply(progress, leader, rows=1)
        seconds = time.monotonic() - began
        if progress.backlog <= self.rows:  # Otherwise the rest follows at once.
            self._stepped_at = began
        if not committed or seconds > STEP_S:
            self.rows = max(self.rows // 2, min(self.rows, MIN_ROWS))
        elif seconds < STEP_S / 2 and self.rows < max(progress.backlog, MIN_ROWS):
            self.rows = min(self.rows * 2, MAX_ROWS)
        return committed

    async def apply(self, progress: Progress, leader: int, rows: int) -> bool:
        """Like `step`, for a batch of a given size, and raising what an aggregate raises."""
        work = partial(prepare, progress=progress, rows=rows, aggregates=self._aggregates)
        batch = await self._database.report(work)
        write = partial(commit, batch=batch, leader=leader)
        return await self._database.run(write, timeout_s=COMMIT_TIMEOUT_S)


def prepare(
    connection: Connection, progress: Progress, rows: int, aggregates: Sequence[Aggregate]
) -> Batch:
    """Read the next changes, and have each aggregate queue its writes."""
    erased = read_retractions(connection, rows) if progress.has_other_work else []
    cursor = advance(connection, progress.cursor, rows)
    if rows == 1:  # Such a batch may be skipped, so it holds one row in all.
        cursor = progress.cursor if erased else _in_one_table(progress.cursor, cursor)
    changes = [Change(search, None) for search in erased]
    changes += read_changes(connection, progress.cursor, cursor)
    batch = Batch(connection, changes, cursor, progress.version + 1, rows)
    for aggregate in aggregates:
        aggregate(batch)
    if erased:
        done = among(connection, retractions.c.seq, [search.seq for search in erased])
        batch.execute(delete(retractions).where(done))
    return batch


def _in_one_table(old: Cursor, new: Cursor) -> Cursor:
    """Keep only the first of the moves from `old` to `new`."""
    for table, was, now in zip(Cursor._fields, old, new, strict=True):
        if now > was:
            return old._replace(**{table: now})
    return old


def commit(connection: Connection, batch: Batch, leader: int) -> bool:
    values = batch.cursor._asdict() | {"leader": leader, "unfinished": batch.unfinished}
    lock_cursor(connection)  # Waits for an erasure that is under way.
    if _lost_a_search(connection, batch):
        return False
    if not compare_and_set(connection, batch.version - 1, **values):
        return False
    for write in batch.writes:
        write(connection)
    return True


def _lost_a_search(connection: Connection, batch: Batch) -> bool:
    """An erasure takes back only what was committed before it, so such a batch must not commit."""
    seqs = {after.seq for _, after in batch.changes if after}
    logged = select(func.count()).where(among(connection, requests.c.seq, seqs))
    return connection.scalar(logged) != len(seqs)
