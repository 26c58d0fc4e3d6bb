"""Deletes what has expired, a little at a time, so that other writers never wait long."""

from sqlalchemy import Connection, delete, select

from gateway.storage.tables import erasures, feedback, leases, requests, shadows
from gateway.storage.units import DAY_S

BATCH_ROWS = 500


def purge_batch(connection: Connection, now: float) -> bool:
    """Returns whether more may be left."""
    connection.execute(delete(leases).where(leases.c.ends < int(now) - DAY_S))
    deleted = []
    for table in (requests, feedback, shadows, erasures):
        expired = (
            select(table.c.seq)
            .where(table.c.expires <= now)
            .order_by(table.c.expires)
            .limit(BATCH_ROWS)
            .with_for_update(skip_locked=True)
        )
        deleted.append(connection.execute(delete(table).where(table.c.seq.in_(expired))).rowcount)
    return BATCH_ROWS in deleted
