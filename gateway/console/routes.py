"""The calls that the console's pages make, under `/console/api`.

Handlers import what is slow to import when first called, so an unused console costs nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Annotated, Any

from litestar import Router, get, post
from litestar.exceptions import NotFoundException
from litestar.params import QueryParameter

from gateway.console.access import ConsoleAccess
from gateway.console.overview import build_overview
from gateway.console.playground import run_playground
from gateway.http.auth import AnyRequest
from gateway.http.body import cancel_on_disconnect, read_json
from gateway.reports.runner import ReportRunner
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from gateway.tenants.registry import TenantRegistry
from policies.config.references import unknown
from policies.ranker import Tenant
from policies.run.response import RankResponse

MAX_UPLOAD_BYTES = 4 * 2**20

Days = Annotated[int, QueryParameter(ge=1, le=366)]
GroupBy = Annotated[str | None, QueryParameter(max_length=200)]


def console_api(
    access: ConsoleAccess,
    registry: TenantRegistry,
    reports: ReportRunner,
    request_log: RequestLog,
    feedback: FeedbackStore,
    traffic_figures: Callable[[Tenant, int], Awaitable[dict[str, Any]]],
) -> Router:
    async def check_access(request: AnyRequest) -> None:
        access.check(request)

    def chosen_tenant(request: AnyRequest) -> Tenant:
        tenants, name = registry.tenants.by_name, request.query_params.get("tenant", "")
        if name not in tenants:
            raise NotFoundException(unknown("tenant", name, tenants))
        return tenants[name]

    @get("/overview")
    async def overview() -> dict[str, Any]:
        return build_overview(registry)

    @get("/catalogue", sync_to_thread=True)
    def catalogue(request: AnyRequest) -> dict[str, Any]:
        from gateway.console.uploads import DEMO_CATALOGUE, read_upload

        return read_upload(DEMO_CATALOGUE.read_bytes(), chosen_tenant(request).policy)

    @post("/candidates", status_code=200, request_max_body_size=MAX_UPLOAD_BYTES)
    async def candidates(request: AnyRequest) -> dict[str, Any]:
        from gateway.console.uploads import read_upload

        policy = chosen_tenant(request).policy
        return await asyncio.to_thread(read_upload, await request.body(), policy)

    @post("/rank", status_code=200)
    async def rank(request: AnyRequest) -> RankResponse:
        tenant, sent = chosen_tenant(request), await read_json(request)
        with cancel_on_disconnect(request):
            return await run_playground(tenant, sent)

    @post("/csv", status_code=200, media_type="text/csv")
    async def csv(request: AnyRequest) -> bytes:
        from gateway.console.exports import as_csv

        return await asyncio.to_thread(as_csv, await read_json(request))

    @get("/traffic")
    async def traffic(request: AnyRequest, days: Days = 1) -> dict[str, Any]:
        return await traffic_figures(chosen_tenant(request), days)

    @get("/quality")
    async def quality(request: AnyRequest, by: GroupBy = None) -> dict[str, Any]:
        await asyncio.to_thread(import_module, "gateway.console.quality")  # Too slow for the loop.
        from gateway.console.quality import quality_figures

        tenant = chosen_tenant(request)
        return await quality_figures(reports, request_log, feedback, tenant, by or None)

    handlers = [overview, catalogue, candidates, rank, csv, traffic, quality]
    return Router("/api", route_handlers=handlers, before_request=check_access)
