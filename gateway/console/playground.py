"""A run that spends from the budgets like any other, and that nothing logs or learns from."""

from dataclasses import replace
from typing import Any

from gateway.ranking.answer import Answer
from gateway.ranking.request import read_request
from gateway.ranking.run import Occasion, run_pipeline
from gateway.tenants.tenant import Tenant
from policies.context import Report
from policies.pipeline import Pipeline

INPUT_ORDER = "input order"


async def rehearse(tenant: Tenant, sent: dict[str, Any]) -> Answer:
    """With no `pipeline`, the candidates come back as they were sent, untouched by rules."""
    request = read_request(sent | {"explain": True}, tenant.policy.id_field)
    if request.pipeline is None:
        bare = {"pipelines": {INPUT_ORDER: Pipeline()}, "rules": ()}
        tenant, pipeline = (
            replace(tenant, policy=tenant.policy.model_copy(update=bare)),
            INPUT_ORDER,
        )
    else:
        pipeline = tenant.policy.route(request, request.pipeline, Report())
    run = await run_pipeline(tenant, request, pipeline, Occasion())
    return run.answer(run.page)
