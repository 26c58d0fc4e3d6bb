"""Runs a report over a long log in a subprocess, at a low priority.

In a thread it would keep taking the GIL from the event loop. `ProcessPoolExecutor` cannot kill
a task that runs too long before Python 3.14, so each report runs this module with `python -m`.
"""

import asyncio
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gateway.storage.database import Database, SqlTask
from gateway.storage.errors import StorageUnavailable
from gateway.telemetry.logs import configure_logs, log_crashes

T = TypeVar("T")

TIMEOUT_S = 600
NICENESS = 10  # The very lowest priority would never finish on a busy machine.


class ReportProcesses:
    def __init__(self, data: Path, database_url: str | None) -> None:
        self._database_location = data.absolute(), database_url
        self._one_at_a_time = asyncio.Lock()
        self._running: dict[bytes, asyncio.Task[Any]] = {}

    async def run(self, work: SqlTask[T]) -> T:
        """Run it like `Database.report`. Identical requests share one process (single-flight)."""
        job = pickle.dumps((work, *self._database_location))
        if job not in self._running:
            task = self._running[job] = asyncio.create_task(self._run_process(job))
            task.add_done_callback(lambda _: self._running.pop(job))
        report: T = await asyncio.shield(self._running[job])
        return report

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _run_process(self, job: bytes) -> object:
        pipe = asyncio.subprocess.PIPE
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
            )
            try:
                if sys.platform != "win32":
                    own = os.getpriority(os.PRIO_PROCESS, 0)
                    os.setpriority(os.PRIO_PROCESS, process.pid, own + NICENESS)
                output, _ = await asyncio.wait_for(process.communicate(job), TIMEOUT_S)
            except TimeoutError:
                raise StorageUnavailable(f"a report took more than {TIMEOUT_S} s") from None
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            raise StorageUnavailable("the report's process failed")
        return pickle.loads(output)


def _main() -> None:
    configure_logs()
    log_crashes()
    work, data, url = pickle.load(sys.stdin.buffer)
    pickle.dump(Database.at(data, url).read_sync(work), sys.stdout.buffer)


if __name__ == "__main__":
    _main()
