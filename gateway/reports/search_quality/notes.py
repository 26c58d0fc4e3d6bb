"""Says in words what makes the search-quality figures old, partial or too few to judge by."""

from collections.abc import Iterator
from datetime import datetime

from gateway.reports.breakdowns import MAX_LENGTH, MAX_VALUES, OTHER, dimension_named
from gateway.reports.search_quality.findings import MIN_SEARCHES
from gateway.reports.search_quality.report import Note, SearchQuality
from gateway.reports.unmatched import describe_unmatched
from gateway.storage.clock import DAY_S

MAX_QUIET_S = 2 * DAY_S


def notes_on(
    report: SearchQuality, silence: Note | None, lag: str | None, now: float
) -> Iterator[Note]:
    if lag:
        yield Note(kind="behind", message=lag)
    if report.unmatched:
        yield Note(kind="unmatched_feedback", message=describe_unmatched(report.unmatched))
    if not report.last_search:
        return
    if not lag:
        yield from _on_age(report, report.last_search, silence, now)
    if report.last_feedback and not report.compared:
        message = (
            f"There is too little data to tell whether queries got worse: none has {MIN_SEARCHES} "
            "searches both in the last 7 days with feedback and in the days before."
        )
        yield Note(kind="too_little_data", message=message)
    if not (week := report.weeks[-1]).finished:
        yield Note(kind="unfinished_week", message=f"The week of {week.monday} is not over yet.")
    if report.by:
        yield from _on_dimension(report, dimension_named(report.by))


def _on_age(
    report: SearchQuality, last_search: datetime, silence: Note | None, now: float
) -> Iterator[Note]:
    if now - last_search.timestamp() > MAX_QUIET_S:
        message = f"No search has been logged since {last_search:%Y-%m-%d}."
        yield Note(kind="traffic_stopped", message=message)
    if not report.last_feedback:
        message = "No search has had feedback, so only queries without results can be found."
        yield Note(kind="no_feedback", message=message)
    elif silence:
        yield silence


def _on_dimension(report: SearchQuality, name: str) -> Iterator[Note]:
    offered = {dimension.name: dimension for dimension in report.dimensions}
    if name not in offered:
        choices = f" Choose from: {', '.join(offered)}." if offered else ""
        yield Note(kind="unknown_dimension", message=f'No logged search has "{name}".{choices}')
    elif offered[name].capped:
        message = (
            f'"{name}" has more than {MAX_VALUES} values a day, or values of more than '
            f"{MAX_LENGTH} characters. Those searches count under {OTHER}."
        )
        yield Note(kind="capped_dimension", message=message)
