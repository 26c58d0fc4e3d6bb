"""Deletes what has expired, a little at a time, so that other writers never wait long."""

import time

from sqlalchemy import Connection, delete, func, select, tuple_

from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.sql import upsert
from gateway.storage.tables import leases, metadata, usage, watermarks

BATCH_ROWS = 500
MAX_SPEED = 60
"""Seconds of expiry that may be purged for each second that really passes."""
HEAD_START_S = HOUR_S
WATERMARK = "purged"


class PurgeHorizon:
    """The time up to which expired rows may be deleted.

    It follows the clock, but at a limited speed and from where the last purge ended, so that a
    clock that is far ahead for a while, even at start-up, deletes only what was about to expire.
    """

    def __init__(self) -> None:
        self._horizon: float | None = None
        self._advanced_at = 0.0

    def advance(self, connection: Connection) -> float:
        now, ticks = time.time(), time.monotonic()
        stored = connection.scalar(select(watermarks.c.time).where(watermarks.c.name == WATERMARK))
        if self._horizon is None:
            # Before the first purge, the latest traffic tells when the database was last in use.
            last = stored or connection.scalar(select(func.max(usage.c.hour))) or now
            limit = last + HEAD_START_S
        else:
            last = self._horizon
            limit = last + MAX_SPEED * (ticks - self._advanced_at)
        self._horizon, self._advanced_at = max(last, stored or 0, min(now, limit)), ticks
        upsert(connection, watermarks, [{"name": WATERMARK, "time": self._horizon}])
        return min(now, self._horizon)


def purge_batch(connection: Connection, now: float) -> bool:
    """Delete one batch of expired rows from each table, and say whether more may be left."""
    connection.execute(delete(leases).where(leases.c.ends < int(now) - DAY_S))
    deleted = []
    for table in (one for one in metadata.tables.values() if "expires" in one.c):
        expired = (
            select(*table.primary_key)
            .where(table.c.expires <= now)
            .order_by(table.c.expires)
            .limit(BATCH_ROWS)
            .with_for_update(skip_locked=True)
        )
        chosen = tuple_(*table.primary_key).in_(expired)
        deleted.append(connection.execute(delete(table).where(chosen)).rowcount)
    return BATCH_ROWS in deleted
