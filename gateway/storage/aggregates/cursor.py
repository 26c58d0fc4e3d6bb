"""How far the log has been aggregated. One row holds it, and commits together with the sums."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, func, select, update

from gateway.storage.tables import aggregation, feedback, requests, retractions, shadows

LOG_TABLES = requests, feedback, shadows


class Cursor(NamedTuple):
    """A place in the log: a row's number in each of `LOG_TABLES`.

    Writers take a lock, so a row never becomes visible after one with a higher number.
    """

    request: int = 0
    event: int = 0
    shadow: int = 0

    def rows_until(self, end: "Cursor") -> int:
        """An upper bound, since numbers may have been skipped or deleted."""
        return sum(max(last - own, 0) for own, last in zip(self, end, strict=True))


class Progress(NamedTuple):
    cursor: Cursor
    end: Cursor
    """The log's latest rows."""
    version: int
    """Grows with each commit, so that a batch that was worked out before one cannot commit."""
    leader: int
    """The worker that aggregates, or 0."""
    has_other_work: bool
    """Whether an erasure has yet to be taken back, or an aggregate has work of its own."""

    @property
    def backlog(self) -> int:
        return self.cursor.rows_until(self.end)

    @property
    def is_behind(self) -> bool:
        return self.has_other_work or self.backlog > 0


_CURSOR = [aggregation.c[name] for name in Cursor._fields]
_PROGRESS = select(
    *_CURSOR,
    *(select(func.coalesce(func.max(table.c.seq), 0)).scalar_subquery() for table in LOG_TABLES),
    aggregation.c.version,
    aggregation.c.leader,
    aggregation.c.unfinished | exists(retractions.select()),
)


def read_progress(connection: Connection) -> Progress:
    row = connection.execute(_PROGRESS).one()
    return Progress(Cursor(*row[:3]), Cursor(*row[3:6]), row[6], row[7], bool(row[8]))


def compare_and_set(connection: Connection, version: int, **values: Any) -> bool:
    """Change the row, unless it has changed since `version` was read."""
    unchanged = update(aggregation).where(aggregation.c.version == version)
    return connection.execute(unchanged.values(version=version + 1, **values)).rowcount == 1


def lock_cursor(connection: Connection) -> Cursor:
    """Hold the cursor still until this transaction ends."""
    return Cursor(*connection.execute(select(*_CURSOR).with_for_update()).one())


def request_batch(connection: Connection) -> Cursor:
    """Like `lock_cursor`, and have a new batch run in place of any that is under way."""
    bumped = update(aggregation).values(version=aggregation.c.version + 1, unfinished=True)
    return Cursor(*connection.execute(bumped.returning(*_CURSOR)).one())
