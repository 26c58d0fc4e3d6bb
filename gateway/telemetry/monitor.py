"""Keeps a worker's gauges current, and answers scrapes for all the workers."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace

import structlog
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import select

from gateway.quotas.ledger import BudgetSpend, SqlLedger
from gateway.storage.errors import StorageUnavailable
from gateway.storage.redis_link import RedisLink
from gateway.storage.request_log import RequestLog
from gateway.telemetry.metrics import Metrics
from gateway.tenants.registry import TenantRegistry
from providers.billing.limits import Budget

INTERVAL_S = 0.25
DATABASE_TIMEOUT_S = 2.0
BUDGET_GAUGES = {
    "cap_usd": "A budget's cap.",
    "spent_usd": "Spent this period, by all replicas.",
    "leased_usd": "Set aside by workers, beyond that.",
}

log = structlog.get_logger()


@dataclass
class Monitor:
    metrics: Metrics
    registry: TenantRegistry
    request_log: RequestLog
    ledger: SqlLedger
    redis: RedisLink | None
    _counted_drops: tuple[int, int] = (0, 0)

    async def run(self) -> None:
        """Measure the event loop's lag and update the gauges, until cancelled."""
        while True:
            try:
                if self.metrics.folder and not await asyncio.to_thread(self.metrics.touch_files):
                    self.metrics.reset()
                self._update_gauges()
            except OSError as error:
                log.warning("metrics not shared with other workers", reason=error.strerror)
            due = time.monotonic() + INTERVAL_S
            await asyncio.sleep(INTERVAL_S)
            self.metrics.loop_lag.observe(max(time.monotonic() - due, 0))

    async def scrape(self) -> bytes:
        """Every metric, in Prometheus's text format."""
        workers, stores = await asyncio.gather(self.worker_metrics(), self._store_metrics())
        return await asyncio.to_thread(
            generate_latest, SimpleNamespace(collect=lambda: workers + stores)
        )

    async def worker_metrics(self) -> list[Metric]:
        """The metrics of this replica's workers, merged."""
        if self.metrics.folder:
            await asyncio.sleep(INTERVAL_S)  # Meanwhile the other workers update their gauges.
        self._update_gauges()
        metrics = await asyncio.to_thread(self.metrics.collect)
        # Multiprocess mode cannot delete a series, so those of removed providers are left out here.
        known = {None, *(provider.name for provider in self.registry.managed_providers)}
        for gauge in (metric for metric in metrics if metric.type == "gauge"):
            gauge.samples = [one for one in gauge.samples if one.labels.get("provider") in known]
        return metrics

    def _update_gauges(self) -> None:
        metrics, request_log = self.metrics, self.request_log
        metrics.log_dropped.inc(request_log.dropped - self._counted_drops[0])
        metrics.captures_dropped.inc(request_log.dropped_captures - self._counted_drops[1])
        self._counted_drops = request_log.dropped, request_log.dropped_captures
        metrics.log_queued.set(request_log.queued)
        metrics.config_mistakes.set(len(self.registry.config.all_mistakes()))
        metrics.tasks.set(len(asyncio.all_tasks()))
        metrics.workers.set(1)
        for provider in self.registry.managed_providers:
            metrics.breaker_open.labels(provider.name).set(provider.breaker.is_open())
            metrics.ready.labels(provider.name).set(provider.ready)

    async def _store_metrics(self) -> list[Metric]:
        """The gauges that belong to no worker: the budgets, and the health of the stores."""
        gauges: list[Metric] = []
        if self.redis:
            meaning = "1 if Redis answered during this scrape, and is in use."
            gauges.append(GaugeMetricFamily("rerank_redis_up", meaning, await self.redis.check()))
        database, is_up = self.ledger.database, False
        spends: list[BudgetSpend] = []
        with suppress(StorageUnavailable, TimeoutError):
            await database.read(lambda c: c.scalar(select(1)), timeout_s=DATABASE_TIMEOUT_S)
            is_up = database.available
            if budgets := self._budgets():
                spends = await asyncio.wait_for(self.ledger.spend(budgets), DATABASE_TIMEOUT_S)
        for name, meaning in BUDGET_GAUGES.items():
            gauge = GaugeMetricFamily(f"rerank_budget_{name}", meaning, labels=["scope", "period"])
            for spend in spends:
                gauge.add_metric([spend.scope, spend.period], getattr(spend, name))
            gauges.append(gauge)
        meaning = "1 if the database answers, and takes writes."
        return [*gauges, GaugeMetricFamily("rerank_database_up", meaning, is_up)]

    def _budgets(self) -> list[Budget]:
        tenants = self.registry.tenants.by_name.values()
        providers = self.registry.config.settings.providers.items()
        return [
            *(budget for tenant in tenants for budget in tenant.budgets),
            *(budget for name, settings in providers for budget in settings.budgets(name)),
        ]
