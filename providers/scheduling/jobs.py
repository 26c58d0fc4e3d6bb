"""One request's work for a model, and how it is cut into runs."""

import asyncio
import math
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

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
    done: asyncio.Future[None] = field(init=False)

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
