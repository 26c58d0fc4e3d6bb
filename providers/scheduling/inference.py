"""The threads on which every local model of a process runs."""

import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from providers.errors import ProviderUnavailable
from providers.scheduling.cpu import allowed_cores
from providers.scheduling.jobs import Batch, FairQueue, InferenceJob

NICENESS = 5
BATCH_S = 0.016
"""A batch's usual length. Longer ones are more efficient, but delay others and miss deadlines."""
MAX_BATCH_S = 0.064
MIN_BATCHES_TO_DEADLINE = 8
"""A batch exceeds `BATCH_S` only if this many such batches fit before the nearest deadline."""
RECHECK_S = 0.005
"""How often an idle thread checks whether the deadline of overdue work has moved."""


class InferenceScheduler:
    def __init__(self, workers: int = 1) -> None:
        """Take a share of the cores that this process may use, as one of `workers` processes."""
        # Rounding up would exhaust a quota, and the kernel would then pause the event loop too.
        self.count = max(1, int(allowed_cores() / workers))
        self._live = FairQueue()
        self._background = FairQueue()
        # Background work leaves a core free, so that live work can start at once.
        self._background_slots = max(1, self.count - 1)
        self._free = self.count
        self._changed = threading.Condition(threading.Lock())
        self._threads: list[threading.Thread] = []
        self._closed = False

    async def run(self, job: InferenceJob[Any]) -> None:
        """Fill `job.results`. Past its deadline the job is paused until it is cancelled.

        Cancelling returns at once, and drops the batches that have not started.
        """
        job.done = asyncio.get_running_loop().create_future()
        with self._changed:
            if self._closed:
                raise _stopped_error()
            self._queue_for(job).add(job)
            self._changed.notify(job.useful_cores())
        if not self._threads:
            self._start_threads()
        try:
            await job.done
        finally:
            with self._changed:
                self._queue_for(job).discard(job)

    def is_busy(self) -> bool:
        return bool(self._live.tenants or self._background.tenants)

    def predict_seconds(self, tenant: str, seconds: float, items: int) -> float:
        """How long work that takes `seconds` on one core would take beside what is waiting."""
        with self._changed:
            shared = self._live.seconds_until_done(tenant, seconds)
        return max(shared / self.count, seconds / items)

    def close(self) -> None:
        """Stop the threads, each after its current batch, and fail the work that is left."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            for job in self._all_jobs():
                _finish(job, _stopped_error())
        for thread in self._threads:
            thread.join()
        atexit.unregister(self.close)

    def _start_threads(self) -> None:
        atexit.register(self.close)  # A batch that outlasts the interpreter aborts the process.
        for _ in range(self.count):
            self._threads.append(threading.Thread(target=self._serve, name="model", daemon=True))
            self._threads[-1].start()

    def _queue_for(self, job: InferenceJob[Any]) -> FairQueue:
        return self._background if job.background else self._live

    def _serve(self) -> None:
        if sys.platform == "linux":  # Elsewhere this would lower the whole process.
            with suppress(OSError):
                os.nice(NICENESS)
        while self._run_batch():
            pass

    def _run_batch(self) -> bool:
        with self._changed:
            while not self._closed and (job := self._next()) is None:
                overdue = any(each.unstarted for each in self._all_jobs())
                self._changed.wait(RECHECK_S if overdue else None)
            if self._closed or job is None:
                return False
            batch, queue = self._begin_batch(job), self._queue_for(job)
            queue.charge(job, batch.seconds)  # In advance, so that the next core serves another.
            self._free -= 1
            self._background_slots -= job.background
        failure = None
        try:
            job.results.update(dict(zip(batch.items, job.compute(batch.items), strict=True)))
        except BaseException as error:  # A panic in a Rust library is no Exception.
            failure = ProviderUnavailable(f"the local model failed with {type(error).__name__}")
            failure.__cause__ = error
        with self._changed:
            self._free += 1
            self._background_slots += job.background
            job.end_batch(batch, now := time.perf_counter())
            queue.charge(job, now - batch.began - batch.seconds)
        if failure or len(job.results) == len(job.seconds):
            _finish(job, failure)
        return True

    def _begin_batch(self, job: InferenceJob[Any]) -> Batch:
        if job.background:
            return job.begin_batch(self._background_slots, BATCH_S, time.perf_counter())
        nearest_s = min(each.deadline() for each in self._all_jobs()) - time.monotonic()
        max_s = min(max(nearest_s / MIN_BATCHES_TO_DEADLINE, BATCH_S), MAX_BATCH_S)
        return job.begin_batch(self._free, max_s, time.perf_counter())

    def _next(self) -> InferenceJob[Any] | None:
        now = time.monotonic()
        live = self._live.next(now)
        return live or (self._background.next(now) if self._background_slots else None)

    def _all_jobs(self) -> Iterator[InferenceJob[Any]]:
        for tenant in (*self._live.tenants.values(), *self._background.tenants.values()):
            yield from tenant.waiting


def _finish(job: InferenceJob[Any], failure: Exception | None) -> None:
    with suppress(RuntimeError):  # The event loop has closed.
        job.done.get_loop().call_soon_threadsafe(_settle, job.done, failure)


def _settle(done: asyncio.Future[None], failure: Exception | None) -> None:
    if done.done():  # It has already failed or been cancelled.
        return
    if failure:
        done.set_exception(failure)
    else:
        done.set_result(None)


def _stopped_error() -> ProviderUnavailable:
    return ProviderUnavailable("the local model has been stopped")
