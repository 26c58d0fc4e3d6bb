"""The threads on which every local model of a process runs."""

import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import InvalidStateError
from contextlib import suppress
from typing import Any

from providers.errors import ProviderUnavailable
from providers.scheduling.cpu import allowed_cores
from providers.scheduling.jobs import Batch, FairQueue, InferenceJob

NICENESS = 5
RUN_S = 0.016
"""Longer runs are more efficient, but others wait for them, and a deadline wastes them."""
UNHURRIED_RUN_S = 0.064
HURRY = 8
"""A run longer than `RUN_S` takes at most one part in this many of the time to any deadline."""
RECHECK_S = 0.005
"""How often an idle thread looks whether the deadline of overdue work has moved."""


class InferenceScheduler:
    def __init__(self, workers: int = 1) -> None:
        """Take a share of the cores that this process may use, as one of `workers` processes."""
        # Rounding up would exhaust a quota, and the kernel would then pause the event loop too.
        self.count = max(1, int(allowed_cores() / workers))
        self._live = FairQueue()
        self._background = FairQueue()
        # Background work leaves a core free, so that live work can start at once.
        self._background_places = max(1, self.count - 1)
        self._free = self.count
        self._changed = threading.Condition(threading.Lock())
        self._threads: list[threading.Thread] = []
        self._closed = False

    async def run(self, work: InferenceJob[Any]) -> None:
        """Fill `work.results`. Past its deadline the work stands still until it is cancelled.

        Cancelling returns at once, and drops the runs that have not started.
        """
        with self._changed:
            if self._closed:
                raise _stopped()
            self._queue_of(work).add(work)
            self._changed.notify(work.unstarted)
        if not self._threads:
            self._start_threads()
        try:
            await asyncio.wrap_future(work.done)
        finally:
            with self._changed:
                self._queue_of(work).discard(work)

    def is_busy(self) -> bool:
        return bool(self._live.tenants or self._background.tenants)

    def predict_seconds(self, tenant: str, seconds: float, items: int) -> float:
        """How long work that takes `seconds` on one core would take beside what is waiting."""
        with self._changed:
            shared = self._live.seconds_until_done(tenant, seconds)
        return max(shared / self.count, seconds / items)

    def close(self) -> None:
        """Stop the threads, each after its current run, and fail the work that is left."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            for work in self._all_work():
                _finish(work, _stopped())
        for thread in self._threads:
            thread.join()
        atexit.unregister(self.close)

    def _start_threads(self) -> None:
        atexit.register(self.close)  # A run that outlasts the interpreter aborts the process.
        for _ in range(self.count):
            self._threads.append(threading.Thread(target=self._serve, name="model", daemon=True))
            self._threads[-1].start()

    def _queue_of(self, work: InferenceJob[Any]) -> FairQueue:
        return self._background if work.background else self._live

    def _serve(self) -> None:
        if sys.platform == "linux":  # Elsewhere this would lower the whole process.
            with suppress(OSError):
                os.nice(NICENESS)
        while self._take_turn():
            pass

    def _take_turn(self) -> bool:
        with self._changed:
            while not self._closed and (work := self._next()) is None:
                overdue = any(each.unstarted for each in self._all_work())
                self._changed.wait(RECHECK_S if overdue else None)
            if self._closed or work is None:
                return False
            run, queue = self._begin_run(work), self._queue_of(work)
            queue.charge(work, run.seconds)  # In advance, so that the next core serves another.
            self._free -= 1
            self._background_places -= work.background
        failure = None
        try:
            work.results.update(dict(zip(run.items, work.compute(run.items), strict=True)))
        except BaseException as error:  # A panic in a Rust library is no Exception.
            failure = ProviderUnavailable(f"the local model failed with {type(error).__name__}")
            failure.__cause__ = error
        with self._changed:
            self._free += 1
            self._background_places += work.background
            work.end_run(run, now := time.perf_counter())
            queue.charge(work, now - run.began - run.seconds)
        if failure or len(work.results) == len(work.seconds):
            _finish(work, failure)
        return True

    def _begin_run(self, work: InferenceJob[Any]) -> Batch:
        if work.background:
            return work.begin_run(self._background_places, RUN_S, time.perf_counter())
        nearest_s = min(each.deadline() for each in self._all_work()) - time.monotonic()
        longest_s = min(max(nearest_s / HURRY, RUN_S), UNHURRIED_RUN_S)
        return work.begin_run(self._free, longest_s, time.perf_counter())

    def _next(self) -> InferenceJob[Any] | None:
        now = time.monotonic()
        live = self._live.next(now)
        return live or (self._background.next(now) if self._background_places else None)

    def _all_work(self) -> Iterator[InferenceJob[Any]]:
        for tenant in (*self._live.tenants.values(), *self._background.tenants.values()):
            yield from tenant.waiting


def _finish(work: InferenceJob[Any], failure: Exception | None) -> None:
    with suppress(InvalidStateError):  # It has already failed or been cancelled.
        if failure:
            work.done.set_exception(failure)
        else:
            work.done.set_result(None)


def _stopped() -> ProviderUnavailable:
    return ProviderUnavailable("the local model has been stopped")
