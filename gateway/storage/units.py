"""Money as integers, so that sums are exact, and the calendar periods that it is counted in."""

from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from policies.items.values import DAY_S as DAY_S

Period = Literal["hour", "day", "month"]

HOUR_S = 3600

# Far above any real call. It keeps a vendor's nonsense from overflowing a 64-bit sum.
_DEAREST_CALL_USD = 10_000.0


class Term(NamedTuple):
    """One period of one budget."""

    scope: str
    starts: int
    ends: int


def nanos(usd: float) -> int:
    return round(min(usd, 1e9) * 1e9)


def call_nanos(usd: float) -> int:
    return nanos(min(usd, _DEAREST_CALL_USD)) if usd > 0 else 0


def dollars(amount: int) -> float:
    return amount / 1e9


def period_around(period: Period, time: float) -> tuple[int, int]:
    """When the UTC hour, day or month starts and ends."""
    if period == "month":
        first = datetime.fromtimestamp(period_around("day", time)[0], UTC).replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
        return int(first.timestamp()), int(following.timestamp())
    length = HOUR_S if period == "hour" else DAY_S
    starts = int(time // length) * length
    return starts, starts + length


def timestamp(moment: datetime) -> float:
    """A time without a zone is taken as UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
