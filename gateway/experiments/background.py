"""A bounded queue of shadow runs, which start only while the worker has time to spare."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field

import structlog

from gateway.experiments.exposure import Reason
from providers.resilience.calls import cancel_and_wait

MAX_WAITING = 1000
MAX_RUNNING = 64
MAX_BYTES = 16 * 2**20
# A job that waits longer is dropped, as a reload may have closed its providers by then.
MAX_WAIT_S = 5.0
DRAIN_S = 2.0
TICK_S = 0.004
BUSY_SHARE = 0.5
"""No job starts while the event loop is busy, or waits for a core, for more than this share."""
SMOOTHING = 0.2

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class BackgroundJob:
    run: Callable[[], Awaitable[None]]
    drop: Callable[[Reason], None]
    """Called with the reason if `run` never starts, or does not finish."""
    size: int
    """The bytes that it holds on to."""
    needs_cores: bool
    queued: float = field(default_factory=time.monotonic)


class BackgroundQueue:
    def __init__(self, cores_are_busy: Callable[[], bool]) -> None:
        self._cores_are_busy = cores_are_busy
        self._waiting: deque[BackgroundJob] = deque()
        self._running: dict[asyncio.Task[None], BackgroundJob] = {}
        self._bytes = 0
        self._load = 0.0
        self._dispatcher: asyncio.Task[None] | None = None

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    def submit(self, job: BackgroundJob) -> bool:
        """False if there is no room for it."""
        if self.is_full or self._bytes + job.size > MAX_BYTES:
            return False
        self._waiting.append(job)
        self._bytes += job.size
        if not self._dispatcher:  # It outlives this request, so it takes none of its context.
            self._dispatcher = asyncio.create_task(self._dispatch(), context=Context())
        return True

    async def drain(self, patience_s: float) -> None:
        give_up = time.monotonic() + patience_s
        while (tasks := self._tasks()) and (left_s := give_up - time.monotonic()) > 0:
            await asyncio.wait(tasks, timeout=left_s)

    async def close(self) -> None:
        """Finish what little time allows, and drop the rest."""
        await self.drain(DRAIN_S)
        while self._waiting:
            self._drop_first("shutdown")
        await cancel_and_wait(self._tasks())

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [*self._running, *filter(None, [self._dispatcher])]

    async def _dispatch(self) -> None:
        """Start at most one job a tick. Waiting for the first tick lets the response go out."""
        while self._waiting:
            began, worked = time.monotonic(), time.thread_time()
            await asyncio.sleep(TICK_S)
            now = time.monotonic()
            while self._waiting and now - self._waiting[0].queued > MAX_WAIT_S:
                self._drop_first("overloaded")
            elapsed = max(now - began, TICK_S)
            load = max(time.thread_time() - worked, elapsed - TICK_S) / elapsed
            self._load += SMOOTHING * (load - self._load)
            if max(load, self._load) < BUSY_SHARE and len(self._running) < MAX_RUNNING:
                self._start_one()
        self._dispatcher = None

    def _start_one(self) -> None:
        # A job for a local model waits until the cores are idle, or its wait would count as the
        # variant's latency.
        busy = self._cores_are_busy()
        if job := next((one for one in self._waiting if not (busy and one.needs_cores)), None):
            self._waiting.remove(job)
            task = asyncio.ensure_future(job.run())
            self._running[task] = job
            task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        job = self._running.pop(task)
        self._bytes -= job.size
        if task.cancelled():
            job.drop("shutdown")
        elif error := task.exception():
            log.error("background work failed", exc_info=error)
            job.drop("lost")

    def _drop_first(self, reason: Reason) -> None:
        job = self._waiting.popleft()
        self._bytes -= job.size
        job.drop(reason)
