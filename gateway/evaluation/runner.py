"""Runs judged queries through the pipeline that would serve them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gateway.datasets.judgments import JudgedQuery
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from policies.errors import BadRequest
from policies.items.ranking import Ranking
from policies.policy import CacheSettings
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.run.state import RunState


@dataclass
class QueryResult:
    """One query through one pipeline."""

    ranking: Ranking
    """Without the items that rules hid."""
    latency_ms: float = 0.0
    cost_usd: float | None = 0.0
    fault: str | None = None
    """Why the pipeline did less than its first choice in full, if it did."""
    warnings: list[str] = field(default_factory=list)
    refused: bool = False
    """True if the request got an error, and so no results."""
    pipeline: str | None = None


async def run_queries(
    tenant: Tenant, pipeline: str | None, queries: Sequence[JudgedQuery], cost_cap: CostCap
) -> list[QueryResult]:
    """Run them one at a time with no score cache, so that latency and cost are a new query's.

    With no `pipeline`, each follows the policy's routes.
    """
    uncached = tenant.policy.model_copy(update={"cache": CacheSettings(ttl_s=0)})
    tenant = replace(tenant, policy=uncached)
    return [
        await run_query(tenant, pipeline, one, cost_cap)
        for one in with_progress(queries, pipeline or "Ranking")
    ]


async def run_query(
    tenant: Tenant, pipeline: str | None, query: JudgedQuery, cost_cap: CostCap
) -> QueryResult:
    state = RunState()
    pipeline = tenant.policy.route(query.request, pipeline, state)
    try:
        run = await run_pipeline(RankCall(tenant, query.request), pipeline, state)
    except BadRequest as error:
        return QueryResult(
            [], cost_usd=state.cost_usd, fault=str(error), refused=True, pipeline=pipeline
        )
    finally:
        cost_cap.charge(state.cost_usd)
    latency_ms = run.latency_s * 1000
    warnings = [warning.message for warning in state.warnings]
    return QueryResult(
        run.ranking, latency_ms, state.cost_usd, describe_fault(state), warnings, pipeline=pipeline
    )


def describe_fault(state: RunState) -> str | None:
    """Say why a run was degraded, or return None if it was not."""
    if not state.degraded:
        return None
    failures = (
        ": ".join(filter(None, [attempt.provider, attempt.outcome, attempt.detail]))
        for _, attempt in state.attempts
        if attempt.outcome not in ("ok", "cached")
    )
    causes = dict.fromkeys(failures) or [warning.message for warning in state.warnings]
    return "; ".join(causes) or "a stage did less than its first choice"
