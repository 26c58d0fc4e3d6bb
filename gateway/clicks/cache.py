"""A worker's cache of the `click_counts` rows that its requests use, for all tenants.

A row is read when a request first needs it, and again whenever the aggregator changes it.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from gateway.storage.clock import HOUR_S
from gateway.storage.database import Database
from gateway.storage.periodic import PeriodicTask
from gateway.storage.sql import read_all
from gateway.storage.tables import aggregation, click_counts
from providers.resilience.store import BoundedMemory

REFRESH_S = 0.25
TTL_S = 6 * HOUR_S
MAX_CHANGES = 20_000
"""If more rows have changed than this, the cache starts afresh."""


RowKey = tuple[str, int]
"""The tenant, and the row's key."""
RowLookup = bytes | asyncio.Future[bytes | None]
"""A cached row, or its read, which gives None if it fails."""


class _Read(NamedTuple):
    rows: dict[RowKey, bytes]
    version: int
    """The aggregator's. The cached rows that had changed by then are among `rows`."""
    starts_afresh: bool


class CountsCache:
    """Reads take turns, so an older value never replaces a newer. A missing row is `b""`."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._memory = BoundedMemory(max_bytes)
        self._version: int | None = None
        """The aggregator's, when changes were last looked for. None until a row is cached."""
        self._refreshed_at = -inf
        self._waiting: dict[RowKey, asyncio.Future[bytes | None]] = {}
        self._reading = asyncio.Lock()
        self._task = PeriodicTask(self._step, REFRESH_S)

    async def start(self) -> None:
        self._task.start()

    async def close(self) -> None:
        await self._task.close()

    def look_up(self, tenant: str, key: int) -> RowLookup:
        """A row that is not cached joins the next read, which all who miss it share."""
        if (row := self._memory.load(_name(tenant, key))) is not None:
            return row
        if (read := self._waiting.get((tenant, key))) is None:
            read = self._waiting[tenant, key] = asyncio.Future()
        return read

    async def wait(self, lookups: Sequence[RowLookup], wait_s: float) -> list[bytes] | None:
        """The rows, or None if one cannot be read in time."""
        if reads := [one for one in lookups if not isinstance(one, bytes) and not one.done()]:
            self._task.wake()
            if self._database.available:
                await asyncio.wait(reads, timeout=max(wait_s, 0))
        rows = list(map(_row, lookups))
        return None if None in rows else rows  # type: ignore[return-value]

    async def refresh(self) -> None:
        """Read anew the cached rows that have changed."""
        await self._load(with_changes=True)

    async def _step(self) -> None:
        is_due = time.monotonic() - self._refreshed_at >= REFRESH_S and not self._task.closing
        await self._load(with_changes=is_due)

    async def _load(self, *, with_changes: bool) -> None:
        """Misses and changes share a trip to the database, which costs more than their rows."""
        async with self._reading:
            missed = list(self._waiting)
            rows: dict[RowKey, bytes] = {}
            if not (missed or (with_changes and self._version is not None)):
                return
            if with_changes:
                self._refreshed_at = time.monotonic()
            try:
                read = partial(self._read, missed=missed, with_changes=with_changes)
                rows, self._version, starts_afresh = await self._database.read(read)
                if starts_afresh:
                    self._memory = BoundedMemory(self._max_bytes)
                for key, row in rows.items():
                    self._memory.store(_name(*key), row, TTL_S)
            finally:
                for key in missed:
                    self._waiting.pop(key).set_result(rows.get(key))

    def _read(self, connection: Connection, missed: list[RowKey], with_changes: bool) -> _Read:
        """Runs in a thread, and changes nothing."""
        since = self._version
        version = since if since is not None and not with_changes else _read_version(connection)
        changed: list[RowKey] = []
        if since is not None and version > since:
            changed = read_all(connection, _CHANGED, tuple[str, int], first=since + 1, last=version)
        was_restored = version < (since or 0)
        starts_afresh = was_restored or len(changed) > MAX_CHANGES
        stale = [] if starts_afresh else [one for one in changed if _name(*one) in self._memory]
        found = _read_rows(connection, [key for _, key in missed + stale])
        rows = {(tenant, key): found.get(key, b"") for tenant, key in missed + stale}
        return _Read(rows, version, starts_afresh)


def _row(lookup: RowLookup) -> bytes | None:
    if isinstance(lookup, bytes):
        return lookup
    return lookup.result() if lookup.done() else None


def _name(tenant: str, key: int) -> str:
    return f"clicks:{tenant}/{key}"


_VERSION = select(aggregation.c.version)
_CHANGED = (
    select(click_counts.c.tenant, click_counts.c.key)
    .where(click_counts.c.version.between(bindparam("first"), bindparam("last")))
    .limit(MAX_CHANGES + 1)
)


def _read_version(connection: Connection) -> int:
    version: int = connection.execute(_VERSION).scalar_one()
    return version


def _read_rows(connection: Connection, keys: Sequence[int]) -> dict[int, bytes]:
    if not keys:
        return {}
    # Plain SQL: building this statement with SQLAlchemy costs more than running it.
    listed = ", ".join(map(str, keys))
    statement = f"SELECT key, value FROM click_counts WHERE key IN ({listed})"
    return dict(connection.exec_driver_sql(statement).all())
