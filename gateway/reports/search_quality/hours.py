"""A tenant's searches by the hour, and what they say of outages in its feedback."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import sub
from typing import NamedTuple

from sqlalchemy import Connection, Table, select

from gateway.reports.search_quality.report import Week
from gateway.reports.search_quality.sums import NDCG_UNIT
from gateway.storage.clock import DAY_S, HOUR_S, date_of, monday_of
from gateway.storage.sql import read_all
from gateway.storage.tables import imported_hours, quality_hours

DAY_HOURS = 24

MIN_EXPECTED = 10
"""Silence is an outage if this many searches would usually have had feedback meanwhile."""


class Hour(NamedTuple):
    hour: int
    searches: int
    answered: int
    """Searches with any feedback."""
    clicked: int
    ndcg: int
    imported: tuple[int, ...] = (0, 0, 0, 0)
    """How much of those four figures comes from imported searches."""

    @property
    def day(self) -> int:
        return self.hour // DAY_HOURS

    @property
    def start(self) -> datetime:
        return datetime.fromtimestamp(self.hour * HOUR_S, UTC)


def read_hours(connection: Connection, tenant: str, first_day: int) -> list[Hour]:
    """The hours that had searches, in order."""

    def read(table: Table) -> list[Hour]:
        c = table.c
        sums = select(c.hour, c.searches, c.answered, c.clicked, c.ndcg)
        sums = sums.where(c.tenant == tenant, c.hour >= first_day * DAY_HOURS, c.searches > 0)
        return read_all(connection, sums, Hour)

    parts = {one.hour: one[1:5] for one in read(imported_hours)}
    return sorted(
        one._replace(imported=parts[one.hour]) if one.hour in parts else one
        for one in read(quality_hours)
    )


def served_hours(hours: Iterable[Hour]) -> list[Hour]:
    """Without imported searches, whose clicks do not show that the shop's feedback arrives."""
    return [
        Hour(one.hour, *map(sub, one[1:5], one.imported))
        for one in hours
        if one.searches > one.imported[0]
    ]


def weeks_of(days: Iterable[Sequence[int]], outages: Container[int], now: float) -> list[Week]:
    """Sum rows of a day, its searches, those that were clicked, and their nDCG."""
    weeks: defaultdict[int, list[int]] = defaultdict(lambda: [0] * 5)
    for day, *figures in days:
        sums = weeks[monday_of(day)]
        sums[:] = map(int.__add__, sums, [*figures, *((0, 0) if day in outages else figures[:2])])
    return [
        Week(
            monday=date_of(monday),
            searches=searches,
            clicked=clicked,
            ndcg=round(ndcg / NDCG_UNIT / clicked, 4) if clicked else None,
            measured=measured,
            click_rate=click_rate(measured_clicked, measured),
            finished=(monday + 7) * DAY_S <= now,
        )
        for monday, (searches, clicked, ndcg, measured, measured_clicked) in sorted(weeks.items())
        if searches > 0
    ]


def click_rate(clicked: int, searches: int) -> float | None:
    return round(clicked / searches, 4) if searches else None


def days_of_outage(hours: Sequence[Hour]) -> set[int]:
    """The days that an outage touches, or all if feedback never came. A quiet day is none."""
    answered, searches = sum(one.answered for one in hours), sum(one.searches for one in hours)
    usual = [Hour(0, searches, answered, 0, 0)]  # Summed once, since there may be many runs.
    return {
        hour.day
        for run in _silent_runs(hours)
        if not answered or is_outage(sum(one.searches for one in run), usual)
        for hour in run
    }


def days_with_feedback(hours: Sequence[Hour]) -> set[int]:
    """The days that had feedback, and no outage in it."""
    found = set()
    for day, group in groupby(hours, lambda hour: hour.day):
        own = list(group)
        silent = [sum(hour.searches for hour in run) for run in _silent_runs(own)]
        if any(hour.answered for hour in own) and not is_outage(max(silent, default=0), hours):
            found.add(day)
    return found


def _silent_runs(hours: Sequence[Hour]) -> Iterator[list[Hour]]:
    """Runs of hours without feedback, also those that an import of the same hours would hide."""
    has_imports = any(one.imported[0] for one in hours)
    for some in (hours, served_hours(hours)) if has_imports else (hours,):
        runs = groupby(some, lambda hour: hour.answered > 0)
        yield from (list(run) for answered, run in runs if not answered)


def is_outage(silent_searches: int, hours: Sequence[Hour]) -> bool:
    if silent_searches < MIN_EXPECTED:
        return False
    answered, searches = sum(one.answered for one in hours), sum(one.searches for one in hours)
    return silent_searches * answered >= MIN_EXPECTED * searches
