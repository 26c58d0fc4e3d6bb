"""A circuit breaker that knows how long each failed caller was willing to wait."""

import math
import time
from collections import deque

from providers.errors import BreakerOpen

FAILURES_TO_OPEN = 5
PROBE_INTERVAL_S = 3.0
# A caller with this many times as long as those who timed out deserves a try of its own.
MORE_PATIENT = 1.5


class Breaker:
    """Refuses calls after a run of failures, and lets one through now and then as a probe.

    Timeouts count only against callers who have about as little time, so one tenant's short
    deadline cannot shut a healthy provider off for the others.
    """

    def __init__(self) -> None:
        self._waits: deque[float] = deque(maxlen=4 * FAILURES_TO_OPEN)
        self._next_probe = 0.0
        self._last_wait = math.inf
        self._last_failure = ""

    def is_open(self, allowance_s: float = 0) -> bool:
        """Whether the failures since the last success speak against a call this long."""
        return sum(wait * MORE_PATIENT >= allowance_s for wait in self._waits) >= FAILURES_TO_OPEN

    def admit(self, allowance_s: float) -> None:
        if self._waits and self.is_open(allowance_s):
            now = time.monotonic()
            # A probe that was too short to succeed must not use up the turn of a longer one.
            if now < self._next_probe and allowance_s <= self._last_wait * MORE_PATIENT:
                raise BreakerOpen(f"not called after repeated failures: {self._last_failure}")
            self._next_probe, self._last_wait = now + PROBE_INTERVAL_S, math.inf

    def withheld(self) -> None:
        """The call was not made after all, so the next caller may probe in its place."""
        self._next_probe = 0.0

    def succeeded(self) -> None:
        self._waits.clear()

    def failed(self, reason: str, timed_out_after_s: float = math.inf) -> None:
        self._waits.append(timed_out_after_s)
        self._last_wait, self._last_failure = timed_out_after_s, reason
        self._next_probe = time.monotonic() + PROBE_INTERVAL_S
