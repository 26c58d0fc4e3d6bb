"""The figures of the traffic page."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from prometheus_client.samples import Sample

from gateway.quotas.ledger import SqlLedger
from gateway.reports.usage import Dimension, usage_report
from gateway.telemetry.monitor import Monitor
from policies.ranker import Tenant
from providers.billing.limits import Budget, experiment_scope
from providers.resilience.managed import ManagedProvider

MAX_DAYS_BY_THE_HOUR = 2


async def traffic_figures(
    ledger: SqlLedger, monitor: Monitor, tenant: Tenant, days: int
) -> dict[str, Any]:
    """Gather a tenant's figures for the last `days`, up to the end of this hour or day in UTC."""
    step: Dimension = "hour" if days <= MAX_DAYS_BY_THE_HOUR else "day"
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    end = hour + timedelta(hours=1) if step == "hour" else hour.replace(hour=0) + timedelta(days=1)
    start = end - timedelta(days=days)
    usage = partial(usage_report, ledger, tenant=tenant.name, start=start, end=end)
    over_time, by_pipeline, by_provider, budgets, metrics = await asyncio.gather(
        usage(group_by=[step]),
        usage(group_by=["pipeline"]),
        usage(group_by=["provider"]),
        ledger.spend(_budgets(tenant)),
        monitor.worker_metrics(),
    )
    samples = [sample for metric in metrics for sample in metric.samples]
    spent = {group.provider: group for group in by_provider.groups}
    return {
        "step": step,
        "usage": over_time,
        "pipelines": by_pipeline.groups,
        "budgets": budgets,
        "providers": [
            _health(managed, tenant, samples) | {"usage": spent.get(name)}
            for name, managed in sorted(tenant.services.providers.items())
        ],
        "log_dropped": _total(samples, "request_log_dropped_total"),
    }


def _budgets(tenant: Tenant) -> list[Budget]:
    budgets = list(tenant.budgets)
    for name, managed in sorted(tenant.services.providers.items()):
        budgets += managed.settings.budgets(name)
    for one in tenant.policy.experiments:
        if one.budget_usd:
            budgets.append(Budget(experiment_scope(tenant.name, one.name), one.budget_usd))
    return budgets


def _matching(samples: list[Sample], name: str, **labels: str) -> list[Sample]:
    name = f"rerank_{name}"
    return [one for one in samples if one.name == name and labels.items() <= one.labels.items()]


def _total(samples: list[Sample], name: str, **labels: str) -> float:
    return sum(one.value for one in _matching(samples, name, **labels))


def _health(managed: ManagedProvider, tenant: Tenant, samples: list[Sample]) -> dict[str, Any]:
    total = partial(_total, samples, provider=managed.name)
    if not managed.settings.enabled:
        state = "disabled"
    elif not total("provider_ready"):
        state = "failed" if managed.start_failure else "starting"
    else:
        state = "breaker_open" if total("breaker_open") else "ready"
    attempts = _matching(samples, "attempts_total", provider=managed.name, tenant=tenant.name)
    outcomes = Counter({one.labels["outcome"]: int(one.value) for one in attempts})
    answers = total("attempt_seconds_count", outcome="ok")
    return {
        "name": managed.name,
        "type": managed.settings.type,
        "state": state,
        "start_failure": managed.start_failure,
        "outcomes": outcomes.most_common(),
        "mean_ms": 1000 * total("attempt_seconds_sum", outcome="ok") / answers if answers else None,
    }
