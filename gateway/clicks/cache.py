"""A worker's cache of the `click_counts` rows that its requests use, for all tenants.

A row is read when a request first needs it, and again whenever the aggregator changes it.
"""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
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


class CountsCache:
    """Reads take turns, so an older value never replaces a newer. A missing row is `b""`."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._memory = BoundedMemory(max_bytes)
        self._version: int | None = None
        """The aggregator's, when changes were last looked for. None until a row is cached."""
        self._waiting: dict[RowKey, asyncio.Future[bytes | None]] = {}
        self._reading = asyncio.Lock()
        self._loader = PeriodicTask(self._load, REFRESH_S)
        self._refresher = PeriodicTask(self.refresh, REFRESH_S)

    async def start(self) -> None:
        self._loader.start()
        self._refresher.start()

    async def close(self) -> None:
        await asyncio.gather(self._loader.close(), self._refresher.close())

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
            self._loader.wake()
            if self._database.available:
                await asyncio.wait(reads.values(), timeout=max(wait_s, 0))
            found = {key: read.result() for key, read in reads.items() if read.done()}
            rows = [found.get(key, row) for key, row in zip(keys, rows, strict=True)]
        return None if None in rows else rows  # type: ignore[return-value]

    async def refresh(self) -> None:
        """Read anew the cached rows that have changed."""
        if self._version is None or self._refresher.closing:
            return
        async with self._reading:
            version, changed = await self._database.read(partial(_changes, since=self._version))
            was_restored = version < self._version
            if was_restored or len(changed) > MAX_CHANGES:
                self._memory = BoundedMemory(self._max_bytes)
            elif cached := [key for key in changed if str(key) in self._memory]:
                await self._fetch(cached)
            self._version = version

    def _queue(self, key: RowKey) -> "asyncio.Future[bytes | None]":
        """Requests that miss at the same time share one read."""
        if key not in self._waiting:
            self._waiting[key] = asyncio.get_running_loop().create_future()
        return self._waiting[key]

    async def _load(self) -> None:
        async with self._reading:
            keys, rows = list(self._waiting), {}
            try:
                if keys and self._version is None:
                    self._version = await self._database.read(_read_version)
                rows = await self._fetch(keys) if keys else {}
            finally:
                for key in keys:
                    self._waiting.pop(key).set_result(rows.get(key))

    async def _fetch(self, keys: Collection[RowKey]) -> dict[RowKey, bytes]:
        found = await self._database.read(partial(_read_rows, keys=[one.key for one in keys]))
        rows = {one: found.get(one.key, b"") for one in keys}
        for one, row in rows.items():
            self._memory.store(str(one), row, TTL_S)
        return rows


_VERSION = select(aggregation.c.version)
_ROWS = select(click_counts.c.key, click_counts.c.value).where(
    click_counts.c.key.in_(bindparam("keys"))
)


def _read_version(connection: Connection) -> int:
    version: int = connection.execute(_VERSION).scalar_one()
    return version


def _changes(connection: Connection, since: int) -> tuple[int, list[RowKey]]:
    if (version := _read_version(connection)) == since:
        return version, []
    changed = select(click_counts.c.tenant, click_counts.c.key)
    changed = changed.where(click_counts.c.version.between(since + 1, version))
    return version, read_all(connection, changed.limit(MAX_CHANGES + 1), RowKey)


def _read_rows(connection: Connection, keys: Sequence[int]) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    for first in range(0, len(keys), KEYS_A_STATEMENT):
        chosen = {"keys": keys[first : first + KEYS_A_STATEMENT]}
        found.update(connection.execute(_ROWS, chosen).all())
    return found
