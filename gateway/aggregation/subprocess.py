"""A busy leader's subprocess, which aggregates at a lower priority.

In a thread, aggregation would keep taking the GIL from the event loop. The subprocess ends with
its worker, when another worker becomes the leader, or when the log has gone quiet.
"""

import asyncio
import os
import pickle
import sys
import threading
import time
from contextlib import suppress

from gateway.aggregation.aggregator import Aggregator
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.database import Database
from gateway.storage.engines import CHECKPOINT_PAGES
from gateway.storage.errors import StorageUnavailable
from gateway.telemetry.logs import configure_logs, log_crashes

INTERVAL_S = 0.25
NICENESS = 5  # At the lowest priority it would hold SQLite's lock for too long on a busy machine.
# It ends after this long with fewer rows than this.
QUIET_S = 60.0
QUIET_ROWS = 600


class AggregatorProcess:
    def __init__(self, database: Database, leader: int) -> None:
        self._job = pickle.dumps((database.location, leader))
        self._task: asyncio.Task[None] | None = None
        self.is_ready = False
        """True from when it has started up until it ends. Until then the worker goes on itself."""

    async def start(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _run(self) -> None:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(self._job)
            self.is_ready = bool(await process.stdout.readline())
            await process.wait()
        finally:
            self.is_ready = False
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _follow(database: Database, leader: int) -> None:
    aggregator, busy_at, rows = Aggregator(database), time.monotonic(), 0
    while time.monotonic() - busy_at < QUIET_S:
        progress = await database.read(read_progress)
        if progress.leader != leader:
            return
        is_last = progress.backlog <= aggregator.rows and not progress.has_other_work
        if is_due := aggregator.is_due(progress):
            await aggregator.step(progress, leader)
            rows += progress.backlog or aggregator.rows
        if rows > QUIET_ROWS:
            busy_at, rows = time.monotonic(), 0
        if is_last or not is_due:
            await asyncio.sleep(INTERVAL_S)


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing comes; it returns when the pipe closes.
    os._exit(0)


def _main() -> None:
    configure_logs()
    log_crashes()
    location, leader = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    if sys.platform != "win32":
        os.nice(NICENESS)
    freeze_start_up_objects()
    print("ready", flush=True)
    with suppress(StorageUnavailable):
        # It checkpoints sooner than the workers, which spares them that work.
        database = Database(*location, checkpoint_pages=CHECKPOINT_PAGES // 2)
        asyncio.run(_follow(database, leader))


if __name__ == "__main__":
    _main()
