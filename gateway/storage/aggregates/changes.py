"""Reads the log as changes to searches, so that the order in which rows arrive does not matter."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, func, select

from gateway.storage.aggregates.cursor import LOG_TABLES, Cursor, lock_cursor
from gateway.storage.log_reader import (
    EVENT_COLUMNS,
    UNCAPTURED_COLUMNS,
    LoggedEvent,
    LoggedRequest,
    of_request,
)
from gateway.storage.sql import among, insert_new
from gateway.storage.tables import feedback, requests, retractions, shadows

MAX_EVENTS = 500
"""Only a search's first this many count, since each new one has all of them read again."""

_decode_search = msgspec.msgpack.Decoder(LoggedRequest).decode


class Change(NamedTuple):
    """A search as it was aggregated, and as it is. An aggregate adds the difference.

    A new search has no `before`, and an erased one no `after`.
    """

    before: LoggedRequest | None
    after: LoggedRequest | None

    @property
    def search(self) -> LoggedRequest:
        """Either side, for what never changes."""
        search = self.after or self.before
        assert search
        return search


def advance(connection: Connection, old: Cursor, rows: int) -> Cursor:
    """Move on by at most `rows` in each table."""

    def last(table: Table, after: int) -> int:
        following = select(table.c.seq).where(table.c.seq > after).order_by(table.c.seq).limit(rows)
        return connection.scalar(select(func.max(following.subquery().c.seq))) or after

    return Cursor(*map(last, LOG_TABLES, old))


def read_changes(connection: Connection, old: Cursor, new: Cursor) -> list[Change]:
    """The earlier searches that got feedback or a shadow's result, and then the new searches."""
    touched: set[int] = set()
    for table, first, last in zip(LOG_TABLES[1:], old[1:], new[1:], strict=True):
        if last > first:
            # `+ 0` keeps the query planner off that index, so the join starts from the new rows.
            theirs = of_request(table), requests.c.seq + 0 <= old.request
            arrived = table.c.seq.between(first + 1, last)
            touched.update(connection.scalars(select(requests.c.seq).where(arrived, *theirs)))
    changes = []
    if touched:
        earlier = read_searches(connection, among(connection, requests.c.seq, touched), new)
        changes += [Change(_as_of(search, old), search) for search in earlier]
    if new.request > old.request:
        added = requests.c.seq.between(old.request + 1, new.request)
        changes += [Change(None, search) for search in read_searches(connection, added, new)]
    return changes


def read_searches(
    connection: Connection, chosen: ColumnElement[bool], cursor: Cursor
) -> list[LoggedRequest]:
    """Read searches in the log's order, with the events and shadows' results up to `cursor`."""
    rows = connection.execute(select(*UNCAPTURED_COLUMNS).where(chosen).order_by(requests.c.seq))
    searches = [LoggedRequest(*row) for row in rows.all()]
    events = _read_events(connection, chosen, cursor.event)
    results = {}
    if cursor.shadow:
        ran = select(requests.c.seq, shadows.c.result, shadows.c.seq)
        ran = ran.where(chosen, of_request(shadows), shadows.c.seq + 0 <= cursor.shadow)
        results = {seq: result for seq, *result in connection.execute(ran).all()}
    for search in searches:
        search.events = events.get(search.seq, ())
        if search.seq in results:
            search.shadow, search.shadow_seq = results[search.seq]
    return searches


def _read_events(
    connection: Connection, chosen: ColumnElement[bool], last: int
) -> dict[int, list[LoggedEvent]]:
    """Each search's first `MAX_EVENTS`, by its number. The rest of a flood is not read."""
    excess = select(feedback.c.seq).where(of_request(feedback)).offset(MAX_EVENTS).limit(1)
    flooded = select(requests.c.seq).where(chosen, excess.scalar_subquery().is_not(None))
    seqs = connection.scalars(flooded).all()
    theirs = select(requests.c.seq, *EVENT_COLUMNS)
    theirs = theirs.where(of_request(feedback), feedback.c.seq + 0 <= last)
    usual = theirs.where(chosen, requests.c.seq.not_in(seqs)).order_by(feedback.c.seq + 0)
    first = theirs.order_by(feedback.c.seq).limit(MAX_EVENTS)
    events = defaultdict(list)
    for query in (usual, *(first.where(requests.c.seq == seq) for seq in seqs)):
        for seq, *event in connection.execute(query).all():
            events[seq].append(LoggedEvent(*event))
    return events


def _as_of(search: LoggedRequest, cursor: Cursor) -> LoggedRequest:
    return msgspec.structs.replace(
        search,
        events=[event for event in search.events if event.seq <= cursor.event],
        shadow=search.shadow if search.shadow_seq <= cursor.shadow else None,
    )


def retract(connection: Connection, seqs: Collection[int]) -> None:
    """Queue what was aggregated of these searches to be taken back. Delete them next."""
    cursor = lock_cursor(connection)
    counted = among(connection, requests.c.seq, [seq for seq in seqs if seq <= cursor.request])
    rows = [
        {"seq": search.seq, "search": msgspec.msgpack.encode(search), "expires": search.expires}
        for search in read_searches(connection, counted, cursor)
    ]
    insert_new(connection, retractions, rows)


def read_retractions(connection: Connection, rows: int) -> list[LoggedRequest]:
    queued = select(retractions.c.search).order_by(retractions.c.seq).limit(rows)
    return list(map(_decode_search, connection.scalars(queued)))
