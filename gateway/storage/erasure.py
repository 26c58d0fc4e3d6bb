"""Removes a user from storage, and from the queues of workers that have yet to write."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select

from gateway.storage.sql import lock
from gateway.storage.tables import erasures, feedback, requests, shadows
from gateway.storage.units import DAY_S

REMEMBERED_DAYS = 30
BATCH_ROWS = 1000


def note_erasure(connection: Connection, user_hash: str, time: float) -> None:
    """Once this is committed, no worker writes a request that the user made up to `time`."""
    lock(connection, requests.name)
    expires = time + REMEMBERED_DAYS * DAY_S
    connection.execute(insert(erasures).values(user_hash=user_hash, time=time, expires=expires))


def erase_batch(connection: Connection, tenant: str, user_hash: str) -> int:
    """Delete some of a user's requests, with their feedback, and say how many."""
    theirs = select(requests.c.seq, requests.c.request_id).where(requests.c.user_hash == user_hash)
    rows = connection.execute(theirs.limit(BATCH_ROWS)).all()
    _delete_sequels(connection, tenant, [row.request_id for row in rows])
    connection.execute(delete(requests).where(requests.c.seq.in_([row.seq for row in rows])))
    return len(rows)


def without_erased(connection: Connection, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows that may be written. The caller holds the lock on `requests`."""
    recent = (
        select(erasures.c.user_hash, erasures.c.time)
        .where(erasures.c.time >= min((row["time"] for row in rows), default=0))
        .order_by(erasures.c.time)
    )
    erased_at = {row.user_hash: row.time for row in connection.execute(recent)}
    kept = []
    for row in rows:
        if row["user_hash"] in erased_at and row["time"] <= erased_at[row["user_hash"]]:
            _delete_sequels(connection, row["tenant"], [row["request_id"]])
        else:
            kept.append(row)
    return kept


def _delete_sequels(connection: Connection, tenant: str, request_ids: list[str]) -> None:
    for table in (feedback, shadows):
        connection.execute(
            delete(table).where(table.c.request_id.in_(request_ids), table.c.tenant == tenant)
        )
