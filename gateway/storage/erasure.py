"""Removes a user or a session from storage, and from the queues of workers that have yet to write.

Erasing a user also erases the anonymous requests of every session that they were signed in to, but
not those of other users who were signed in to it, as on a shared device.
"""

import time
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, or_, select

from gateway.storage.aggregates.changes import retract
from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import insert_new, lock
from gateway.storage.tables import erasures, feedback, requests, shadows
from policies.request.search import is_placeholder

TOMBSTONE_DAYS = 30
BATCH_ROWS = 1000

Kind = Literal["user", "session", "anonymous"]
"""A user's requests, all of a session's, or those of a session's that have no user."""

# Logs from before placeholder ids were ignored hold anonymous requests under the hashes of these.
_COMMON_PLACEHOLDERS = ("undefined", "null", "None", "guest", "anonymous", "unknown", "0", "-1")


async def erase(
    database: Database, tenant: str, user_id: str | None, session_id: str | None = None
) -> int:
    """Erase a user or a session, and count the deleted requests. It is safe to repeat."""
    pseudonyms = await database.run(Pseudonyms.load)
    placeholders = [pseudonyms.of(tenant, one) for one in _COMMON_PLACEHOLDERS]
    user, session = (
        pseudonyms.of(tenant, one) if one and not is_placeholder(one) else None
        for one in (user_id, session_id)
    )
    sessions = {session} if session else set()

    def mark_erased(connection: Connection) -> None:
        """Write tombstones, which stop every worker from writing their queued requests."""
        lock(connection, requests.name)
        now = time.time()
        if user:
            theirs = select(requests.c.session_hash).where(requests.c.user_hash == user).distinct()
            sessions.update(
                one for one in connection.scalars(theirs) if one and one not in placeholders
            )
            _add_tombstones(connection, "user", [user], now)
        _add_tombstones(connection, "anonymous" if user else "session", sessions, now)

    await database.run(mark_erased)
    anonymous = or_(requests.c.user_hash.is_(None), requests.c.user_hash.in_(placeholders))
    ordered = sorted(sessions)
    in_sessions = [
        requests.c.session_hash.in_(ordered[start : start + BATCH_ROWS])
        for start in range(0, len(ordered), BATCH_ROWS)
    ]
    # The user's own go last, since a retry finds the sessions through them.
    chosen = (
        [*(one & anonymous for one in in_sessions), requests.c.user_hash == user]
        if user
        else in_sessions
    )
    erased = 0
    for which in chosen:
        while count := await database.run(partial(_delete_batch, tenant=tenant, which=which)):
            erased += count
    return erased


def without_erased(connection: Connection, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out the rows of erased users and sessions. The caller holds the lock on `requests`."""
    since = min((row["time"] for row in rows), default=0)
    recent = select(erasures).where(erasures.c.time >= since).order_by(erasures.c.time)
    erased_at = {(one.kind, one.user_hash): one.time for one in connection.execute(recent)}
    if not erased_at:
        return rows

    def is_erased(row: dict[str, Any], kind: Kind, column: str) -> bool:
        return (kind, row[column]) in erased_at and row["time"] <= erased_at[kind, row[column]]

    # A queued request may be the only one to tie its user to its session.
    for row in rows:
        if (session := row["session_hash"]) and is_erased(row, "user", "user_hash"):
            when = erased_at["user", row["user_hash"]]
            if erased_at.get(("anonymous", session), 0) < when:
                erased_at["anonymous", session] = when
                _erase_anonymous(connection, row["tenant"], session, when)

    kept = []
    for row in rows:
        if (
            is_erased(row, "user", "user_hash")
            or is_erased(row, "session", "session_hash")
            or (not row["user_hash"] and is_erased(row, "anonymous", "session_hash"))
        ):
            _delete_dependents(connection, row["tenant"], [row["request_id"]])
        else:
            kept.append(row)
    return kept


def _add_tombstones(connection: Connection, kind: Kind, hashes: Iterable[str], when: float) -> None:
    common = {"kind": kind, "time": when, "expires": when + TOMBSTONE_DAYS * DAY_S}
    insert_new(connection, erasures, [common | {"user_hash": one} for one in hashes])


def _erase_anonymous(connection: Connection, tenant: str, session: str, until: float) -> None:
    _add_tombstones(connection, "anonymous", [session], until)
    which = (requests.c.session_hash == session) & requests.c.user_hash.is_(None)
    while _delete_batch(connection, tenant, which & (requests.c.time <= until)):
        pass


def _delete_batch(connection: Connection, tenant: str, which: ColumnElement[bool]) -> int:
    """Delete some of the chosen requests, with their feedback, and say how many."""
    chosen = select(requests.c.seq, requests.c.request_id).where(which)
    rows = connection.execute(chosen.limit(BATCH_ROWS)).all()
    if rows:
        retract(connection, [row.seq for row in rows])
    _delete_dependents(connection, tenant, [row.request_id for row in rows])
    connection.execute(delete(requests).where(requests.c.seq.in_([row.seq for row in rows])))
    return len(rows)


def _delete_dependents(connection: Connection, tenant: str, request_ids: Collection[str]) -> None:
    for table in (feedback, shadows):
        connection.execute(
            delete(table).where(table.c.request_id.in_(request_ids), table.c.tenant == tenant)
        )
