"""One request's work for a model, and how it is cut into runs."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
_used = attrgetter("used")

SLIVER_S = 0.004
"""Every run reads all the weights from memory, so less than this is not worth one."""


class Batch(NamedTuple):
    items: range
    seconds: float
    """As estimated."""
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
    """By item. It grows while the work runs."""
    under_way: list[Batch] = field(default_factory=list, init=False)
    used: float = field(default=0.0, init=False)
    done: Future[None] = field(default_factory=Future, init=False)

    def __post_init__(self) -> None:
        self._before = list(accumulate(self.seconds, initial=0.0))
        self._middles = [(start + end) / 2 for start, end in pairwise(self._before)]
        self._started = 0
        self._speed = 1.0  # Of the latest run, against its estimate.

    @property
    def unstarted(self) -> int:
        return len(self.seconds) - self._started

    def seconds_left(self) -> float:
        return self._before[-1] - self._before[self._started]

    def begin_run(self, free_cores: int, longest_s: float, now: float) -> Batch:
        """The next items for one of the free cores, so that it ends together with the others."""
        start, left = self._started, self.seconds_left()
        ahead = [max(run.seconds - (now - run.began) * self._speed, 0) for run in self.under_way]
        share = min((left + sum(ahead)) / (free_cores + len(ahead)), left)
        seconds = share / max(math.ceil(share / longest_s), 1)
        if free_cores == 1 and left - seconds < SLIVER_S:
            seconds = math.inf
        stop = self._started = bisect(self._middles, self._before[start] + seconds, start + 1)
        self.under_way.append(Batch(range(start, stop), sum(self.seconds[start:stop]), now))
        return self.under_way[-1]

    def end_run(self, run: Batch, now: float) -> None:
        self.under_way.remove(run)
        if now > run.began:
            self._speed = run.seconds / (now - run.began)


@dataclass(eq=False)
class _Tenant:
    used: float
    waiting: list[InferenceJob[Any]] = field(default_factory=list)


class FairQueue:
    """Serves the tenant that has had the least time, and its work that has had the least.

    A newcomer starts level with the least served, so it has neither credit nor debt.
    """

    def __init__(self) -> None:
        self.tenants: dict[str, _Tenant] = {}

    def add(self, work: InferenceJob[Any]) -> None:
        level = min(map(_used, self.tenants.values()), default=0.0)
        tenant = self.tenants.setdefault(work.tenant, _Tenant(level))
        work.used = min(map(_used, tenant.waiting), default=0.0)
        # Of equals the newest goes first: the oldest might not finish its run in time.
        tenant.waiting.insert(0, work)

    def discard(self, work: InferenceJob[Any]) -> None:
        tenant = self.tenants.get(work.tenant)
        if tenant and work in tenant.waiting:
            tenant.waiting.remove(work)
            if not tenant.waiting:
                del self.tenants[work.tenant]

    def next(self, now: float) -> InferenceJob[Any] | None:
        for tenant in sorted(self.tenants.values(), key=_used):
            for work in sorted(tenant.waiting, key=_used):
                if work.unstarted and work.deadline() > now:
                    return work
        return None

    def charge(self, work: InferenceJob[Any], seconds: float) -> None:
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
