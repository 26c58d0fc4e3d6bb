"""Writes the request log, and the results of shadow runs. `log_reader` reads them."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gateway.storage.batch_writer import BatchWriter
from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.log_entries import LogEntry, pack, to_row
from gateway.storage.periodic import PeriodicTask
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.retention import PurgeHorizon, purge_batch
from gateway.storage.tables import requests, shadows

PURGE_INTERVAL_S = 30.0
PURGE_PAUSE_S = 0.05
SHADOW_OVERHEAD_BYTES = 300
"""What a shadow's entry takes in memory, apart from its texts."""


class RequestLog(BatchWriter[bytes]):
    """Queues packed entries, and purges whatever has expired."""

    table = requests

    def __init__(
        self, database: Database, *, max_rows: int = 100_000, max_bytes: int = 64 * 2**20
    ) -> None:
        super().__init__(database, max_rows=max_rows, max_bytes=max_bytes)
        self._purger = PeriodicTask(self.purge, PURGE_INTERVAL_S)
        self._horizon = PurgeHorizon()
        self.dropped_captures = 0
        """Entries that were kept without their capture, because the queue was half full."""

    async def start(self) -> None:
        if self._database.available:
            with suppress(StorageUnavailable):
                await self.flush()  # Loads the pseudonyms' key before any traffic.
        await super().start()
        self._purger.start()
        self._purger.wake()

    async def close(self) -> None:
        await asyncio.gather(super().close(), self._purger.close())

    def add(self, entry: LogEntry) -> None:
        """Queue an entry. This never waits, and never raises."""
        if entry.retention_days <= 0:
            return
        captured = len(entry.capture or b"") + len(entry.features or b"")
        if captured and self._bytes + captured > self._max_bytes // 2:
            entry = msgspec.structs.replace(entry, capture=None, features=None)
            self.dropped_captures += 1
        try:
            self._enqueue(pack(entry))
        except (TypeError, RecursionError) as error:
            self._reject(error)

    async def purge(self) -> None:
        """Delete expired requests, captures and feedback."""
        while not self._purger.closing:
            if not await self._database.run(lambda c: purge_batch(c, self._horizon.advance(c))):
                return
            await asyncio.sleep(PURGE_PAUSE_S)

    def _size(self, entry: bytes) -> int:
        return len(entry)

    def _to_row(self, entry: bytes, pseudonyms: Pseudonyms) -> dict[str, Any]:
        return to_row(entry, pseudonyms)


class ShadowEntry(NamedTuple):
    """The user's and session's ids are not stored. They tell whether either was erased since."""

    tenant: str
    request_id: str
    user_id: str | None
    time: float
    """When the request arrived."""
    retention_days: float
    result: str
    session_id: str | None = None


class ShadowLog(BatchWriter[ShadowEntry]):
    table = shadows

    def __init__(self, database: Database) -> None:
        super().__init__(database, max_bytes=8 * 2**20)

    def add(self, entry: ShadowEntry) -> None:
        self._enqueue(entry)

    def _size(self, entry: ShadowEntry) -> int:
        return SHADOW_OVERHEAD_BYTES + sum(len(part) for part in entry if isinstance(part, str))

    def _to_row(self, entry: ShadowEntry, pseudonyms: Pseudonyms) -> dict[str, Any]:
        return entry._asdict() | {
            "user_hash": pseudonyms.of(entry.tenant, entry.user_id),
            "session_hash": pseudonyms.of(entry.tenant, entry.session_id),
            "expires": entry.time + entry.retention_days * DAY_S,
        }
