"""Writes searches to the log, and recognises those that it already holds.

A search's request id is a hash of its id in the file. If another search has taken that, as when two
files both count from 1, it is a hash of the search's id and content.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, select

from gateway.storage.clock import DAY_S
from gateway.storage.erasure import without_erased
from gateway.storage.log_entries import MAX_QUERY_LENGTH, LogEntry, pack, to_row
from gateway.storage.log_reader import read_ids
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import among, insert_new, lock, storable
from gateway.storage.tables import feedback, requests
from gateway.transfer.layout import stored_hash
from gateway.transfer.parts import Event, Place
from gateway.transfer.searches import (
    MAX_SEARCH_S,
    SAME_TIME_S,
    Search,
    agree,
    same_page,
    same_query,
)

IMPORTED = "(imported)"
"""Stands for the pipeline and the policy's version, so that reports can tell imports apart."""
MAX_OWN_ID_LENGTH = 100

NO_PAGE = (
    "its search's query or results are unknown; clicks alone would teach wrong click rates, "
    "so give a row for every item that was shown"
)
NOT_SHOWN = "its item is not among those that its search showed"
ERASED = "its user or session was erased"

Row = dict[str, Any]
_COMPARED = (
    *("request_id", "time", "query", "user_hash", "session_hash", "page_offset", "ids"),
    "imported",
)


class Prepared(NamedTuple):
    search: Search
    row: Row
    own_id: str
    """The id as the file has it, which in an export is a request id."""
    second_id: str


@dataclass
class Written:
    """What one transaction did. It may run twice, so it changes nothing else."""

    counts: Counter[str] = field(default_factory=Counter)
    unused: list[tuple[str, list[Place]]] = field(default_factory=list)


@dataclass
class LogWriter:
    tenant: str
    retention_days: float
    pseudonyms: Pseudonyms

    def prepare(self, search: Search) -> Prepared:
        """Do what needs no lock."""
        ids, query = search.ids, search.query[:MAX_QUERY_LENGTH]
        entry = LogEntry(
            request_id=self._digest(search.search_id),
            tenant=self.tenant,
            time=search.time,
            retention_days=self.retention_days,
            pipeline=IMPORTED,
            policy_version=IMPORTED,
            query=query,
            ids=ids,
            locale=search.locale or None,
            attributes=search.attributes,
            offset=search.offset,
            capture=_capture(search),
        )
        row = to_row(pack(entry), self.pseudonyms) | {
            "user_hash": stored_hash(self.pseudonyms, self.tenant, search.user),
            "session_hash": stored_hash(self.pseudonyms, self.tenant, search.session),
            "expires": time.time() + self.retention_days * DAY_S,
            "imported": True,
        }
        # In UBI, events that come in a later file may be the first to name the user or the session.
        who = (search.user, search.session) if search.has_one_time else (search.client, "")
        content = search.search_id, search.time, query, *who, ids
        own_id = storable(search.search_id[:MAX_OWN_ID_LENGTH])
        return Prepared(search, row, own_id, self._digest(*content))

    def write(self, connection: Connection, batch: Sequence[Prepared]) -> Written:
        # The locks keep erasures out, and make rows visible in the order of their numbers.
        lock(connection, requests.name)
        logged, written = self._read_logged(connection, batch), Written()
        new: dict[str, Prepared] = {}
        earlier: list[tuple[Search, Row]] = []
        for one in batch:
            search, row = one.search, one.row
            if same := _find(one, logged):
                written.counts["already_logged"] += 1
                if same["imported"]:  # A served search's events may be an experiment's.
                    earlier.append((search, same))
            elif search.page is None:
                written.unused.append((NO_PAGE, [e.place for e in search.events] or [search.place]))
            else:
                if row["request_id"] in logged:
                    row = row | {"request_id": one.second_id}
                logged[row["request_id"]] = row
                new[row["request_id"]] = one._replace(row=row)

        rows = without_erased(connection, [one.row for one in new.values()])
        kept = [new.pop(row["request_id"]) for row in rows]
        written.unused.append((ERASED, [one.search.place for one in new.values()]))
        earlier = [pair for pair in earlier if pair[1]["request_id"] not in new]
        pairs = [*((one.search, one.row) for one in kept), *earlier]
        answered = [row["request_id"] for search, row in pairs if search.events]
        stored = self._read_events(connection, answered)
        events = [
            self._event_row(row, event)
            for search, row in pairs
            for event in _new_events(search, row, stored, written)
        ]
        insert_new(connection, requests, rows)
        lock(connection, feedback.name)
        insert_new(connection, feedback, events)
        written.counts.update(
            imported=len(rows),
            events=len(events),
            reused_ids=sum(one.row["request_id"] == one.second_id for one in kept),
            answered=sum(bool(one.search.events) for one in kept),
        )
        return written

    def _digest(self, *parts: object) -> str:
        """Keyed, since a shop's search id may be made of a user's."""
        return str(self.pseudonyms.of(self.tenant, f"import {msgspec.json.encode(parts).decode()}"))

    def _read_logged(self, connection: Connection, batch: Sequence[Prepared]) -> dict[str, Row]:
        ids = {id_ for one in batch for id_ in _possible_ids(one)}
        rows = select(*(requests.c[name] for name in _COMPARED)).where(
            # `+ ""` keeps the query planner off the tenant's index.
            among(connection, requests.c.request_id, ids),
            requests.c.tenant + "" == self.tenant,
        )
        return {row.request_id: row._asdict() for row in connection.execute(rows)}

    def _read_events(self, connection: Connection, ids: list[str]) -> set[tuple[str, str, str]]:
        c = feedback.c
        theirs = among(connection, c.request_id, ids), c.tenant == self.tenant
        rows = connection.execute(select(c.request_id, c.item_id, c.type).where(*theirs))
        return {(request, item, kind) for request, item, kind in rows}

    def _event_row(self, row: Row, event: Event) -> Row:
        now = time.time()
        return {
            "tenant": self.tenant,
            "request_id": row["request_id"],
            "item_id": event.id,
            "type": event.type,
            "time": event.time,
            "dwell_ms": event.dwell_ms,
            "value": event.value,
            "received": now,
            "expires": now + self.retention_days * DAY_S,
        }


def _possible_ids(one: Prepared) -> tuple[str, str, str]:
    return one.second_id, one.row["request_id"], one.own_id


def _find(one: Prepared, logged: dict[str, Row]) -> Row | None:
    """The log's row for this search, if it has one."""
    for request_id in _possible_ids(one):
        if row := logged.get(request_id):
            is_exported = (
                request_id == one.own_id and abs(row["time"] - one.search.time) <= SAME_TIME_S
            )
            if request_id == one.second_id or is_exported or _is_same(one, row):
                return row
    return None


def _is_same(one: Prepared, logged: Row) -> bool:
    search, row = one.search, one.row
    if not same_query(row["query"], logged["query"]):
        return False
    # A UBI query may name only the client, where its events name the user.
    if search.has_one_time and not agree(row["user_hash"], logged["user_hash"]):
        return False
    apart_s = search.time - logged["time"]
    if search.page is None:
        return bool(search.events) and apart_s >= -MAX_SEARCH_S
    if not agree(row["session_hash"], logged["session_hash"]):
        return False
    own, other = (dict(enumerate(read_ids(r["ids"]), r["page_offset"])) for r in (row, logged))
    is_other_page = row["page_offset"] != logged["page_offset"] and not search.has_one_time
    if is_other_page and set(own.values()).isdisjoint(other.values()):
        return False  # UBI may log each page of a search under the same id.
    return same_page(own, other, apart_s, search.has_one_time)


def _new_events(
    search: Search, row: Row, stored: set[tuple[str, str, str]], written: Written
) -> list[Event]:
    """An item has one event of each type, so none is stored twice. Updates `stored`."""
    shown, new = set(read_ids(row["ids"])), []
    lacking = [one.place for one in search.page or () if one and one.id not in shown]
    written.unused.append(("its search was imported before, without this item", lacking))
    written.unused.append((NOT_SHOWN, [one.place for one in search.events if one.id not in shown]))
    # Of repeats, the one that says most is kept.
    for event in sorted(search.events, key=lambda one: (-(one.value or 0), -(one.dwell_ms or 0))):
        if event.id in shown and (key := (row["request_id"], event.id, event.type)) not in stored:
            stored.add(key)
            new.append(event)
    return new


def _capture(search: Search) -> bytes | None:
    """The request that would have had this page as its candidates, if any item has fields."""
    items = list(filter(None, search.page or ()))
    if not any(one.fields for one in items):
        return None
    candidates = [{"id": one.id, "fields": one.fields or {}, "score": one.score} for one in items]
    request = {"query": search.query[:MAX_QUERY_LENGTH], "locale": search.locale or None}
    return msgspec.json.encode(
        request | {"attributes": search.attributes, "candidates": candidates}
    )
