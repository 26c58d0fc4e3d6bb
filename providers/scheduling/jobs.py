"""Inference jobs, their division into batches, and the fair queue in which they wait."""

import math
from asyncio import Future
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
_used = attrgetter("used")

MIN_BATCH_S = 0.004
"""A shorter remainder joins the previous batch, since each batch reads all of the weights."""
MIN_SHARE_S = 0.001
"""Less work than this is not worth waking another core for."""


class Batch(NamedTuple):
    items: range
    seconds: float
    """Its estimated duration."""
    began: float


@dataclass(eq=False)
class InferenceJob(Generic[T]):
    """Items to compute from the first onwards, a few at a time and on several threads at once."""

    compute: Callable[[range], Iterable[T]]
    seconds: Sequence[float]
    """An estimate for each item, on one core."""
    tenant: str
    background: bool = False
    deadline: Callable[[], float] = lambda: math.inf
    results: dict[int, T] = field(default_factory=dict, init=False)
    """The results so far, by item."""
    running: list[Batch] = field(default_factory=list, init=False)
    used: float = field(default=0.0, init=False)
    done: Future[None] = field(init=False)
    """Set by the scheduler that runs it."""

    def __post_init__(self) -> None:
        self._before = list(accumulate(self.seconds, initial=0.0))
        self._middles = [(start + end) / 2 for start, end in pairwise(self._before)]
        self._started = 0
        self._speed = 1.0  # The latest batch's estimated time over its real time.

    @property
    def unstarted(self) -> int:
        return len(self.seconds) - self._started

    def seconds_left(self) -> float:
        return self._before[-1] - self._before[self._started]

    def useful_cores(self) -> int:
        return max(min(int(self.seconds_left() / MIN_SHARE_S), self.unstarted), 1)

    def begin_batch(self, free_cores: int, max_s: float, now: float) -> Batch:
        """Take the next items for a free core, sized so that all cores finish together."""
        start, left = self._started, self.seconds_left()
        ahead = [
            max(batch.seconds - (now - batch.began) * self._speed, 0) for batch in self.running
        ]
        share = min((left + sum(ahead)) / (free_cores + len(ahead)), left)
        seconds = share / max(math.ceil(share / max_s), 1)
        seconds = max(seconds, MIN_SHARE_S)
        if left - seconds < (MIN_BATCH_S if free_cores == 1 else MIN_SHARE_S):
            seconds = math.inf
        stop = self._started = bisect(self._middles, self._before[start] + seconds, start + 1)
        self.running.append(Batch(range(start, stop), sum(self.seconds[start:stop]), now))
        return self.running[-1]

    def end_batch(self, batch: Batch, now: float) -> None:
        self.running.remove(batch)
        if now > batch.began:
            self._speed = batch.seconds / (now - batch.began)


@dataclass(eq=False)
class _Tenant:
    used: float
    waiting: list[InferenceJob[Any]] = field(default_factory=list)


class FairQueue:
    """Fair queuing: serves the tenant that has used the least time, then its least-served job.

    A newcomer starts level with the least served, so it has neither credit nor debt.
    """

    def __init__(self) -> None:
        self.tenants: dict[str, _Tenant] = {}

    def add(self, job: InferenceJob[Any]) -> None:
        level = min(map(_used, self.tenants.values()), default=0.0)
        tenant = self.tenants.setdefault(job.tenant, _Tenant(level))
        job.used = min(map(_used, tenant.waiting), default=0.0)
        # Of equals the newest goes first: the oldest might not finish its batch in time.
        tenant.waiting.insert(0, job)

    def discard(self, job: InferenceJob[Any]) -> None:
        tenant = self.tenants.get(job.tenant)
        if tenant and job in tenant.waiting:
            tenant.waiting.remove(job)
            if not tenant.waiting:
                del self.tenants[job.tenant]

    def next(self, now: float) -> InferenceJob[Any] | None:
        for tenant in sorted(self.tenants.values(), key=_used):
            for job in sorted(tenant.waiting, key=_used):
                if job.unstarted and job.deadline() > now:
                    return job
        return None

    def charge(self, job: InferenceJob[Any], seconds: float) -> None:
        job.used += seconds
        if tenant := self.tenants.get(job.tenant):
            tenant.used += seconds

    def seconds_until_done(self, name: str, seconds: float) -> float:
        """The time on one core until new work of this size ends, given everyone's fair share."""
        left = {
            other: [job.seconds_left() for job in tenant.waiting]
            for other, tenant in self.tenants.items()
        }
        own = seconds + sum(min(seconds, rival) for rival in left.pop(name, []))
        return own + sum(min(own, sum(rivals)) for rivals in left.values())
