"""Follows the log by row number, to check the order in which writers make rows visible."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, func, select

from gateway.storage.log_reader import (
    _EVENT,
    _UNCAPTURED,
    ITS_REQUEST,
    PAGE_ROWS,
    Cursor,
    LoggedEvent,
    LoggedRequest,
)
from gateway.storage.tables import feedback, requests


class Tail(NamedTuple):
    requests: list[LoggedRequest]
    feedback: list[tuple[LoggedRequest, LoggedEvent]]
    """Each event comes once, as soon as both it and its request are stored."""
    cursor: Cursor
    more: bool


def tail(connection: Connection, cursor: Cursor, limit: int = PAGE_ROWS) -> Tail:
    """What all tenants have added since `cursor`."""
    newer = select(*_UNCAPTURED).where(requests.c.seq > cursor.request).order_by(requests.c.seq)
    added = [LoggedRequest(*row) for row in connection.execute(newer.limit(limit)).all()]
    numbers = select(feedback.c.seq).where(feedback.c.seq > cursor.event).order_by(feedback.c.seq)
    count, last_event = connection.execute(
        select(func.count(), func.max(numbers.limit(limit).subquery().c.seq))
    ).one()
    reached = Cursor(added[-1].seq if added else cursor.request, last_event or cursor.event)

    # The additions make each join start from the side that is new.
    rows: list[Row[Any]] = []
    if added and cursor.event:
        new_requests = requests.c.seq.between(cursor.request + 1, reached.request)
        rows += _joined(connection, new_requests, feedback.c.seq + 0 <= cursor.event)
    if count:
        new_events = feedback.c.seq.between(cursor.event + 1, reached.event)
        rows += _joined(connection, new_events, requests.c.seq + 0 <= reached.request)
    split = len(_UNCAPTURED)
    pairs = [(LoggedRequest(*row[:split]), LoggedEvent(*row[split:])) for row in rows]
    return Tail(added, pairs, reached, more=limit in (len(added), count))


def _joined(connection: Connection, *conditions: ColumnElement[bool]) -> Sequence[Row[Any]]:
    pairs = select(*_UNCAPTURED, *_EVENT).where(ITS_REQUEST, *conditions)
    return connection.execute(pairs.order_by(feedback.c.seq + 0)).all()
