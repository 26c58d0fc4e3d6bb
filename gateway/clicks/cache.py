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
KEYS_A_STATEMENT = 1000
MAX_CHANGES = 20_000
"""If more rows have changed than this, the cache starts afresh."""


class RowKey(NamedTuple):
    tenant: str
    key: int

    def __str__(self) -> str:
        return f"clicks:{self.tenant}/{self.key}"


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

    def prefetch(self, keys: Sequence[RowKey]) -> None:
        """Have these rows join the next read, which spares most requests one of their own."""
        for key in keys:
            if str(key) not in self._memory:
                self._queue(key)

    async def get(self, keys: Sequence[RowKey], wait_s: float) -> list[bytes] | None:
        """The rows, or None if one is not cached and cannot be read in time."""
        rows = [self._memory.load(str(key)) for key in keys]
        if None in rows:
            reads = {
                key: self._queue(key) for key, row in zip(keys, rows, strict=True) if row is None
            }
            self._task.wake()
            if self._database.available:
                await asyncio.wait(reads.values(), timeout=max(wait_s, 0))
            found = {key: read.result() for key, read in reads.items() if read.done()}
            rows = [found.get(key, row) for key, row in zip(keys, rows, strict=True)]
        return None if None in rows else rows  # type: ignore[return-value]

    async def refresh(self) -> None:
        """Read anew the cached rows that have changed."""
        await self._load(with_changes=True)

    def _queue(self, key: RowKey) -> "asyncio.Future[bytes | None]":
        """Requests that miss at the same time share one read."""
        if key not in self._waiting:
            self._waiting[key] = asyncio.get_running_loop().create_future()
        return self._waiting[key]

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
                    self._memory.store(str(key), row, TTL_S)
            finally:
                for key in missed:
                    self._waiting.pop(key).set_result(rows.get(key))

    def _read(self, connection: Connection, missed: list[RowKey], with_changes: bool) -> _Read:
        """Runs in a thread, and changes nothing."""
        since = self._version
        version = since if since is not None and not with_changes else _read_version(connection)
        changed: list[RowKey] = []
        if since is not None and version > since:
            changed = read_all(connection, _CHANGED, RowKey, first=since + 1, last=version)
        was_restored = version < (since or 0)
        starts_afresh = was_restored or len(changed) > MAX_CHANGES
        keys = missed + [key for key in changed if not starts_afresh and str(key) in self._memory]
        found = _read_rows(connection, [one.key for one in keys])
        return _Read({one: found.get(one.key, b"") for one in keys}, version, starts_afresh)


_VERSION = select(aggregation.c.version)
_ROWS = select(click_counts.c.key, click_counts.c.value).where(
    click_counts.c.key.in_(bindparam("keys"))
)
_CHANGED = (
    select(click_counts.c.tenant, click_counts.c.key)
    .where(click_counts.c.version.between(bindparam("first"), bindparam("last")))
    .limit(MAX_CHANGES + 1)
)


def _read_version(connection: Connection) -> int:
    version: int = connection.execute(_VERSION).scalar_one()
    return version


def _read_rows(connection: Connection, keys: Sequence[int]) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    for first in range(0, len(keys), KEYS_A_STATEMENT):
        chosen = {"keys": keys[first : first + KEYS_A_STATEMENT]}
        found.update(connection.execute(_ROWS, chosen).all())
    return found
