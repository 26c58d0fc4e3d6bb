"""The threads on which every local model of a process runs, and whose turn it is on them."""

import asyncio
import atexit
import math
import os
import sys
import threading
import time
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from providers.errors import ProviderUnavailable
from providers.local.cpu import allowed_cores

T = TypeVar("T")

NICENESS = 5
RUN_S = 0.016
"""Longer runs are a little more efficient, but others wait for them, and a deadline wastes them."""
MOST_JOINED = 4
"""Every run reads all the weights from memory, so runs are joined while nobody is in a hurry."""
HURRY = 8
"""A joined run takes at most one part in this many of the time to the nearest deadline."""
RECHECK_S = 0.005
"""How often an idle thread looks whether the deadline of overdue work has moved."""


def _used(share: "Work[Any] | _Tenant") -> float:
    return share.used


class Run(NamedTuple):
    items: range
    seconds: float


@dataclass(eq=False)
class Work(Generic[T]):
    """Items to compute from the first onwards, a few at a time and on several threads at once."""

    compute: Callable[[range], Iterable[T]]
    seconds: Sequence[float]
    """An estimate for each item, on one core."""
    tenant: str
    background: bool = False
    deadline: Callable[[], float] = lambda: math.inf
    results: dict[int, T] = field(default_factory=dict, init=False)
    """By item. It grows while the work runs."""
    unstarted: deque[Run] = field(init=False)
    planned: int = field(init=False)
    """How many runs there were at first."""
    used: float = field(default=0.0, init=False)
    done: asyncio.Future[None] = field(init=False)

    def seconds_left(self) -> float:
        return len(self.unstarted) * self.unstarted[0].seconds if self.unstarted else 0.0


def plan_runs(seconds: Sequence[float], cores: int) -> deque[Run]:
    """Runs of equal length, and as many for each core, so that the cores finish together."""
    total = sum(seconds)
    length = total / (cores * math.ceil(total / (cores * RUN_S)))
    middles = [end - own / 2 for end, own in zip(accumulate(seconds), seconds, strict=True)]
    runs: deque[Run] = deque()
    start = 0
    while start < len(seconds):
        stop = bisect(middles, (middles[start] // length + 1) * length, start + 1)
        runs.append(Run(range(start, stop), sum(seconds[start:stop])))
        start = stop
    return runs


@dataclass(eq=False)
class _Tenant:
    used: float
    waiting: list[Work[Any]] = field(default_factory=list)


class _FairQueue:
    """Serves the tenant that has had the least time, and its work that has had the least.

    A newcomer starts level with the least served, so it has neither credit nor debt.
    """

    def __init__(self) -> None:
        self.tenants: dict[str, _Tenant] = {}

    def add(self, work: Work[Any]) -> None:
        level = min(map(_used, self.tenants.values()), default=0.0)
        tenant = self.tenants.setdefault(work.tenant, _Tenant(level))
        work.used = min(map(_used, tenant.waiting), default=0.0)
        # Of equals the newest goes first: the oldest might not finish its run in time.
        tenant.waiting.insert(0, work)

    def discard(self, work: Work[Any]) -> None:
        tenant = self.tenants.get(work.tenant)
        if tenant and work in tenant.waiting:
            tenant.waiting.remove(work)
            if not tenant.waiting:
                del self.tenants[work.tenant]

    def next(self) -> Work[Any] | None:
        now = time.monotonic()
        for tenant in sorted(self.tenants.values(), key=_used):
            for work in sorted(tenant.waiting, key=_used):
                if work.unstarted and work.deadline() > now:
                    return work
        return None

    def charge(self, work: Work[Any], seconds: float) -> None:
        work.used += seconds
        if tenant := self.tenants.get(work.tenant):
            tenant.used += seconds

    def seconds_until_done(self, name: str, seconds: float) -> float:
        """The time on one core until new work of this size ends, given everyone's fair share."""
        left = {
            other: [work.seconds_left() for work in tenant.waiting]
            for other, tenant in self.tenants.items()
        }
        own = seconds + sum(min(seconds, rival) for rival in left.pop(name, []))
        return own + sum(min(own, sum(rivals)) for rivals in left.values())


class Cores:
    def __init__(self, workers: int = 1) -> None:
        """Take a share of the cores that this process may use, as one of `workers` processes."""
        # Rounding up would exhaust a quota, and the kernel would then pause the event loop too.
        self.count = max(1, int(allowed_cores() / workers))
        self._live = _FairQueue()
        self._background = _FairQueue()
        # Background work leaves a core free, so that live work can start at once.
        self._background_places = max(1, self.count - 1)
        self._changed = threading.Condition(threading.Lock())
        self._threads: list[threading.Thread] = []
        self._closed = False

    async def run(self, work: Work[T]) -> None:
        """Fill `work.results`. Past its deadline the work stands still until it is cancelled.

        Cancelling returns at once, and drops the runs that have not started.
        """
        work.unstarted = plan_runs(work.seconds, self.count)
        work.planned = len(work.unstarted)
        work.done = asyncio.get_running_loop().create_future()
        with self._changed:
            if self._closed:
                raise _stopped()
            self._queue_of(work).add(work)
            self._changed.notify(len(work.unstarted))
        if not self._threads:
            self._start_threads()
        try:
            await work.done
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

    def _queue_of(self, work: Work[Any]) -> _FairQueue:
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
            run, queue = self._take_run(work), self._queue_of(work)
            queue.charge(work, run.seconds)  # In advance, so that the next core serves another.
            self._background_places -= work.background
        began = time.perf_counter()
        failure = None
        try:
            work.results.update(dict(zip(run.items, work.compute(run.items), strict=True)))
        except BaseException as error:  # A panic in a Rust library is no Exception.
            failure = ProviderUnavailable(f"the local model failed with {type(error).__name__}")
            failure.__cause__ = error
        with self._changed:
            self._background_places += work.background
            queue.charge(work, time.perf_counter() - began - run.seconds)
        if failure or len(work.results) == len(work.seconds):
            _finish(work, failure)
        return True

    def _take_run(self, work: Work[Any]) -> Run:
        """Towards the end of the work runs are single again, so that the cores finish together."""
        nearest = min(each.deadline() for each in self._all_work()) - time.monotonic()
        share = math.ceil(len(work.unstarted) / (self.count + 0.5))
        if work.planned <= self.count * MOST_JOINED:  # One run for each core will do.
            share = min(math.ceil(work.planned / self.count), len(work.unstarted))
        count = 1 if work.background else min(share, MOST_JOINED, nearest / (HURRY * RUN_S))
        runs = [work.unstarted.popleft() for _ in range(max(int(count), 1))]
        items = range(runs[0].items.start, runs[-1].items.stop)
        return Run(items, sum(run.seconds for run in runs))

    def _next(self) -> Work[Any] | None:
        return self._live.next() or (self._background.next() if self._background_places else None)

    def _all_work(self) -> Iterator[Work[Any]]:
        for tenant in (*self._live.tenants.values(), *self._background.tenants.values()):
            yield from tenant.waiting


def _finish(work: Work[Any], failure: Exception | None) -> None:
    def settle() -> None:
        if work.done.done():
            return
        if failure:
            work.done.set_exception(failure)
        else:
            work.done.set_result(None)

    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        work.done.get_loop().call_soon_threadsafe(settle)


def _stopped() -> ProviderUnavailable:
    return ProviderUnavailable("the local model has been stopped")
