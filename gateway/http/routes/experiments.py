"""`GET /v1/experiments/NAME`."""

from typing import Annotated

from litestar import get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import PathParameter, QueryParameter

from gateway.experiments.runner import ExperimentRunner
from gateway.http.auth import AnyRequest, choose_tenant, require_tenant
from gateway.http.database_calls import DatabaseCalls
from gateway.http.openapi import NEEDS_KEY, documented_errors
from gateway.reports.experiments.report import ExperimentReport
from gateway.reports.runner import ReportRunner
from gateway.tenants.directory import TenantDirectory
from policies.config.references import unknown

Owner = Annotated[str | None, QueryParameter(description="With the admin key: whose experiment.")]


def experiment_route(
    tenants: TenantDirectory,
    experiments: ExperimentRunner,
    reports: ReportRunner,
    calls: DatabaseCalls,
) -> HTTPRouteHandler:
    @get(
        "/v1/experiments/{name:path}",
        summary="An experiment's report",
        responses=documented_errors(400, 401, 403, 404, 429, 503),
        security=NEEDS_KEY,
    )
    async def experiment(
        request: AnyRequest, name: Annotated[str, PathParameter()], tenant: Owner = None
    ) -> ExperimentReport:
        """Relevance, latency and cost of both sides. The verdict holds however often you look."""
        caller = None if request.user.is_admin else require_tenant(request)
        owner = choose_tenant({caller.name: caller} if caller else tenants.by_name, tenant)
        name = name.removeprefix("/")
        active_experiments = experiments.active_experiments(owner)
        if name not in active_experiments:
            raise NotFoundException(unknown("experiment", name, active_experiments))
        async with calls.one_at_a_time(caller):
            return await reports.experiment(owner, name)

    return experiment
