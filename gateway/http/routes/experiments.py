"""`GET /v1/experiments` and `GET /v1/experiments/NAME`."""

from typing import Annotated

from litestar import get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import PathParameter, QueryParameter

from gateway.http.auth import AnyRequest, choose_tenant, require_tenant
from gateway.http.database_calls import DatabaseCalls
from gateway.http.openapi import NEEDS_KEY, documented_errors
from gateway.reports.experiments.analysis import UnknownExperiment
from gateway.reports.experiments.report import ExperimentList, ExperimentReport
from gateway.reports.runner import ReportRunner
from gateway.tenants.directory import TenantDirectory
from policies.ranker import Tenant

Owner = Annotated[str | None, QueryParameter(description="With the admin key: whose experiment.")]
Version = Annotated[
    str | None, QueryParameter(description="That of one of its `periods`. Default: the latest.")
]
Dimension = Annotated[
    str | None, QueryParameter(description="Break it down by one of its `dimensions`.")
]


def experiment_routes(
    tenants: TenantDirectory, reports: ReportRunner, calls: DatabaseCalls
) -> list[HTTPRouteHandler]:
    errors = documented_errors(400, 401, 403, 404, 429, 503)

    def caller_and_owner(request: AnyRequest, tenant: str | None) -> tuple[Tenant | None, Tenant]:
        caller = None if request.user.is_admin else require_tenant(request)
        return caller, choose_tenant({caller.name: caller} if caller else tenants.by_name, tenant)

    @get("/v1/experiments", summary="List experiments", responses=errors, security=NEEDS_KEY)
    async def experiments(request: AnyRequest, tenant: Owner = None) -> ExperimentList:
        """Those in the policy, and then those that have been removed from it."""
        caller, owner = caller_and_owner(request, tenant)
        async with calls.one_at_a_time(caller):
            return await reports.experiments(owner)

    @get(
        "/v1/experiments/{name:path}",
        summary="An experiment's report",
        responses=errors,
        security=NEEDS_KEY,
    )
    async def experiment(
        request: AnyRequest,
        name: Annotated[str, PathParameter()],
        tenant: Owner = None,
        version: Version = None,
        by: Dimension = None,
    ) -> ExperimentReport:
        """Relevance, latency and cost of both sides. The verdict holds however often you look."""
        caller, owner = caller_and_owner(request, tenant)
        async with calls.one_at_a_time(caller):
            try:
                return await reports.experiment(owner, name.removeprefix("/"), version, by)
            except UnknownExperiment as error:
                raise NotFoundException(str(error)) from None

    return [experiments, experiment]
