"""The traffic page's calls. Other pages show its health and its versions too."""

from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.console.context import Console
from gateway.console.traffic import health_answer, policy_versions, traffic_figures
from gateway.http.auth import AnyRequest
from gateway.reports.health.report import PolicyVersion

Days = Annotated[int, QueryParameter(ge=1, le=366)]


def routes(console: Console) -> list[HTTPRouteHandler]:
    @get("/traffic")
    async def traffic(request: AnyRequest, days: Days = 1) -> dict[str, Any]:
        tenant, editor = console.tenant(request), request.user.editor is not None
        return await traffic_figures(console.gateway, console.monitor, tenant, days, editor)

    @get("/health")
    async def health(request: AnyRequest) -> dict[str, Any]:
        editor = request.user.editor is not None
        return await health_answer(console.gateway, console.tenant(request), editor)

    @get("/versions")
    async def versions(request: AnyRequest) -> list[PolicyVersion]:
        return await policy_versions(console.gateway, console.tenant(request))

    return [traffic, health, versions]
