"""Reads the request log, joined with its feedback.

Call `read_requests` inside `Database.report` or `read_sync`.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, and_, null, select, tuple_

from gateway.storage.log_entries import LoggedExposure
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
    _experiment_version: str
    _arm: str
    _experiment_detail: str
    _ids: str
    _capture: bytes | None
    _features: bytes | None
    events: Sequence[LoggedEvent] = ()
    """In the order of arrival."""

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


class Cursor(NamedTuple):
    """A place in the log. The default is its beginning.

    Writers take a lock, so a row never becomes visible after one with a higher number.
    """

    request: int = 0
    event: int = 0


_WHOLE = [requests.c[name.lstrip("_")] for name in LoggedRequest.__struct_fields__[:-1]]
_UNCAPTURED = [*_WHOLE[:-2], null().label("capture"), null().label("features")]
_EVENT = [feedback.c[name] for name in ("item_id", "type", "time", "dwell_ms", "value")]

ITS_REQUEST = and_(
    feedback.c.request_id == requests.c.request_id, feedback.c.tenant == requests.c.tenant
)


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
) -> Iterator[LoggedRequest]:
    """A tenant's requests from `start` up to `end`, oldest first, in constant memory.

    `answered` keeps only those that have feedback, and `backwards` gives the latest first.
    """
    order = requests.c.time, requests.c.seq
    page_rows = CAPTURE_PAGE_ROWS if captured else PAGE_ROWS
    now = time.time()
    wanted = (
        select(*(_WHOLE if captured else _UNCAPTURED))
        # `+ 0` keeps the query planner from choosing the index on expiry.
        .where(requests.c.tenant == tenant, requests.c.expires + 0 > now)
        .where(requests.c.time >= start if backwards else requests.c.time < end)
        .order_by(*(column.desc() if backwards else column for column in order))
        .limit(page_rows)
    )
    if captured:
        wanted = wanted.where(requests.c.capture.is_not(None))
    if answered:
        wanted = wanted.where(select(feedback.c.seq).where(ITS_REQUEST).exists())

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
        select(feedback.c.request_id, *_EVENT)
        .where(feedback.c.request_id.in_([request.request_id for request in page]))
        .where(feedback.c.tenant == tenant)
        .order_by(feedback.c.seq + 0)
    )
    events = defaultdict(list)
    for request_id, *event in connection.execute(theirs).all():
        events[request_id].append(LoggedEvent(*event))
    return events
