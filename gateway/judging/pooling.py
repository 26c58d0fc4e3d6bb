"""Pooling: the results that are worth a label are those that some pipeline ranks near the top."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
from xxhash import xxh3_128_hexdigest

from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.spreadsheets import heading_key
from gateway.environment.terminal import printable, with_progress
from gateway.evaluation.cost import CostCap, forecast
from gateway.evaluation.runner import run_query
from gateway.judging.from_model import document_of
from gateway.judging.inputs import warn
from gateway.judging.paid import PaidAnswers
from gateway.judging.topics import Topic, item_key
from gateway.storage.captures import write_capture
from gateway.training.ltr.discovery import flatten
from policies.ranker import RankCall, Tenant
from policies.run.context import RunOptions
from providers.billing.pricing import total_cost

DEPTH = 10
DEADLINE_MS = 60_000
KEPT_DAYS = 7


async def pool(
    topics: Sequence[Topic],
    tenant: Tenant,
    pipelines: Sequence[str],
    depth: int,
    paid: PaidAnswers,
    cost_cap: CostCap,
) -> float | None:
    """Pool the top of each pipeline, and of input order, which `eval` compares too.

    Returns what that cost, or None if a price is unknown.
    """
    tenant, runs = _unhurried(tenant), []
    for topic in topics:
        topic.pool = set(range(min(depth, len(topic.request.candidates))))
        if len(topic.pool) < len(topic.request.candidates):
            runs += [(topic, name, _digest(tenant, name, topic)) for name in pipelines]
    known = await paid.find([digest for *_, digest in runs])
    calls = [
        (RankCall(tenant, topic.request), name) for topic, name, one in runs if one not in known
    ]
    if costs := await forecast(calls):
        cost_cap.confirm(f"{len(calls):,} rankings to pool", costs)

    faults: dict[str, list[str]] = {}
    spent: list[float | None] = []
    for topic, name, digest in with_progress(runs, "Pooling"):
        if digest not in known:
            query = JudgedQuery(topic.id, 0, topic.request, [], [], None)
            result = await run_query(tenant, name, query, CostCap(None))
            known[digest] = [item.index for item in result.ranking]
            if result.fault:
                faults.setdefault(name, []).append(result.fault)
            elif result.cost_usd != 0:
                await paid.keep(digest, known[digest], KEPT_DAYS)
            spent.append(result.cost_usd)
            cost_cap.charge(result.cost_usd)
        topic.pool.update(known[digest][:depth])
    for name, causes in faults.items():
        warn(
            f"{name} was degraded on {len(causes):,} of the queries, so its best results may get "
            f"no label ({printable(causes[0])})"
        )
    return total_cost(spent)


def _unhurried(tenant: Tenant) -> Tenant:
    """On a busy machine, a deadline would pool the results of a fallback."""
    pipelines = {
        name: one.model_copy(update={"deadline_ms": DEADLINE_MS})
        for name, one in tenant.policy.pipelines.items()
    }
    return replace(tenant, policy=tenant.policy.model_copy(update={"pipelines": pipelines}))


def _digest(tenant: Tenant, pipeline: str, topic: Topic) -> str:
    used = sorted(tenant.policy.pipelines[pipeline].providers_used())
    models = [tenant.services.providers[name].fingerprint for name in used]
    setting = [tenant.policy.version, tenant.merchandising.version, pipeline, models]
    request = msgspec.json.decode(write_capture(topic.request, RunOptions()))
    # A run that resumes from a sheet finds the same items with other types and spellings.
    for item, sent in zip(topic.request.candidates, request["candidates"], strict=True):
        texts = document_of(item, [name for name, _ in flatten(item.fields)])
        sent["id"] = item_key(item)
        sent["fields"] = sorted((heading_key(name), text) for name, text in texts if name != "id")
    return xxh3_128_hexdigest(msgspec.json.encode([setting, request], order="sorted"))
