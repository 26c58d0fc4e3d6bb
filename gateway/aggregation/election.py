"""Leader election: one worker of the fleet aggregates, and another takes over if it stalls.

The leader is whoever committed last. Election only saves work: the counts are right whoever runs.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from math import exp

from sqlalchemy import update

from gateway.aggregation.aggregator import Aggregator
from gateway.aggregation.subprocess import INTERVAL_S, AggregatorProcess
from gateway.storage.aggregates.cursor import Cursor, Progress, read_progress
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.periodic import PeriodicTask
from gateway.storage.tables import aggregation

TAKEOVER_S = 3.0
"""A leader that has work, and has not committed for this long, is taken for dead."""
SMALL_BACKLOG = 2000
"""Up to this many rows, whoever wants fresh figures aggregates them without being the leader."""
# A subprocess takes over once about this many rows have come within this time.
BUSY_ROWS = 1000
BUSY_WINDOW_S = 20.0


class Aggregation:
    """A worker's or a command's part in aggregating."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._id = secrets.randbits(62) + 1
        self._aggregator = Aggregator(database)
        self._process = AggregatorProcess(database, self._id)
        self._task = PeriodicTask(self._lead, INTERVAL_S)
        self._stepping = asyncio.Lock()
        self._has_led = False
        self._version, self._moved_at = -1, 0.0
        self._recent_rows = 0.0

    async def start(self) -> None:
        self._task.start()

    async def close(self) -> None:
        """Stop, and resign so that the next leader need not wait."""
        await self._task.close()
        await self._process.stop()
        if self._has_led and self._database.available:
            resign = update(aggregation).where(aggregation.c.leader == self._id).values(leader=0)
            with suppress(StorageUnavailable):
                await self._database.run(lambda c: c.execute(resign), timeout_s=1)

    async def catch_up(self) -> None:
        """Bring the aggregates up to what is stored now, if that is quick."""
        await self.fill(lambda progress: progress.backlog <= SMALL_BACKLOG, wait_s=1.0)

    async def fill(
        self, go_on: Callable[[Progress], bool] = lambda _: True, wait_s: float = float("inf")
    ) -> None:
        """Aggregate all that is stored now, or wait for the leader to. `go_on` sees each step."""
        end, deadline = None, time.monotonic() + wait_s
        while time.monotonic() < deadline:
            async with self._stepping:
                progress = await self._database.read(read_progress)
                # The log's end moves back when its latest rows are erased or expire.
                end = Cursor(*map(min, end or progress.end, progress.end))
                is_done = not (progress.cursor.rows_until(end) or progress.has_other_work)
                if is_done or not go_on(progress):
                    return
                if progress.backlog <= SMALL_BACKLOG:
                    await self._aggregator.step(progress, progress.leader)
                elif self._may_lead(progress):
                    await self._step_as_leader(progress)
                else:
                    await asyncio.sleep(INTERVAL_S)

    async def _lead(self) -> None:
        if self._task.closing or self._process.is_ready:
            return
        async with self._stepping:
            progress = await self._database.read(read_progress)
            self._recent_rows *= exp(-INTERVAL_S / BUSY_WINDOW_S)
            is_due = self._aggregator.is_due(progress)
            if self._may_lead(progress) and is_due and await self._step_as_leader(progress):
                self._recent_rows += progress.backlog or self._aggregator.rows
                if self._recent_rows > BUSY_ROWS:
                    self._recent_rows = 0
                    await self._process.start()

    def _may_lead(self, progress: Progress) -> bool:
        """It needs no clock in common with the leader: each worker times the cursor by itself."""
        now = time.monotonic()
        if progress.version != self._version or not progress.is_behind:
            self._version, self._moved_at = progress.version, now
        is_free = progress.leader in (0, self._id) or now - self._moved_at > TAKEOVER_S
        return progress.is_behind and is_free

    async def _step_as_leader(self, progress: Progress) -> bool:
        self._has_led = True
        return await self._aggregator.step(progress, self._id)
