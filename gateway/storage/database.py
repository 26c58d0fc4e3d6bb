"""Runs SQL away from the event loop, and turns every kind of outage into one error."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, InternalError

from gateway.storage.engines import (
    CHECKPOINT_PAGES,
    SqliteFile,
    begin_writing,
    is_refusal,
    limit_statements,
    postgresql_engine,
    sqlite_engine,
)
from gateway.storage.errors import StorageMisconfigured, StorageRefused, StorageUnavailable
from gateway.storage.interrupter import Interrupter
from gateway.storage.migrations.upgrade import upgrade
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import FAN_OUT

T = TypeVar("T")
SqlTask = Callable[[Connection], T]

FILE_NAME = "gateway.sqlite3"
MAX_MIGRATION_S = 3600

log = structlog.get_logger()


class Database:
    """Runs functions of a connection, in separate thread pools for writes, reads and reports.

    A function may be run a second time, if its connection broke before anything was committed.
    """

    def __init__(
        self, data_dir: Path, url: str | None = None, *, checkpoint_pages: int = CHECKPOINT_PAGES
    ) -> None:
        """PostgreSQL at `url`, or else SQLite in `data_dir`. Nothing is connected yet."""
        self.location = data_dir.absolute(), url
        """For another process to open the same database."""
        self._engine = engine = (
            postgresql_engine(url) if url else sqlite_engine(data_dir / FILE_NAME, checkpoint_pages)
        )
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._file = SqliteFile(Path(str(engine.url.database))) if self._is_sqlite else None
        self._writers = ThreadPoolExecutor(1 if self._is_sqlite else 6, "database-write")
        self._readers = ThreadPoolExecutor(2, "database-read")
        self._reporters = ThreadPoolExecutor(2, "database-report")
        self._fan_out = ThreadPoolExecutor(4, "database-fan-out")
        self._migrating = threading.Lock()
        self._migrated = False
        self._writes_fail = False
        self.available = True
        """False from a failure to the next success. A database that is full, locked or read-only
        still answers reads, so after a failed write only a write counts as a success."""

    async def start(self) -> None:
        """Migrate. If PostgreSQL cannot be reached, that is left for when it can."""
        try:
            await self.read(lambda _: None, timeout_s=MAX_MIGRATION_S if self._is_sqlite else 60)
        except StorageUnavailable as error:
            if self._is_sqlite or isinstance(error, StorageMisconfigured):
                raise

    async def verify(self) -> None:
        """Migrate and write once. Raises if that can never work, but not for an outage."""
        try:
            await self.run(Pseudonyms.load, timeout_s=MAX_MIGRATION_S)
        except StorageRefused as refusal:
            raise StorageMisconfigured(f"{refusal}; correct the database URL") from None
        except StorageUnavailable as error:
            if self._is_sqlite or isinstance(error, StorageMisconfigured):
                raise

    async def close(self) -> None:
        """Close the connections. Call this after closing whatever writes here."""
        for threads in (self._writers, self._readers, self._reporters, self._fan_out):
            threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self._engine.dispose)

    async def run(self, work: SqlTask[T], *, timeout_s: float = 5) -> T:
        """Run in a transaction, which is durable when this returns. Keep it short."""
        return await self._submit(self._writers, work, timeout_s, Interrupter(), write=True)

    async def read(self, work: SqlTask[T], *, timeout_s: float = 5) -> T:
        """Run a quick read. Each statement sees what was committed before it."""
        return await self._submit(self._readers, work, timeout_s, Interrupter(), write=False)

    async def report(self, work: SqlTask[T], *, timeout_s: float = 120) -> T:
        """Run a read that may be slow."""
        interrupter = Interrupter()
        slow = partial(self._slow_read, work, interrupter, timeout_s)
        return await self._submit(self._reporters, slow, timeout_s, interrupter, write=False)

    def read_sync(self, work: SqlTask[T]) -> T:
        """Run a read in this thread. It holds no lock, so a running server is not disturbed."""
        return self._read_here(work, Interrupter(), None)

    def _read_here(self, work: SqlTask[T], interrupter: Interrupter, timeout_s: float | None) -> T:
        slow = partial(self._slow_read, work, interrupter, timeout_s)
        return self._execute(slow, interrupter, write=False)

    def _slow_read(
        self,
        work: SqlTask[T],
        interrupter: Interrupter,
        timeout_s: float | None,
        connection: Connection,
    ) -> T:
        """Its calls of `read_each` run on further connections, which are interrupted with it."""
        if timeout_s:
            limit_statements(connection, timeout_s)
        read = partial(self._read_here, interrupter=interrupter, timeout_s=timeout_s)
        return work(connection.execution_options(**{FAN_OUT: partial(self._fan_out.map, read)}))

    async def _submit(
        self,
        threads: ThreadPoolExecutor,
        work: SqlTask[T],
        timeout_s: float,
        interrupter: Interrupter,
        *,
        write: bool,
    ) -> T:
        try:
            try:
                async with asyncio.timeout(timeout_s):
                    job = threads.submit(self._execute, work, interrupter, write=write)
                    result = await asyncio.wrap_future(job)
            except TimeoutError:
                raise StorageUnavailable(
                    f"the database did not answer within {timeout_s:g} s"
                ) from None
            finally:
                interrupter.interrupt()
        except StorageUnavailable as error:
            if self.available:
                log.warning("database_unavailable", reason=str(error))
            self.available = False
            self._writes_fail |= write
            raise
        if not self.available and (write or not self._writes_fail):
            log.info("database_recovered")
            self.available, self._writes_fail = True, False
        return result

    def _execute(
        self, work: SqlTask[T], interrupter: Interrupter, *, write: bool, retry: bool = True
    ) -> T:
        committing = False
        try:
            if self._file:
                self._file.check(connected=False)
            self._migrate(interrupter)
            with (
                self._engine.connect() as connection,
                interrupter.watching(connection, write=write),
            ):
                if write:
                    begin_writing(connection)
                result = work(connection)
                committing = True
                connection.commit()
                if self._file:
                    self._file.check(connected=True)
                return result
        except (IntegrityError, DataError):
            raise
        except DBAPIError as error:
            # Pooled connections are found dead only when they are next used.
            if (
                error.connection_invalidated
                and retry
                and not committing
                and not interrupter.interrupted
            ):
                return self._execute(work, interrupter, write=write, retry=False)
            if isinstance(error, InternalError):  # Such as a primary that has become read-only.
                self._engine.dispose()
            where = self._engine.url.database if self._is_sqlite else "PostgreSQL"
            reason = str(error.orig).partition("\n")[0]
            failure = StorageRefused if is_refusal(error) else StorageUnavailable
            raise failure(f"cannot use {where}: {reason}") from None

    def _migrate(self, interrupter: Interrupter) -> None:
        with self._migrating:
            interrupter.check()
            if not self._migrated:
                upgrade(self._engine)
                self._migrated = True
