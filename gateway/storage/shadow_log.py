"""The results of shadow runs, saved in batches like the request log that they belong to."""

import asyncio
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.storage.database import Database
from gateway.storage.erasure import without_erased
from gateway.storage.periodic import PeriodicTask
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.request_log import BATCH_ROWS, FLUSH_INTERVAL_S
from gateway.storage.sql import insert_new, lock
from gateway.storage.tables import requests, shadows
from gateway.storage.units import DAY_S

MAX_BYTES = 8 * 2**20
ENTRY_BYTES = 300
"""What an entry takes in memory, apart from its texts."""


class ShadowEntry(NamedTuple):
    tenant: str
    request_id: str
    user_id: str | None
    """Not stored. It tells whether the user was erased while the shadow ran."""
    time: float
    """The request's."""
    retention_days: float
    result: str
    session_id: str | None = None
    """Not stored either."""

    @property
    def size(self) -> int:
        return ENTRY_BYTES + len(self.result) + len(self.user_id or "") + len(self.session_id or "")


class ShadowLog:
    """An entry that finds no room is not counted here: its request's row shows it to be missing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: list[ShadowEntry] = []
        self._bytes = 0
        self._flushing = asyncio.Lock()
        self._writer = PeriodicTask(self.flush, FLUSH_INTERVAL_S)

    async def start(self) -> None:
        self._writer.start()

    async def close(self) -> None:
        await self._writer.close()

    def add(self, entry: ShadowEntry) -> None:
        if self._bytes + entry.size <= MAX_BYTES:
            self._queue.append(entry)
            self._bytes += entry.size

    async def flush(self) -> None:
        """If this raises `StorageUnavailable`, the entries stay queued."""
        async with self._flushing:
            for _ in range(0, len(self._queue), BATCH_ROWS):
                batch = self._queue[:BATCH_ROWS]
                await self._database.run(partial(_insert, entries=batch))
                del self._queue[: len(batch)]
                self._bytes -= sum(entry.size for entry in batch)


def _insert(connection: Connection, entries: list[ShadowEntry]) -> None:
    lock(connection, requests.name)
    pseudonyms = Pseudonyms.load(connection)
    rows = [
        entry._asdict()
        | {
            "user_hash": entry.user_id and pseudonyms.of(entry.tenant, entry.user_id),
            "session_hash": entry.session_id and pseudonyms.of(entry.tenant, entry.session_id),
            "expires": entry.time + entry.retention_days * DAY_S,
        }
        for entry in entries
    ]
    columns = [column.name for column in shadows.c if not column.primary_key]
    kept = [{name: row[name] for name in columns} for row in without_erased(connection, rows)]
    insert_new(connection, shadows, kept)
