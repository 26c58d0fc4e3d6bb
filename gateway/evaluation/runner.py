"""Judged queries, run through the pipeline that would serve them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gateway.datasets.judgments import JudgedQuery
from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from policies.config.references import unknown
from policies.errors import BadRequest
from policies.items.ranking import Ranking
from policies.policy import CacheSettings, Policy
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


@dataclass
class CostCap:
    """Stops a run whose real cost outgrows its forecast."""

    max_cost: float | None
    spent: float = 0.0

    def charge(self, cost_usd: float | None) -> None:
        if cost_usd is None and self.max_cost is not None:  # A fallback, which no forecast covers.
            raise UsageError(
                "Stopped: a provider with no known price was called, so --max-cost cannot be kept; "
                "give it a `price` in gateway.yaml."
            )
        self.spent += cost_usd or 0.0
        if self.max_cost is not None and round(self.spent, 9) > self.max_cost:
            raise UsageError(f"Stopped at ${self.spent:.4f}, past --max-cost {self.max_cost:g}.")


def check_pipelines(policy: Policy, names: Sequence[str]) -> None:
    for name in names:
        if name not in policy.pipelines:
            raise UsageError(f"--pipeline: {unknown('pipeline', name, policy.pipelines)}")


async def run_queries(
    tenant: Tenant, pipeline: str, queries: Sequence[JudgedQuery], allowance: CostCap
) -> list[QueryResult]:
    """One at a time and past the score cache, so that latency and cost are a new query's."""
    uncached = tenant.policy.model_copy(update={"cache": CacheSettings(ttl_s=0)})
    tenant = replace(tenant, policy=uncached)
    trials = []
    for query in with_progress(queries, pipeline):
        trials.append(await _trial(tenant, pipeline, query))
        allowance.charge(trials[-1].cost_usd)
    return trials


async def _trial(tenant: Tenant, pipeline: str, query: JudgedQuery) -> QueryResult:
    state = RunState()
    try:
        run = await run_pipeline(RankCall(tenant, query.request), pipeline, state)
    except BadRequest as error:
        return QueryResult([], cost_usd=state.cost_usd, fault=str(error))
    latency_ms = run.latency_s * 1000
    warnings = [warning.message for warning in state.warnings]
    return QueryResult(run.ranking, latency_ms, state.cost_usd, describe_fault(state), warnings)


def describe_fault(state: RunState) -> str | None:
    if not state.degraded:
        return None
    failures = (
        ": ".join(filter(None, [attempt.provider, attempt.outcome, attempt.detail]))
        for _, attempt in state.attempts
        if attempt.outcome not in ("ok", "cached")
    )
    causes = dict.fromkeys(failures) or [warning.message for warning in state.warnings]
    return "; ".join(causes) or "a stage did less than its first choice"
