"""The answer to `GET /v1/usage`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from math import ceil
from typing import Any, Literal

from sqlalchemy import Connection, func, literal_column, select

from gateway.quotas.ledger import SqlLedger
from gateway.quotas.usage import LATENCY_COUNTERS, UsageRow, dollars
from gateway.reports.models import Figures, Latency
from gateway.storage.clock import DAY_S, HOUR_S, period_around, timestamp
from gateway.storage.sql import storable
from gateway.storage.tables import LATENCY_BOUNDS_MS, USAGE_COUNTERS, usage
from policies.errors import BadRequest

# Writing out an answer holds up the event loop, and a year of hours may be millions of groups.
MAX_GROUPS = 10_000
_LAST_HOUR = timestamp(datetime(9999, 12, 31, 23))

Dimension = Literal["tenant", "pipeline", "provider", "day", "hour"]


class UsageFigures(Figures):
    requests: int
    degraded: int
    calls: int
    """Calls to providers, with retries, hedges and background work."""
    cost_usd: float | None
    """Null if any call had no known price."""
    known_cost_usd: float
    """The cost of the calls that had a price."""
    estimated_cost_usd: float
    """The part of the known cost that no vendor's reply confirmed."""
    background_cost_usd: float
    """The part of the known cost that no shopper waited for."""
    unpriced_calls: int
    cache_hits: int
    cache_misses: int
    latency_ms: Latency | None


class UsageGroup(UsageFigures):
    """Dimensions that were not asked for are null, and so is the provider of requests."""

    tenant: str | None = None
    pipeline: str | None = None
    provider: str | None = None
    day: datetime | None = None
    hour: datetime | None = None


class UsageReport(UsageFigures):
    start: datetime
    end: datetime
    groups: list[UsageGroup]


async def usage_report(
    ledger: SqlLedger,
    *,
    tenant: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    group_by: Sequence[Dimension] = (),
) -> UsageReport:
    """Sum one tenant's usage, or all, over the whole hours that the range touches, or today."""
    today, tomorrow = period_around("day", ledger.clock())
    starts = min(max(timestamp(start), 0), _LAST_HOUR) if start else today
    ends = min(max(timestamp(end), 0), _LAST_HOUR) if end else tomorrow
    read = partial(
        _read_report,
        starts=period_around("hour", starts)[0],
        ends=ceil(ends / HOUR_S) * HOUR_S,
        tenant=tenant and storable(tenant),
        group_by=list(dict.fromkeys(group_by)),
        own_rows=ledger.usage_buffer.rows(),
    )
    return await ledger.database.report(read, timeout_s=15)


def _read_report(
    connection: Connection,
    starts: int,
    ends: int,
    tenant: str | None,
    group_by: Sequence[Dimension],
    own_rows: Sequence[UsageRow],
) -> UsageReport:
    """This worker's `own_rows` replace their stored versions, which may be behind."""
    day = (usage.c.hour - usage.c.hour % literal_column(str(DAY_S))).label("day")
    dimensions = [day if name == "day" else usage.c[name] for name in group_by]
    stored = (
        select(*dimensions, *(func.sum(usage.c[name]).label(name) for name in USAGE_COUNTERS))
        .where(usage.c.hour >= starts, usage.c.hour < ends)
        .where(usage.c.id.not_in([row["id"] for row in own_rows]))
        .group_by(*dimensions)
        .limit(MAX_GROUPS + 1)
    )
    if tenant is not None:
        stored = stored.where(usage.c.tenant == tenant)
    rows = [row._asdict() for row in connection.execute(stored)] + [
        {**row, "day": row["hour"] - row["hour"] % DAY_S}
        for row in own_rows
        if starts <= row["hour"] < ends and tenant in (None, row["tenant"])
    ]

    total: Counter[str] = Counter()
    groups: defaultdict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    for row in rows:
        counts = {name: int(row[name]) for name in USAGE_COUNTERS if row[name]}
        total.update(counts)
        if group_by:
            groups[tuple(row[name] for name in group_by)].update(counts)
    if len(groups) > MAX_GROUPS:
        raise BadRequest(
            f"group_by: that makes more than {MAX_GROUPS:,} groups; "
            "ask for a shorter range or fewer dimensions"
        )
    return UsageReport(
        start=datetime.fromtimestamp(starts, UTC),
        end=datetime.fromtimestamp(ends, UTC),
        groups=[
            UsageGroup(**dict(zip(group_by, key, strict=True)), **_figures(groups[key]))
            for key in sorted(groups, key=lambda key: [(part is None, part) for part in key])
        ],
        **_figures(total),
    )


def _figures(counts: Counter[str]) -> dict[str, Any]:
    plain = ("requests", "degraded", "calls", "unpriced_calls", "cache_hits", "cache_misses")
    return {
        **{name: counts[name] for name in plain},
        "cost_usd": None if counts["unpriced_calls"] else dollars(counts["cost"]),
        "known_cost_usd": dollars(counts["cost"]),
        "estimated_cost_usd": dollars(counts["estimated_cost"]),
        "background_cost_usd": dollars(counts["background_cost"]),
        "latency_ms": _latency(counts) if counts["requests"] else None,
    }


def _latency(counts: Counter[str]) -> Latency:
    shares = [n / counts["requests"] for n in accumulate(counts[name] for name in LATENCY_COUNTERS)]
    mean = counts["latency_us"] / counts["requests"] / 1000
    return Latency.from_cdf(mean, [0, *shares], [0, *LATENCY_BOUNDS_MS], digits=1)
