"""Works out the search-quality report from the stored sums."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.reports.breakdowns import dimension_named
from gateway.reports.lag import aggregation_lag
from gateway.reports.search_quality.findings import can_compare, declines, gaps
from gateway.reports.search_quality.hours import (
    Hour,
    days_of_outage,
    days_with_feedback,
    read_hours,
    weeks_of,
)
from gateway.reports.search_quality.notes import notes_on
from gateway.reports.search_quality.report import (
    ContentGap,
    Days,
    QualityGroup,
    QueryDecline,
    SearchQuality,
    Week,
)
from gateway.reports.search_quality.silence import feedback_silence
from gateway.reports.search_quality.stored import MAX_GROUPS, Groups, StoredSums, no_sums
from gateway.reports.search_quality.sums import (
    CLICKED,
    EMPTY,
    EVERY_QUERY,
    EVERY_SEARCH,
    NDCG,
    SEARCHES,
    query_key,
)
from gateway.reports.unmatched import count_unmatched
from gateway.storage.clock import DAY_S, date_of

LISTED_DAYS = 28
RECENT_DAYS = 7


class _Lists(NamedTuple):
    worse: list[list[QueryDecline]]
    gaps: list[list[ContentGap]]
    """Both hold a list for all searches, and then one for each group."""
    recent: Days | None
    compared: int


def search_quality(
    connection: Connection, tenant: str, *, start: float = 0, by: str | None = None
) -> SearchQuality:
    """Report on a tenant's searches from the day of `start`, in seconds since 1970.

    `by` is locale, pipeline, provider, policy_version, or the name of a request attribute.
    """
    now, first_day = time.time(), int(start // DAY_S)
    stored, hours = StoredSums(connection, tenant, now), read_hours(connection, tenant, first_day)
    days, lag = stored.unexpired({hour.day for hour in hours}), aggregation_lag(connection)
    groups = stored.groups(dimension_named(by), first_day) if by else None
    listed_from = max(first_day, hours[-1].day - LISTED_DAYS + 1) if hours else first_day
    lists = _lists(
        stored,
        [day for day in days if day >= listed_from],
        [hour for hour in hours if hour.day >= listed_from],
        groups,
    )
    outages = days_of_outage(hours)
    each = (
        zip(groups.labels, _weeks_by_group(stored, days, outages, groups), strict=True)
        if groups
        else ()
    )
    found = [
        QualityGroup(value=value, weeks=weeks, worse=lists.worse[at], gaps=lists.gaps[at])
        for at, (value, weeks) in enumerate(each, 1)
        if weeks
    ]
    found.sort(key=lambda group: -sum(week.searches for week in group.weeks))
    report = SearchQuality(
        tenant=tenant,
        weeks=weeks_of(
            ((one.day, one.searches, one.clicked, one.ndcg) for one in hours), outages, now
        ),
        by=by,
        groups=found[:MAX_GROUPS],
        worse=lists.worse[0],
        gaps=lists.gaps[0],
        recent=lists.recent,
        compared=lists.compared,
        dimensions=stored.dimensions(first_day),
        last_search=hours[-1].start if hours else None,
        last_feedback=next((hour.start for hour in reversed(hours) if hour.answered), None),
        unmatched=0 if lag else count_unmatched(connection, tenant, now),
        notes=[],
    )
    silence = feedback_silence(connection, tenant, hours, now)
    report.notes = list(notes_on(report, silence, lag, now))
    return report


def _weeks_by_group(
    stored: StoredSums, days: Sequence[int], outages: set[int], groups: Groups
) -> list[list[Week]]:
    keys = [query_key(stored.tenant, EVERY_SEARCH)]
    sums = {day: stored.read(day, keys, groups)[0][1:, [SEARCHES, CLICKED, NDCG]] for day in days}
    return [
        weeks_of(([day, *sums[day][at].tolist()] for day in days), outages, stored.now)
        for at in range(len(groups.labels))
    ]


def _lists(
    stored: StoredSums, days: Sequence[int], hours: Sequence[Hour], groups: Groups | None
) -> _Lists:
    commonest, unclicked = stored.candidates(days)
    keys = [*commonest, *unclicked, query_key(stored.tenant, EVERY_QUERY)]
    judged_days = days_with_feedback(hours).intersection(days)
    last = max(judged_days, default=0)
    earlier, recent, silent = (no_sums(len(keys), groups) for _ in range(3))
    daily = stored.each_day(days, partial(StoredSums.read, keys=keys, groups=groups))
    for day, sums in zip(days, daily, strict=True):
        period = recent if day > last - RECENT_DAYS else earlier
        period = period if day in judged_days else silent
        period += sums
    judged = earlier + recent
    whole, total = judged + silent, judged[-1, 0]
    click_rate = total[CLICKED] / max(total[SEARCHES] - total[EMPTY], 1)

    def texts(places: list[int]) -> list[str]:
        found = stored.texts(days, [keys[at] for at in places]) if places else {}
        return [found.get(keys[at], "") for at in places]

    # Queries that were chosen for going unclicked would seem to fall more often than by chance.
    earlier, recent = earlier[: len(commonest)], recent[: len(commonest)]
    return _Lists(
        worse=declines(earlier[:, :1], recent[:, :1], texts)
        + declines(earlier[:, 1:], recent[:, 1:], texts),
        gaps=[
            gaps(whole[:-1, at], judged[:-1, at], click_rate, texts) for at in range(whole.shape[1])
        ],
        recent=Days(first=date_of(last - RECENT_DAYS + 1), last=date_of(last)) if last else None,
        compared=int(can_compare(earlier[:, 0], recent[:, 0]).sum()),
    )
