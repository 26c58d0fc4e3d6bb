"""The figures of the traffic page."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from prometheus_client.samples import Sample

from gateway.reports.health.problems import budgets_of, search_health
from gateway.reports.health.providers import provider_outcomes
from gateway.reports.health.report import PolicyVersion, Problem
from gateway.reports.health.stored import Counts, read_counts, read_versions, total
from gateway.reports.usage import Dimension, UsageGroup, usage_report
from gateway.runtime import Gateway
from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.errors import StorageUnavailable
from gateway.telemetry import conditions
from gateway.telemetry.monitor import Monitor
from policies.ranker import Tenant
from providers.resilience.managed import ManagedProvider
from providers.settings import ProviderSettings

MAX_DAYS_BY_THE_HOUR = 2


async def health_figures(gateway: Gateway, tenant: Tenant, editor: bool = False) -> list[Problem]:
    """The tenant's problems, including those that this worker has yet to store."""
    with suppress(StorageUnavailable):
        await gateway.outcomes.flush()
    problems = await search_health(gateway.ledger, tenant.name, tenant.policy, _settings(tenant))
    for one in problems:
        if editor and one.kind == "edit_refused":  # Editors are told nothing of the files.
            one.message = "An edit of the configuration was refused, so its last good version runs."
    return problems


async def health_answer(gateway: Gateway, tenant: Tenant, editor: bool) -> dict[str, Any]:
    """With no `recent` requests, a lack of problems says little."""
    since = partial(usage_report, gateway.ledger, tenant=tenant.name)
    problems, day, recent = await asyncio.gather(
        health_figures(gateway, tenant, editor),
        since(start=_hour() - timedelta(hours=23)),
        since(start=_hour() - timedelta(hours=1)),
    )
    return {"problems": problems, "requests": day.requests, "recent": recent.requests}


async def policy_versions(gateway: Gateway, tenant: Tenant) -> list[PolicyVersion]:
    """Waits for one that has only just gone live, since pages load again as soon as it has."""
    read = partial(gateway.database.report, partial(read_versions, tenant=tenant.name))
    versions = await read()
    if versions and versions[0].version == tenant.policy.version:
        return versions
    await asyncio.sleep(1.5 * conditions.INTERVAL_S)
    return await read()


async def traffic_figures(
    gateway: Gateway, monitor: Monitor, tenant: Tenant, days: int, editor: bool = False
) -> dict[str, Any]:
    """Gather a tenant's figures for the last `days`, up to the end of this hour or day in UTC."""
    step: Dimension = "hour" if days <= MAX_DAYS_BY_THE_HOUR else "day"
    hour = _hour()
    end = hour + timedelta(hours=1) if step == "hour" else hour.replace(hour=0) + timedelta(days=1)
    start, step_s = end - timedelta(days=days), HOUR_S if step == "hour" else DAY_S
    usage = partial(usage_report, gateway.ledger, tenant=tenant.name, start=start, end=end)
    problems, versions = await asyncio.gather(
        health_figures(gateway, tenant, editor), policy_versions(gateway, tenant)
    )
    over_time, by_pipeline, by_provider, budgets, metrics, counts = await asyncio.gather(
        usage(group_by=[step]),
        usage(group_by=["pipeline"]),
        usage(group_by=["provider"]),
        gateway.ledger.spend(budgets_of(tenant.name, tenant.policy, _settings(tenant))),
        monitor.worker_metrics(),
        gateway.database.report(
            partial(read_counts, tenant=tenant.name, start=start.timestamp(), step_s=step_s)
        ),
    )
    samples = [sample for metric in metrics for sample in metric.samples]
    spent = {group.provider: group for group in by_provider.groups}
    failing = {one.subject: one for one in problems if one.kind == "provider_failing"}
    return {
        "problems": problems,
        "step": step,
        "usage": over_time,
        "pipelines": by_pipeline.groups,
        "pipeline_notes": dict(_pipeline_notes(tenant, by_pipeline.groups)),
        "budgets": budgets,
        "providers": [
            _describe(managed, samples, counts)
            | {"usage": spent.get(name), "problem": failing.get(name)}
            for name, managed in sorted(tenant.services.providers.items())
        ],
        "shed": total(counts["shed"]["searches"]),
        "rate_limited": total(counts["rate_limit"]["searches"]),
        "errors": total(counts["error"]["searches"]),
        "log_dropped": total(counts["log"][""]),
        "versions": versions,
    }


def _hour() -> datetime:
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def _settings(tenant: Tenant) -> dict[str, ProviderSettings]:
    return {name: managed.settings for name, managed in tenant.services.providers.items()}


def _pipeline_notes(tenant: Tenant, groups: Sequence[UsageGroup]) -> Iterator[tuple[str, str]]:
    """Explain spend without requests, and failures that are another pipeline's. The last holds."""
    for group in groups:
        if group.pipeline and not group.requests:
            yield (
                group.pipeline,
                (
                    "It answered no request by itself. Its spend is from shadow or interleaved "
                    "experiments, the playground or commands."
                ),
            )
    for one in tenant.policy.experiments:
        for control, variant in one.pairs.items() if one.mode == "interleave" else ():
            note = (
                f"The experiment {one.name} interleaves {control} and {variant}. Each pays for its "
                f"own calls. The requests count under {control}, and are degraded if either fails."
            )
            yield from ((control, note), (variant, note))


def _describe(managed: ManagedProvider, samples: list[Sample], counts: Counts) -> dict[str, Any]:
    """`state` is that of this replica's workers. The outcomes are the fleet's."""
    gauges = {one.name: one.value for one in samples if one.labels == {"provider": managed.name}}
    if not managed.settings.enabled:
        state = "disabled"
    elif not gauges.get("rerank_provider_ready"):
        state = "failed" if managed.start_failure else "starting"
    else:
        state = "breaker_open" if gauges.get("rerank_breaker_open") else "ready"
    stored = provider_outcomes(counts["provider"][managed.name])
    return {
        "name": managed.name,
        "type": managed.settings.type,
        "state": state,
        "start_failure": managed.start_failure,
        "outcomes": stored.outcomes,
        "periods": stored.periods,
        "mean_ms": stored.mean_ms,
    }
