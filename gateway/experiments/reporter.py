"""Reports for a server, worked out where they cannot slow its requests.

A long report in a thread would keep taking the GIL from the event loop. So it runs this module as
a process of its own, at a low priority.
"""

import asyncio
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from gateway.experiments.report import ExperimentReport
from gateway.experiments.trial import Trial
from gateway.storage.database import Database, StorageUnavailable
from gateway.storage.experiment_reader import has_more_than

MOST_REQUESTS_IN_A_THREAD = 5000
PATIENCE_S = 600
NICENESS = 10

Errand = tuple[Trial, str, str | None]
"""With the data folder and the database's URL."""


class Reporter:
    def __init__(self, database: Database, data: Path, database_url: str | None) -> None:
        self._database = database
        self._where = str(data.absolute()), database_url
        self._one_at_a_time = asyncio.Lock()
        self._running: dict[Trial, asyncio.Task[ExperimentReport]] = {}

    async def report(self, trial: Trial) -> ExperimentReport:
        """Callers who ask for the same long report at once share it."""
        is_long = partial(has_more_than, key=trial.key, count=MOST_REQUESTS_IN_A_THREAD)
        if not await self._database.report(is_long):
            return await self._database.report(partial(_analyse, trial=trial))
        if trial not in self._running:
            task = self._running[trial] = asyncio.create_task(self._in_a_process(trial))
            task.add_done_callback(lambda _: self._running.pop(trial))
        return await asyncio.shield(self._running[trial])

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _in_a_process(self, trial: Trial) -> ExperimentReport:
        pipe = asyncio.subprocess.PIPE
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
            )
            try:
                if sys.platform != "win32":
                    os.setpriority(os.PRIO_PROCESS, process.pid, _low_priority())
                errand = msgspec.json.encode((trial, *self._where))
                output, _ = await asyncio.wait_for(process.communicate(errand), PATIENCE_S)
            except TimeoutError:
                raise StorageUnavailable(f"a report took more than {PATIENCE_S} s") from None
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            raise StorageUnavailable("the report's process failed")
        return ExperimentReport.model_validate_json(output)


def _low_priority() -> int:
    """The very lowest would never finish on a busy machine."""
    return os.getpriority(os.PRIO_PROCESS, 0) + NICENESS


def _analyse(connection: Connection, trial: Trial) -> ExperimentReport:
    from gateway.experiments.analysis import analyse  # It brings in NumPy.

    return analyse(connection, trial)


def _main() -> None:
    trial, data, url = msgspec.json.decode(sys.stdin.buffer.read(), type=Errand)
    report = Database.at(Path(data), url).read_sync(partial(_analyse, trial=trial))
    sys.stdout.buffer.write(report.model_dump_json().encode())


if __name__ == "__main__":
    _main()
