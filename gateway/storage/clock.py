"""The time of day for budgets, which a brief error of the system's clock does not move."""

import time

import structlog

MAX_ADJUSTMENT_S = 60.0
"""A smaller step is followed at once."""
BELIEVE_AFTER_S = 300.0

log = structlog.get_logger()


class SteadyClock:
    """Like `time.time`, but it follows a large step only once that has lasted for a while."""

    def __init__(self) -> None:
        self._offset = self._seen_offset = time.time() - time.monotonic()
        self._stepped_at = 0.0

    def __call__(self) -> float:
        now = time.monotonic()
        offset = time.time() - now
        if abs(step := offset - self._seen_offset) > MAX_ADJUSTMENT_S:
            log.warning("clock_stepped", seconds=round(step))
            self._stepped_at = now
        self._seen_offset = offset
        is_small = abs(offset - self._offset) <= MAX_ADJUSTMENT_S
        if is_small or now - self._stepped_at > BELIEVE_AFTER_S:
            self._offset = offset
        return now + self._offset
