"""One tenant's requests that wait to start, and the decision to shed them.

Like CoDel, it tells a burst from overload by how the queue behaves. A queue that is draining may
use the whole deadline. One that stays long is cut short, and kept short while the overload lasts.
Until that is decided, a queue that is too long for all to get whole answers serves its
newest first (adaptive LIFO).
"""

import asyncio
import math
from collections import deque
from collections.abc import Collection

SAMPLES = 32
SAMPLES_EXPIRE_S = 2.0
MIN_DEADLINE_S = 0.1
"""Shorter deadlines count as this long, or a few requests arriving together would be overload."""
DRAINING_BELOW = 0.9
"""A queue is draining if it shrinks to this share of its length within `OVERLOAD_AFTER_S`."""
OVERLOAD_AFTER_S = 0.1
"""For how long waits must stay too long, in a queue that is not draining."""
MAX_UNJUDGED_BURST = 256
"""A shorter queue is judged only by its measured wait, and never by an estimate."""
MIN_TARGET_WAIT_S = 0.01
SHED_FOR_S = 1.0
"""Shedding ends this long after the last refusal."""
CALM_S = 0.2
"""It ends sooner if nothing has waited for this long, or an idle worker would refuse bursts."""


class RequestQueue:
    """Every `now` is on the scheduler's clock. A waiter's result says whether it may start."""

    def __init__(self) -> None:
        self.waiters: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self.default_deadline_s = math.inf
        self._healthy, self._healthy_length = 0.0, 0
        """When waits were last short enough, or the queue was draining; and its length then."""
        self._shedding_until = 0.0
        self._last_pressure = 0.0
        """When a request was last refused, or seen to have waited."""
        self._target_wait_s = 0.0
        self._newest_first = False
        # A request's own deadline is in its unread body, so recent requests stand in for it.
        self._deadlines: deque[float] = deque(maxlen=SAMPLES)
        self._slacks: deque[float] = deque(maxlen=SAMPLES)
        self._sampled = 0.0
        self.costs: deque[float] = deque(maxlen=SAMPLES)
        """The loop time that the tenant used between one start and the next."""

    def record(self, now: float, deadline_s: float, service_s: float | None) -> None:
        """Note an answer's deadline and, unless it was degraded, its time after the queue."""
        self._forget_old_samples(now)
        self._sampled = now
        self._deadlines.append(deadline_s)
        if service_s is not None:
            self._slacks.append(deadline_s - service_s)

    def refuses(self, now: float, expected_wait_s: float) -> bool:
        """Whether a request that has just arrived is shed at once."""
        if now - self._last_pressure > CALM_S:
            self._shedding_until = 0.0
        if now < self._shedding_until and expected_wait_s > self._target_wait_s:
            self._shedding_until, self._last_pressure = now + SHED_FOR_S, now
            return True
        return False

    def add(self, now: float) -> asyncio.Future[bool]:
        waiter = asyncio.get_running_loop().create_future()
        self.waiters.append((now, waiter))
        return waiter

    def pop(self, *, admitted: bool) -> None:
        """Start the next request, or refuse the oldest."""
        _, waiter = (
            self.waiters.pop() if admitted and self._newest_first else self.waiters.popleft()
        )
        if not waiter.done():
            waiter.set_result(admitted)

    def overdue(self, now: float) -> int:
        """How many of the oldest requests should be shed. Starts shedding if there are any."""
        if not self.waiters or (waited_s := now - self.waiters[0][0]) < MIN_TARGET_WAIT_S:
            self._healthy, self._newest_first = now, False
            return 0
        self._last_pressure = now
        self._forget_old_samples(now)
        deadline_s = max(_quantile(self._deadlines, 0.5, self.default_deadline_s), MIN_DEADLINE_S)
        slack_s = _quantile(self._slacks, 0.25, deadline_s / 2)
        self._target_wait_s = max(slack_s / 3, MIN_TARGET_WAIT_S)
        acceptable_wait_s = max(slack_s * 3 / 4, deadline_s / 3)
        backlog_s = self._backlog_s()
        # By length, not by age: in a short queue that never empties, the oldest would starve.
        self._newest_first = backlog_s > acceptable_wait_s
        is_draining = len(self.waiters) < DRAINING_BELOW * self._healthy_length
        if is_draining or waited_s <= acceptable_wait_s:
            self._healthy, self._healthy_length = now, len(self.waiters)
        is_overloaded = (
            waited_s > deadline_s
            or now - self._healthy > OVERLOAD_AFTER_S
            # A sudden flood shows in the queue's length, well before it does in the waits.
            or (len(self.waiters) > MAX_UNJUDGED_BURST and backlog_s > deadline_s)
        )
        if is_overloaded:
            self._shedding_until = now + SHED_FOR_S
        limit_s = 2 * self._target_wait_s
        if now >= self._shedding_until or waited_s <= limit_s:
            return 0
        self._shedding_until = now + SHED_FOR_S
        return sum(now - arrived > limit_s for arrived, _ in self.waiters)

    def _backlog_s(self) -> float:
        """How long it would take to start all that wait."""
        usual_s = sum(sorted(self.costs)[:-2]) / SAMPLES  # The largest may be pauses.
        return len(self.waiters) * usual_s

    def _forget_old_samples(self, now: float) -> None:
        if now - self._sampled > SAMPLES_EXPIRE_S:
            self._deadlines.clear()
            self._slacks.clear()


def _quantile(samples: Collection[float], share: float, default: float) -> float:
    return sorted(samples)[int(len(samples) * share)] if samples else default
