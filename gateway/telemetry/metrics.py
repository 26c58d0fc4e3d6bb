"""Every metric, and one worker's counts. Plain dictionaries keep counting to microseconds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

from policies.run.response import Meta
from providers.billing.limits import Charge

Series = tuple[str, ...]
"""A metric's name, and then its labels' values."""

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)


class Family(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    labels: str
    meaning: str
    merge: Callable[[list[float]], float] = sum
    """How the workers' values become one."""


# Every label's value comes from the configuration or the code, and none from a request.
FAMILIES = {
    "requests": Family("counter", "tenant pipeline route status", "HTTP requests."),
    "request_seconds": Family("histogram", "tenant pipeline route", "Time to answer."),
    "shed": Family("counter", "tenant", "Requests refused because the worker was overloaded."),
    "rankings": Family("counter", "tenant pipeline", "Requests that were ranked."),
    "degraded": Family("counter", "tenant pipeline", "Rankings that were degraded."),
    "cache_hits": Family("counter", "tenant pipeline", "Documents scored from the cache."),
    "cache_misses": Family("counter", "tenant pipeline", "Documents sent to a provider."),
    "warnings": Family("counter", "tenant code", "Warnings in answers."),
    "attempts": Family("counter", "tenant provider outcome", "Attempts for live requests."),
    "attempt_seconds": Family("histogram", "provider outcome", "Time that attempts took."),
    "cost_usd": Family("counter", "tenant provider", "Known cost, background work included."),
    "unpriced_calls": Family("counter", "tenant provider", "Calls of unknown cost."),
    "budget_cap_usd": Family("gauge", "scope period", "A budget's cap."),
    "budget_spent_usd": Family("gauge", "scope period", "Spent this period, by all replicas."),
    "budget_leased_usd": Family("gauge", "scope period", "Set aside by workers, beyond that."),
    "breaker_open": Family("gauge", "provider", "1 if open in any worker.", max),
    "provider_ready": Family("gauge", "provider", "1 if started in every worker.", min),
    "database_up": Family("gauge", "", "1 if the database answers, and takes writes."),
    "redis_up": Family("gauge", "", "1 if Redis answered during this scrape, and is in use."),
    "request_log_queued": Family("gauge", "", "Log entries that wait to be written."),
    "request_log_dropped": Family("counter", "", "Log entries that were lost."),
    "request_log_dropped_captures": Family("counter", "", "Entries kept without their capture."),
    "config_mistakes": Family("gauge", "", "Mistakes in edits that were refused.", max),
    "event_loop_lag_seconds": Family("histogram", "", "How late a timer fired."),
    "tasks": Family("gauge", "", "Tasks on the event loops."),
    "workers": Family("gauge", "", "Workers that are running."),
}


class Metrics:
    def __init__(self) -> None:
        self.counts: defaultdict[Series, float] = defaultdict(float)
        self.histograms: defaultdict[Series, list[float]] = defaultdict(
            lambda: [0.0] * (len(BOUNDS_S) + 2)
        )
        """The count in each bucket, then beyond the last, and then the sum."""

    def observe(self, series: Series, seconds: float) -> None:
        buckets = self.histograms[series]
        buckets[bisect_left(BOUNDS_S, seconds)] += 1
        buckets[-1] += seconds

    def count_request(
        self, tenant: str, pipeline: str, route: str, status: int, seconds: float
    ) -> None:
        self.counts["requests", tenant, pipeline, route, str(status)] += 1
        self.observe(("request_seconds", tenant, pipeline, route), seconds)

    def count_ranking(self, meta: Meta) -> None:
        counts, tenant, pipeline = self.counts, meta.tenant, meta.pipeline
        counts["rankings", tenant, pipeline] += 1
        counts["degraded", tenant, pipeline] += meta.degraded
        counts["cache_hits", tenant, pipeline] += meta.cache.hits
        counts["cache_misses", tenant, pipeline] += meta.cache.misses
        for warning in meta.warnings:
            counts["warnings", tenant, warning.code] += 1
        for one in meta.attempts:
            counts["attempts", tenant, one.provider, one.outcome] += 1
            self.observe(("attempt_seconds", one.provider, one.outcome), one.latency_ms / 1000)

    def count_charge(self, charge: Charge) -> None:
        if charge.cost_usd is None:
            self.counts["unpriced_calls", charge.tenant, charge.provider] += 1
        else:
            self.counts["cost_usd", charge.tenant, charge.provider] += charge.cost_usd
