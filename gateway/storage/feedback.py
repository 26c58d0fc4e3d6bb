"""What shoppers did with the results, stored before it is acknowledged."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field
from sqlalchemy import Connection

from gateway.storage.clock import DAY_S, timestamp
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.periodic import PeriodicTask
from gateway.storage.sql import insert_new, lock, storable
from gateway.storage.tables import feedback
from policies.request.search import RequestModel
from providers.scheduling.yielding import Yielder

MAX_EVENTS = 10_000
"""The most events that one call should carry."""

BATCH_EVENTS = 2000
EVENTS_BETWEEN_YIELDS = 100
WAITING_EVENTS = 50_000
"""Divided equally between the tenants that have events waiting."""
MAX_PAUSE_S = 1.0
WAIT_S = 3.0


def _as_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("give a string or a whole number")
    return str(value)


def _length(maximum: int) -> Any:
    return Field(min_length=1, max_length=maximum)


_Key = Annotated[str, _length(256), BeforeValidator(_as_text), AfterValidator(storable)]
_ItemId = Annotated[str, _length(4096), BeforeValidator(_as_text), AfterValidator(storable)]


class FeedbackEvent(RequestModel):
    model_config = ConfigDict(frozen=True, strict=False)

    request_id: _Key
    """From the answer in which the item was served."""
    id: _ItemId
    """The item's. Ids compare as strings."""
    type: Literal["click", "cart", "purchase"]
    event_id: _Key | None = None
    """Your own unique id for the event, which makes it safe to send again."""
    at: datetime | None = None
    """ISO 8601 (UTC unless it names a zone) or Unix time. Default, and at the latest: now."""
    dwell_ms: Annotated[float, Field(ge=0)] | None = None
    """How long the shopper stayed on the item."""
    value: Annotated[float, Field(ge=0)] | None = None
    """What the cart or purchase was worth."""


class _Submission(NamedTuple):
    rows: list[dict[str, Any]]
    stored: asyncio.Future[None]


class FeedbackStore:
    """Stores events by group commit: calls that arrive during one commit share the next.

    Unlike a `BatchWriter`, it makes callers wait, and serves tenants round-robin.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, deque[_Submission]] = {}
        """By tenant, with the next to be served first."""
        self._waiting_events: Counter[str] = Counter()
        self._paused: set[str] = set()
        self._writer = PeriodicTask(self._write_waiting, interval_s=60)

    async def start(self) -> None:
        self._writer.start()

    async def close(self) -> None:
        await self._writer.close()

    async def add(
        self, tenant: str, events: Sequence[FeedbackEvent], retention_days: float
    ) -> None:
        """Store events, and return once all are durable. Raises `StorageUnavailable`."""
        if not events or retention_days <= 0:
            return
        now, yielder, rows = time.time(), Yielder(), []
        for number, event in enumerate(events, 1):
            rows.append(_row(tenant, event, now, retention_days))
            if number % EVENTS_BETWEEN_YIELDS == 0:
                await yielder.maybe_yield()
        share = WAITING_EVENTS / max(len(self._waiting), 1)
        if self._writer.closing or self._waiting_events[tenant] >= share:
            raise StorageUnavailable("feedback cannot be stored just now")
        stored = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(_Submission(rows, stored))
        self._waiting_events[tenant] += len(rows)
        self._writer.wake()
        try:
            await asyncio.wait_for(stored, WAIT_S)
        except TimeoutError:
            raise StorageUnavailable(f"feedback was not stored within {WAIT_S:g} s") from None

    def _next_batch(self) -> list[_Submission]:
        """Take one call from each tenant in turn. A large call never joins small ones before it."""
        batch: list[_Submission] = []
        room, paused = BATCH_EVENTS, set() if self._writer.closing else self._paused
        while tenant := next((name for name in self._waiting if name not in paused), None):
            if batch and len(self._waiting[tenant][0].rows) > room:
                break
            queue = self._waiting.pop(tenant)
            submission = queue.popleft()
            self._waiting_events[tenant] -= len(submission.rows)
            if queue:
                self._waiting[tenant] = queue
            if not submission.stored.done():  # Otherwise its caller has timed out.
                batch.append(submission)
                room -= len(submission.rows)
        return batch

    async def _write_waiting(self) -> None:
        while batch := self._next_batch():
            rows = [row for submission in batch for row in submission.rows]
            failure, began = None, time.monotonic()
            try:
                await self._database.run(partial(_insert, rows=rows), timeout_s=WAIT_S)
            except Exception as error:
                failure = error
            for stored in (one.stored for one in batch if not one.stored.done()):
                if failure:
                    stored.set_exception(failure)
                else:
                    stored.set_result(None)
            tenant, count = Counter(row["tenant"] for row in rows).most_common(1)[0]
            if count > BATCH_EVENTS / 2:
                self._pause(tenant, min(time.monotonic() - began, MAX_PAUSE_S))

    def _pause(self, tenant: str, seconds: float) -> None:
        """Pass over a tenant for a while. Other workers poll for SQLite's lock, and would never
        find it free between one tenant's large commits."""

        def resume() -> None:
            self._paused.discard(tenant)
            self._writer.wake()

        self._paused.add(tenant)
        asyncio.get_running_loop().call_later(seconds, resume)


def _row(tenant: str, event: FeedbackEvent, now: float, retention_days: float) -> dict[str, Any]:
    return {
        "tenant": tenant,
        "request_id": event.request_id,
        "event_id": event.event_id,
        "item_id": event.id,
        "type": event.type,
        "time": min(timestamp(event.at), now) if event.at else now,
        "dwell_ms": event.dwell_ms,
        "value": event.value,
        "received": now,
        "expires": now + retention_days * DAY_S,
    }


def _insert(connection: Connection, rows: list[dict[str, Any]]) -> None:
    lock(connection, feedback.name)  # Rows become visible in the order of their numbers.
    insert_new(connection, feedback, rows)
