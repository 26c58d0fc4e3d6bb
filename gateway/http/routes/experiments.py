"""`GET /v1/experiments/NAME`."""

from typing import Annotated

from litestar import get
from litestar.exceptions import NotFoundException
from litestar.params import PathParameter, QueryParameter

from gateway.http.auth import AnyRequest, gateway_of, is_admin, tenant_of
from gateway.http.database_calls import one_at_a_time
from gateway.http.errors import documented_errors
from gateway.http.openapi import NEEDS_KEY
from gateway.reports.experiments.report import ExperimentReport
from policies.config.references import unknown
from policies.errors import BadRequest
from policies.ranker import Tenant

Whose = Annotated[str | None, QueryParameter(description="With the admin key: whose experiment.")]


@get(
    "/v1/experiments/{name:path}",
    summary="An experiment's report",
    responses=documented_errors(400, 401, 403, 404, 429, 503),
    security=NEEDS_KEY,
)
async def experiment(
    request: AnyRequest, name: Annotated[str, PathParameter()], tenant: Whose = None
) -> ExperimentReport:
    """Relevance, latency and cost of both sides. The verdict holds however often you look."""
    gateway, owner, name = gateway_of(request), _owner(request, tenant), name.removeprefix("/")
    active_experiments = gateway.experiments.active_experiments(owner)
    if name not in active_experiments:
        raise NotFoundException(unknown("experiment", name, active_experiments))
    async with one_at_a_time(request, "reports"):
        return await gateway.reports.experiment(owner, name)


def _owner(request: AnyRequest, asked_for: str | None) -> Tenant:
    if is_admin(request):
        visible = gateway_of(request).tenants.by_name
    else:
        own = tenant_of(request)
        visible = {own.name: own}
    if not asked_for and len(visible) > 1:
        raise BadRequest(f"tenant: add ?tenant=, with one of {', '.join(visible)}")
    name = asked_for or next(iter(visible))
    if name not in visible:
        raise NotFoundException(unknown("tenant", name, visible))
    return visible[name]
