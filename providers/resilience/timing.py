"""Measure a provider's latency, and the event loop's lag, so as to tell the two apart."""

import asyncio
import time
from collections import deque
from contextvars import Context

SMOOTHING = 0.2
MAX_LAG_SHARE = 0.1
"""A call that spent more of its time than this in lag says little about the provider."""

TICK_S = 0.01
TOLERANCE_S = 0.005
IDLE_AFTER_S = 10.0
MAX_STALLS = 256


class AverageLatency:
    """An exponential moving average over the calls that succeeded."""

    def __init__(self) -> None:
        self.seconds: float | None = None

    def observe(self, seconds: float, lag_s: float) -> None:
        if lag_s <= MAX_LAG_SHARE * seconds:
            usual = self.seconds
            self.seconds = seconds if usual is None else usual + SMOOTHING * (seconds - usual)


class LoopLag:
    """Records when the event loop was too busy to run a timer on time."""

    def __init__(self) -> None:
        self._stalls: deque[tuple[float, float]] = deque(maxlen=MAX_STALLS)
        """When each began and ended."""
        self._late_from: float | None = None
        """When the timer that is now set would count as late. None if none is set."""
        self._watch_until = 0.0

    def watch(self, until: float) -> None:
        """Keep measuring until `IDLE_AFTER_S` after this time. An idle worker sets no timer."""
        self._watch_until = max(self._watch_until, until + IDLE_AFTER_S)
        if self._late_from is None:
            self._tick()

    def since(self, start: float) -> float:
        """The seconds of lag from then until now."""
        now, total = time.monotonic(), 0.0
        if self._late_from is not None and now > self._late_from:
            total = now - max(self._late_from, start)
        for began, ended in reversed(self._stalls):
            if ended <= start:
                break
            total += ended - max(began, start)
        return total

    def _tick(self) -> None:
        now = time.monotonic()
        if self._late_from is not None and now > self._late_from:
            self._stalls.append((self._late_from, now))
        self._late_from = None
        if now < self._watch_until:
            self._late_from = now + TICK_S + TOLERANCE_S
            # An empty context, or the timer would keep the first request alive.
            asyncio.get_running_loop().call_later(TICK_S, self._tick, context=Context())
