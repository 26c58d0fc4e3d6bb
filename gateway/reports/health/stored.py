"""Reads what the workers have stored: outcomes, and the versions of policies."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, literal_column, select

from gateway.reports.health.report import PolicyVersion
from gateway.storage.clock import HOUR_S
from gateway.storage.sql import read_all
from gateway.storage.tables import outcomes, policy_versions
from gateway.telemetry.outcomes import EVERY_TENANT

MAX_VERSIONS = 200


class Count(NamedTuple):
    """How often one outcome came about in one period, over all workers."""

    tenant: str
    kind: str
    subject: str
    outcome: str
    starts: int
    times: int
    latency_us: int
    last: float
    cause: str | None


Counts = defaultdict[str, defaultdict[str, list[Count]]]
"""By kind and then by subject, with the latest last."""


def read_counts(connection: Connection, tenant: str, start: float, step_s: int) -> Counts:
    """A tenant's counts and those that concern every tenant, in periods of `step_s`."""
    c, period_s = outcomes.c, min(step_s, HOUR_S)
    starts = c.starts - c.starts % literal_column(str(step_s))
    names = c.tenant, c.kind, c.subject, c.outcome
    group = (*names, starts)
    rows = (
        select(
            *names,
            starts.label("starts"),
            func.sum(c.times).over(partition_by=group).label("times"),
            func.sum(c.latency_us).over(partition_by=group).label("latency_us"),
            c.last,
            c.cause,
            func.row_number().over(partition_by=group, order_by=c.last.desc()).label("place"),
        )
        .where(c.tenant.in_([tenant, EVERY_TENANT]), c.period_s == period_s)
        .where(c.starts > int(start) - period_s)
        .subquery()
    )
    latest = select(*(rows.c[name] for name in Count._fields)).where(rows.c.place == 1)
    counts: Counts = defaultdict(lambda: defaultdict(list))
    for one in sorted(read_all(connection, latest, Count), key=lambda one: one.last):
        counts[one.kind][one.subject].append(one)
    return counts


def total(counts: Iterable[Count]) -> int:
    return sum(one.times for one in counts)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def read_versions(connection: Connection, tenant: str) -> list[PolicyVersion]:
    """The versions that went live, the latest first. One that was put back is listed again."""
    c = policy_versions.c
    latest = select(c.version, c.time).where(c.tenant == tenant).order_by(c.time.desc())
    rows = connection.execute(latest.limit(MAX_VERSIONS)).all()
    ends = [None, *(moment(at) for _, at in rows)]
    return [
        PolicyVersion(version=version, live_from=moment(at), live_until=end)
        for (version, at), end in zip(rows, ends, strict=False)
    ]
