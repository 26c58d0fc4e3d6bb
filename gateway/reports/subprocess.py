"""Reports over a long log, worked out where they cannot slow a server's requests.

In a thread they would keep taking the GIL from the event loop. So each runs this module as a
process of its own, at a low priority.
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

PATIENCE_S = 600
NICENESS = 10  # The very lowest priority would never finish on a busy machine.


class ReportProcesses:
    def __init__(self, data: Path, database_url: str | None) -> None:
        self._where = data.absolute(), database_url
        self._one_at_a_time = asyncio.Lock()
        self._running: dict[bytes, asyncio.Task[Any]] = {}

    async def run(self, work: SqlTask[T]) -> T:
        """Like `Database.report`. Callers who ask for the same at once share it."""
        errand = pickle.dumps((work, *self._where))
        if errand not in self._running:
            task = self._running[errand] = asyncio.create_task(self._in_a_process(errand))
            task.add_done_callback(lambda _: self._running.pop(errand))
        report: T = await asyncio.shield(self._running[errand])
        return report

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _in_a_process(self, errand: bytes) -> object:
        pipe = asyncio.subprocess.PIPE
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
            )
            try:
                if sys.platform != "win32":
                    own = os.getpriority(os.PRIO_PROCESS, 0)
                    os.setpriority(os.PRIO_PROCESS, process.pid, own + NICENESS)
                output, _ = await asyncio.wait_for(process.communicate(errand), PATIENCE_S)
            except TimeoutError:
                raise StorageUnavailable(f"a report took more than {PATIENCE_S} s") from None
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
