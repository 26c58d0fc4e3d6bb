"""Reads the request log, joined with its feedback.

Call `read_requests` inside `Database.report` or `read_sync`.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, and_, null, select, tuple_

from gateway.storage.log_entries import LoggedExposure, LoggedMerchandising
from gateway.storage.tables import feedback, requests

PAGE_ROWS = 2000
CAPTURE_PAGE_ROWS = 20


class LoggedEvent(NamedTuple):
    id: str
    """The item's id."""
    type: str
    time: float
    dwell_ms: float | None
    value: float | None
    seq: int = 0


class LoggedRequest(msgspec.Struct, gc=False):
    """A row of the log. What is costly to decode is a property: read it once."""

    seq: int
    request_id: str
    tenant: str
    time: float
    pipeline: str
    policy_version: str
    query: str
    locale: str | None
    user_hash: str | None
    session_hash: str | None
    page_offset: int
    shown: int
    provider: str | None
    degraded: bool
    cost_usd: float | None
    latency_ms: float
    cache_hits: int
    cache_misses: int
    _experiment: str | None
    _experiment_version: Any
    _arm: Any
    _experiment_detail: Any
    _ids: str
    _attributes: str
    _merchandising: str | None
    imported: bool
    expires: float
    _capture: bytes | None
    _features: bytes | None
    events: Sequence[LoggedEvent] = ()
    """In the order of arrival."""
    shadow: str | None = None
    """The result of its shadow run, as JSON. Only aggregates are given it."""
    shadow_seq: int = 0

    @property
    def shopper(self) -> str | None:
        return self.user_hash or self.session_hash

    @property
    def attributes(self) -> dict[str, Any]:
        return msgspec.json.decode(self._attributes, type=dict)

    @property
    def merchandising(self) -> LoggedMerchandising | None:
        if self._merchandising is None:
            return None
        return msgspec.json.decode(self._merchandising, type=LoggedMerchandising)

    @property
    def has_results(self) -> bool:
        return self._ids != "[]"

    @property
    def shown_ids(self) -> list[tuple[str, str]]:
        """For each item shown, the id that feedback names it by, and its `click_id`."""
        shown = msgspec.json.decode(self._ids)[: self.shown]
        return [(str(one[0]), one[1]) if type(one) is list else (str(one),) * 2 for one in shown]

    @property
    def ids(self) -> list[str]:
        return read_ids(self._ids)

    @property
    def experiment(self) -> LoggedExposure | None:
        if self._experiment is None:
            return None
        detail = msgspec.json.decode(self._experiment_detail)
        return LoggedExposure(self._experiment, self._experiment_version, self._arm, detail)

    @property
    def capture(self) -> bytes | None:
        """The request as JSON. Like `features`, it is read only with `captured=True`."""
        return self._capture and zlib.decompress(self._capture)

    @property
    def features(self) -> bytes | None:
        return self._features and zlib.decompress(self._features)


_COLUMN_FIELDS = LoggedRequest.__struct_fields__[: LoggedRequest.__struct_fields__.index("events")]
_WHOLE = [requests.c[name.lstrip("_")] for name in _COLUMN_FIELDS]
UNCAPTURED_COLUMNS = [*_WHOLE[:-2], null().label("capture"), null().label("features")]
EVENT_COLUMNS = [
    feedback.c[name] for name in ("item_id", "type", "time", "dwell_ms", "value", "seq")
]


def of_request(table: Table) -> ColumnElement[bool]:
    """Joins feedback or shadows to their request."""
    return and_(table.c.request_id == requests.c.request_id, table.c.tenant == requests.c.tenant)


def read_ids(stored: str, most: int | None = None) -> list[str]:
    """Decode the column `ids` to the strings that feedback names them by."""
    return [str(one[0] if type(one) is list else one) for one in msgspec.json.decode(stored)[:most]]


def read_requests(
    connection: Connection,
    tenant: str,
    *,
    start: float = 0,
    end: float = inf,
    captured: bool = False,
    answered: bool = False,
    backwards: bool = False,
    imported: bool | None = None,
) -> Iterator[LoggedRequest]:
    """A tenant's requests from `start` up to `end`, oldest first, in constant memory.

    `answered` keeps only those that have feedback, and `backwards` gives the latest first.
    `imported` keeps only those that were imported, or only those that were served.
    """
    order = requests.c.time, requests.c.seq
    page_rows = CAPTURE_PAGE_ROWS if captured else PAGE_ROWS
    now = time.time()
    wanted = (
        select(*(_WHOLE if captured else UNCAPTURED_COLUMNS))
        # `+ 0` keeps the query planner from choosing the index on expiry.
        .where(requests.c.tenant == tenant, requests.c.expires + 0 > now)
        .where(requests.c.time >= start if backwards else requests.c.time < end)
        .order_by(*(column.desc() if backwards else column for column in order))
        .limit(page_rows)
    )
    if captured:
        wanted = wanted.where(requests.c.capture.is_not(None))
    if imported is not None:
        wanted = wanted.where(requests.c.imported == imported)
    if answered:
        wanted = wanted.where(select(feedback.c.seq).where(of_request(feedback)).exists())

    after = (float(end if backwards else start), 0)
    while True:
        onward = tuple_(*order) < after if backwards else tuple_(*order) > after
        rows = connection.execute(wanted.where(onward))
        page = [LoggedRequest(*row) for row in rows.all()]
        events = _read_events(connection, tenant, page)
        for request in page:
            request.events = events.get(request.request_id, ())
            yield request
        if len(page) < page_rows:
            return
        after = (page[-1].time, page[-1].seq)


def _read_events(
    connection: Connection, tenant: str, page: list[LoggedRequest]
) -> dict[str, list[LoggedEvent]]:
    theirs = (
        select(feedback.c.request_id, *EVENT_COLUMNS)
        .where(feedback.c.request_id.in_([request.request_id for request in page]))
        .where(feedback.c.tenant == tenant)
        .order_by(feedback.c.seq + 0)
    )
    events = defaultdict(list)
    for request_id, *event in connection.execute(theirs).all():
        events[request_id].append(LoggedEvent(*event))
    return events
