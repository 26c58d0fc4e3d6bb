"""The figures of the traffic page."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from gateway.http.monitor import Monitor
from gateway.reports.usage import Dimension
from gateway.runtime import Gateway
from policies.ranker import Tenant
from providers.billing.limits import Budget, experiment_scope
from providers.resilience.managed import ManagedProvider

MAX_DAYS_BY_THE_HOUR = 2


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


async def traffic_of(
    gateway: Gateway, monitor: Monitor, tenant: Tenant, days: int
) -> dict[str, Any]:
    """The last so many days, up to the end of this hour or day in UTC."""
    step: Dimension = "hour" if days <= MAX_DAYS_BY_THE_HOUR else "day"
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    end = hour + timedelta(hours=1) if step == "hour" else hour.replace(hour=0) + timedelta(days=1)
    start = end - timedelta(days=days)
    usage = partial(gateway.ledger.usage, tenant=tenant.name, start=start, end=end)
    over_time, by_pipeline, by_provider, budgets, scraped = await asyncio.gather(
        usage(group_by=[step]),
        usage(group_by=["pipeline"]),
        usage(group_by=["provider"]),
        gateway.ledger.spend(_budgets(tenant)),
        monitor.scrape(),
    )
    samples = await asyncio.to_thread(_samples, scraped)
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


def _samples(scraped: bytes) -> list[Sample]:
    """A scrape speaks for all the workers, where a guard knows only its own."""
    from prometheus_client.parser import text_string_to_metric_families  # Slow, so in the thread.

    families = text_string_to_metric_families(scraped.decode())
    return [Sample(*sample[:3]) for family in families for sample in family.samples]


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
