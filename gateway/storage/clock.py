"""Calendar periods in UTC, and a clock for budgets that ignores brief errors of the system's."""

import time
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import structlog

Period = Literal["hour", "day", "month"]

HOUR_S = 3600
DAY_S = 86_400
MAX_ADJUSTMENT_S = 60.0
"""A smaller step is followed at once."""
FOLLOW_STEP_AFTER_S = 300.0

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
        if is_small or now - self._stepped_at > FOLLOW_STEP_AFTER_S:
            self._offset = offset
        return now + self._offset


def period_around(period: Period, moment: float) -> tuple[int, int]:
    """When the UTC hour, day or month starts and ends."""
    if period == "month":
        first = datetime.fromtimestamp(period_around("day", moment)[0], UTC).replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
        return int(first.timestamp()), int(following.timestamp())
    length = HOUR_S if period == "hour" else DAY_S
    starts = int(moment // length) * length
    return starts, starts + length


def date_of(day: int) -> date:
    """Convert from days since 1970."""
    return date(1970, 1, 1) + timedelta(days=day)


def monday_of(day: int) -> int:
    return day - date_of(day).weekday()


def timestamp(moment: datetime) -> float:
    """Convert to Unix time. A time without a zone is taken as UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
