"""Tells feedback that has stopped from feedback that a shop sends late, such as each night."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection, func, select

from gateway.reports.search_quality.hours import Hour, is_outage, served_hours
from gateway.reports.search_quality.report import Note
from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.tables import feedback, requests

MIN_SILENT_HOURS = 2
"""Feedback has not stopped before a whole hour has passed without any."""
SAMPLED_HOURS = 48
SAMPLED_SEARCHES = 200
MAX_DELAY_S = 2 * DAY_S
"""Feedback that took longer is taken to be a backfill, and not the shop's schedule."""


def feedback_silence(
    connection: Connection, tenant: str, hours: Sequence[Hour], now: float
) -> Note | None:
    """Say so if the latest served searches have had no feedback, and whether it is overdue."""
    if not (served := served_hours(hours)):
        return None
    answered = [hour for hour in served if hour.answered]
    # Until the first feedback comes, the shop's imported past tells how much is usual.
    usual = served if answered else [hour for hour in hours if hour.hour < served[0].hour]
    if not (last := next((hour for hour in reversed(usual) if hour.answered), None)):
        return None
    earlier = [hour for hour in usual if hour.hour <= last.hour]
    silent = [hour for hour in served if hour.hour > last.hour]

    def is_long(run: Sequence[Hour]) -> bool:
        has_lasted = bool(run) and run[-1].hour - last.hour >= MIN_SILENT_HOURS
        return has_lasted and is_outage(sum(hour.searches for hour in run), earlier)

    if not is_long(silent):
        return None
    searches = (
        f"the {sum(hour.searches for hour in silent):,} searches since "
        f"{last.start + timedelta(hours=1):%Y-%m-%d %H:%M} UTC"
    )
    delay = _usual_delay(connection, tenant, answered[-SAMPLED_HOURS:])
    if delay < HOUR_S or is_long([one for one in silent if (one.hour + 1) * HOUR_S + delay <= now]):
        message = f"Feedback has stopped: none of {searches} has had any."
        return Note(kind="feedback_stopped", message=message)
    message = (
        f"Feedback has lately come up to {delay / HOUR_S:.1f} hours after its search, so "
        f"{searches} have had none yet."
    )
    return Note(kind="feedback_awaited", message=message)


def _usual_delay(connection: Connection, tenant: str, hours: Sequence[Hour]) -> float:
    """The longest that an hour's first searches waited for any feedback, in seconds."""
    delays = (_first_delay(connection, tenant, hour.hour * HOUR_S) for hour in hours)
    return max((delay for delay in delays if delay and delay <= MAX_DELAY_S), default=0)


def _first_delay(connection: Connection, tenant: str, start: float) -> float | None:
    c = requests.c
    own = select(c.request_id, c.time).where(c.tenant == tenant, ~c.imported, c.time >= start)
    first = own.where(c.time < start + HOUR_S).order_by(c.time).limit(SAMPLED_SEARCHES).subquery()
    received = (
        select(func.min(feedback.c.received))
        .where(feedback.c.request_id == first.c.request_id, feedback.c.tenant == tenant)
        .scalar_subquery()
    )
    delay: float | None = connection.scalar(select(func.min(received - first.c.time)))
    return delay
