"""The request log's writer: a bounded queue, saved in batches away from the request path."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial

import msgspec
import structlog
from sqlalchemy import Connection

from gateway.storage.database import Database
from gateway.storage.erasure import without_erased
from gateway.storage.errors import StorageUnavailable
from gateway.storage.log_entries import LogEntry, pack, to_row
from gateway.storage.periodic import PeriodicTask
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.retention import PurgeHorizon, purge_batch
from gateway.storage.sql import insert_new, lock
from gateway.storage.tables import requests

FLUSH_INTERVAL_S = 0.25
BATCH_ROWS = 500
BATCH_BYTES = 4 * 2**20
PURGE_INTERVAL_S = 30.0
PURGE_PAUSE_S = 0.05

log = structlog.get_logger()


class RequestLog:
    """Also purges whatever has expired. To read the log, see `log_reader`."""

    def __init__(
        self, database: Database, *, max_rows: int = 100_000, max_bytes: int = 64 * 2**20
    ) -> None:
        self._database = database
        self._max_rows = max_rows
        self._max_bytes = max_bytes
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._pseudonyms: Pseudonyms | None = None
        self._flushing = asyncio.Lock()
        self._writer = PeriodicTask(self.flush, FLUSH_INTERVAL_S)
        self._purger = PeriodicTask(self.purge, PURGE_INTERVAL_S)
        self._horizon = PurgeHorizon()
        self._reported_drops = 0
        self.dropped = 0
        """Entries that will never be written."""
        self.dropped_captures = 0
        """Entries that were kept without their capture, for want of room."""

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def start(self) -> None:
        if self._database.available:
            with suppress(StorageUnavailable):
                await self.flush()
        self._writer.start()
        self._purger.start()
        self._purger.wake()

    async def close(self) -> None:
        await asyncio.gather(self._writer.close(), self._purger.close())
        self.dropped += len(self._queue)
        self._queue.clear()
        self._report_drops()

    def add(self, entry: LogEntry) -> None:
        """Never waits, and never raises."""
        if entry.retention_days <= 0:
            return
        captured = len(entry.capture or b"") + len(entry.features or b"")
        if captured and self._bytes + captured > self._max_bytes // 2:
            entry = msgspec.structs.replace(entry, capture=None, features=None)
            self.dropped_captures += 1
        try:
            packed = pack(entry)
        except (TypeError, RecursionError) as error:
            self._reject(error)
            return
        if len(self._queue) >= self._max_rows or self._bytes + len(packed) > self._max_bytes:
            self.dropped += 1
            return
        self._queue.append(packed)
        self._bytes += len(packed)

    async def flush(self) -> None:
        """Write what is queued now. If this raises `StorageUnavailable`, it stays queued."""
        async with self._flushing:
            if self._pseudonyms is None:
                self._pseudonyms = await self._database.run(Pseudonyms.load)
            left = len(self._queue)
            while left > 0:
                batch = self._next_batch()
                await self._write(batch, self._pseudonyms)
                for _ in batch:
                    self._bytes -= len(self._queue.popleft())
                left -= len(batch)
            self._report_drops()

    async def purge(self) -> None:
        """Delete expired requests, captures and feedback."""
        while not self._purger.closing:
            if not await self._database.run(lambda c: purge_batch(c, self._horizon.advance(c))):
                return
            await asyncio.sleep(PURGE_PAUSE_S)

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        for packed in self._queue:
            batch.append(packed)
            size += len(packed)
            if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
                break
        return batch

    async def _write(self, batch: list[bytes], pseudonyms: Pseudonyms) -> None:
        """An entry that cannot be stored is found by halving, and the others are kept."""
        try:
            rows = await asyncio.to_thread(lambda: [to_row(item, pseudonyms) for item in batch])
            await self._database.run(partial(_insert, rows=rows))
        except StorageUnavailable:
            raise
        except Exception as error:
            if len(batch) == 1:
                self._reject(error)
                return
            await self._write(batch[: len(batch) // 2], pseudonyms)
            await self._write(batch[len(batch) // 2 :], pseudonyms)

    def _reject(self, error: Exception) -> None:
        self.dropped += 1
        log.error("log_entry_unstorable", reason=type(error).__name__)

    def _report_drops(self) -> None:
        if self.dropped > self._reported_drops:
            log.warning("log_entries_dropped", count=self.dropped - self._reported_drops)
            self._reported_drops = self.dropped


def _insert(connection: Connection, rows: list[dict[str, object]]) -> None:
    lock(connection, requests.name)  # Rows become visible in the order of their numbers.
    insert_new(connection, requests, without_erased(connection, rows))
