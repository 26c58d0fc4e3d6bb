"""Ranks for the playground. It spends from the budgets, but is not logged or learned from."""

from dataclasses import replace
from typing import Any

from policies.pipeline import Pipeline
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import read_request
from policies.run.response import RankResponse
from policies.run.state import RunState

INPUT_ORDER = "input order"


async def run_playground(tenant: Tenant, sent: dict[str, Any]) -> RankResponse:
    """Rank for the console. With no `pipeline`, the candidates come back as sent, without rules."""
    request = read_request(sent | {"explain": True}, tenant.policy.id_field)
    if request.pipeline is None:
        bare = {"pipelines": {INPUT_ORDER: Pipeline()}, "rules": ()}
        tenant = replace(tenant, policy=tenant.policy.model_copy(update=bare))
        pipeline = INPUT_ORDER
    else:
        pipeline = tenant.policy.route(request, request.pipeline, RunState())
    run = await run_pipeline(RankCall(tenant, request), pipeline)
    return run.response()
