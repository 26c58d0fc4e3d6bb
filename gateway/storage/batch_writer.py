"""A bounded queue that is written to the database in batches, away from the request path."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, ClassVar, Generic, TypeVar

import structlog
from sqlalchemy import Connection, Table

from gateway.storage.database import Database
from gateway.storage.erasure import without_erased
from gateway.storage.errors import StorageUnavailable
from gateway.storage.periodic import PeriodicTask
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import insert_new, lock
from gateway.storage.tables import requests

Entry = TypeVar("Entry")

FLUSH_INTERVAL_S = 0.25
BATCH_ROWS = 500
BATCH_BYTES = 4 * 2**20

log = structlog.get_logger()


class BatchWriter(ABC, Generic[Entry]):
    """Drops what does not fit in the queue, and the entries of users who were erased meanwhile."""

    table: ClassVar[Table]

    def __init__(self, database: Database, *, max_rows: int = 100_000, max_bytes: int) -> None:
        self._database = database
        self._max_rows = max_rows
        self._max_bytes = max_bytes
        self._queue: deque[Entry] = deque()
        self._bytes = 0
        self._pseudonyms: Pseudonyms | None = None
        self._flushing = asyncio.Lock()
        self._flusher = PeriodicTask(self.flush, FLUSH_INTERVAL_S)
        self._reported_drops = 0
        self.dropped = 0
        """Entries that will never be written."""

    @abstractmethod
    def _size(self, entry: Entry) -> int:
        """The bytes that an entry takes in memory."""

    @abstractmethod
    def _to_row(self, entry: Entry, pseudonyms: Pseudonyms) -> dict[str, Any]:
        """The table's columns, and any others that `without_erased` reads. Runs in a thread."""

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def start(self) -> None:
        self._flusher.start()

    async def close(self) -> None:
        await self._flusher.close()
        self.dropped += len(self._queue)
        self._queue.clear()
        self._report_drops()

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
                    self._bytes -= self._size(self._queue.popleft())
                left -= len(batch)
            self._report_drops()

    def _enqueue(self, entry: Entry) -> None:
        size = self._size(entry)
        if len(self._queue) >= self._max_rows or self._bytes + size > self._max_bytes:
            self.dropped += 1
        else:
            self._queue.append(entry)
            self._bytes += size

    def _next_batch(self) -> list[Entry]:
        batch, size = [], 0
        for entry in self._queue:
            batch.append(entry)
            size += self._size(entry)
            if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
                break
        return batch

    async def _write(self, batch: list[Entry], pseudonyms: Pseudonyms) -> None:
        """Store a batch. An entry that cannot be stored is found by bisection, and dropped."""
        try:
            rows = await asyncio.to_thread(lambda: [self._to_row(one, pseudonyms) for one in batch])
            await self._database.run(lambda connection: self._insert(connection, rows))
        except StorageUnavailable:
            raise
        except Exception as error:
            if len(batch) == 1:
                self._reject(error)
                return
            await self._write(batch[: len(batch) // 2], pseudonyms)
            await self._write(batch[len(batch) // 2 :], pseudonyms)

    def _insert(self, connection: Connection, rows: list[dict[str, Any]]) -> None:
        # The lock keeps erasures out, and makes rows visible in the order of their numbers.
        lock(connection, requests.name)
        insert_new(connection, self.table, without_erased(connection, rows))

    def _reject(self, error: Exception) -> None:
        self.dropped += 1
        log.error("log_entry_unstorable", table=self.table.name, reason=type(error).__name__)

    def _report_drops(self) -> None:
        if count := self.dropped - self._reported_drops:
            log.warning("log_entries_dropped", table=self.table.name, count=count)
            self._reported_drops = self.dropped
