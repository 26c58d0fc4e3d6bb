"""Ranks for the playground. It spends from the budgets, but is not logged or learned from."""

from typing import Any

from litestar.exceptions import HTTPException

from policies.pipeline import Pipeline
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import read_request
from policies.run.response import RankResponse
from policies.run.state import RunState

INPUT_ORDER = "input order"


def is_free(tenant: Tenant, pipeline: Pipeline) -> bool:
    """Whether every provider that it may call, fallbacks included, is known to be free."""
    managed_providers = (tenant.services.providers[name] for name in pipeline.providers_used())
    return all(
        (price := managed.settings.known_price()) and price.free for managed in managed_providers
    )


def refuse_unasked_spend(tenant: Tenant, pipeline: str, spend: bool) -> None:
    """Answer 402 for a paid pipeline without `spend`. A page's idea of the policy may be stale."""
    if not spend and not is_free(tenant, tenant.policy.pipelines[pipeline]):
        message = f'Pipeline "{pipeline}" calls a paid provider, so it runs only when asked to.'
        raise HTTPException(message, status_code=402)


async def run_playground(tenant: Tenant, sent: dict[str, Any], spend: bool) -> RankResponse:
    """Rank for the console. With no `pipeline`, the candidates come back as sent, without rules."""
    request = read_request(sent | {"explain": True}, tenant.policy.id_field)
    if request.pipeline is None:
        bare = tenant.policy.model_copy(update={"pipelines": {INPUT_ORDER: Pipeline()}})
        tenant = Tenant(tenant.name, bare.with_rules((), ()), tenant.services)
        pipeline = INPUT_ORDER
    else:
        pipeline = tenant.policy.route(request, request.pipeline, RunState())
    refuse_unasked_spend(tenant, pipeline, spend)
    run = await run_pipeline(RankCall(tenant, request), pipeline)
    return run.response()
