"""Tells whether the stored figures have fallen behind the log."""

import time
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.tables import feedback, requests

# They are behind when more than this many rows wait, and the next has waited this long.
MAX_BACKLOG = 2000
MAX_WAIT_S = 60.0


def aggregation_lag(connection: Connection) -> str | None:
    """Say so in words, if they have."""
    progress = read_progress(connection)
    if progress.backlog <= MAX_BACKLOG:
        return None
    waiting = (
        (requests.c.time, progress.cursor.request),
        (feedback.c.received, progress.cursor.event),
    )
    firsts = (
        connection.scalar(select(at).where(at.table.c.seq > seq).order_by(at.table.c.seq).limit(1))
        for at, seq in waiting
    )
    oldest = min(filter(None, firsts), default=time.time())
    if time.time() - oldest <= MAX_WAIT_S:
        return None
    return (
        "Reports and click counts are behind the log. The next row to be counted is from "
        f"{datetime.fromtimestamp(oldest, UTC):%Y-%m-%d %H:%M} UTC."
    )
