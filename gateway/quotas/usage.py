"""Counts of requests and calls by the hour, kept in memory and saved in batches."""

import secrets
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from gateway.storage.clock import period_around
from gateway.storage.tables import LATENCY_BOUNDS_MS, USAGE_COUNTERS, usage
from providers.billing.limits import Charge, parse_scope

UsageRow = dict[str, Any]

LATENCY_COUNTERS = USAGE_COUNTERS[-len(LATENCY_BOUNDS_MS) :]


# Far above any real call. It keeps a vendor's nonsense from overflowing a 64-bit sum.
MAX_CALL_USD = 10_000.0


class BudgetPeriod(NamedTuple):
    """One period of one budget."""

    scope: str
    starts: int
    ends: int


def nanos(usd: float) -> int:
    """Convert to whole nano-dollars, so that sums are exact."""
    return round(min(usd, 1e9) * 1e9)


def call_nanos(usd: float) -> int:
    return nanos(min(usd, MAX_CALL_USD)) if usd > 0 else 0


def dollars(amount: int) -> float:
    return amount / 1e9


class UsageBuffer:
    """This worker's own rows of the usage table. Requests go in rows without a provider."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._rows: dict[tuple[int, str, str, str | None], UsageRow] = {}
        self._saved: dict[int, UsageRow] = {}

    def record(self, charge: Charge) -> None:
        row = self._row(charge.tenant, charge.pipeline, charge.provider)
        row["calls"] += 1
        if charge.cost_usd is None:
            row["unpriced_calls"] += 1
            return
        cost = call_nanos(charge.cost_usd)
        row["cost"] += cost
        row["estimated_cost"] += cost * charge.estimated
        row["background_cost"] += cost * charge.background

    def count_request(
        self,
        tenant: str,
        pipeline: str,
        *,
        degraded: bool,
        latency_ms: float,
        cache_hits: int,
        cache_misses: int,
    ) -> None:
        row = self._row(tenant, pipeline, None)
        row["requests"] += 1
        row["degraded"] += degraded
        row["latency_us"] += round(latency_ms * 1000)
        row["cache_hits"] += cache_hits
        row["cache_misses"] += cache_misses
        bucket = bisect_left(LATENCY_BOUNDS_MS, latency_ms, hi=len(LATENCY_BOUNDS_MS) - 1)
        row[LATENCY_COUNTERS[bucket]] += 1

    def rows(self) -> list[UsageRow]:
        """Copy the rows, which are at least as new as the stored rows with the same ids."""
        return [row.copy() for row in self._rows.values()]

    def unsaved(self) -> list[UsageRow]:
        return [row.copy() for row in self._rows.values() if row != self._saved.get(row["id"])]

    def mark_saved(self, rows: list[UsageRow]) -> None:
        self._saved.update((row["id"], row) for row in rows)
        hour, _ = period_around("hour", self._clock())
        for key, row in list(self._rows.items()):
            if row["hour"] != hour and row == self._saved.get(row["id"]):
                del self._rows[key], self._saved[row["id"]]

    def _row(self, tenant: str, pipeline: str, provider: str | None) -> UsageRow:
        hour, _ = period_around("hour", self._clock())
        key = (hour, tenant, pipeline, provider)
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = {
                "id": secrets.randbits(63),
                **dict(zip(("hour", "tenant", "pipeline", "provider"), key, strict=True)),
                **dict.fromkeys(USAGE_COUNTERS, 0),
            }
        return row


def recorded_spend(connection: Connection, terms: Iterable[BudgetPeriod]) -> Counter[BudgetPeriod]:
    """Sum the saved costs in each period. Only tenants' and providers' scopes can be summed."""
    names_by_period: dict[tuple[str, int, int], dict[str, str]] = defaultdict(dict)
    for scope, starts, ends in terms:
        kind, name = parse_scope(scope)
        if kind in ("tenant", "provider"):
            names_by_period[kind, starts, ends][name] = scope
    spent: Counter[BudgetPeriod] = Counter()
    for (kind, starts, ends), scopes in names_by_period.items():
        totals = select(usage.c[kind], func.sum(usage.c.cost)).where(
            usage.c[kind].in_(list(scopes)), usage.c.hour >= starts, usage.c.hour < ends
        )
        for name, total in connection.execute(totals.group_by(usage.c[kind])).all():
            spent[BudgetPeriod(scopes[name], starts, ends)] = int(total)
    return spent
