"""The traffic page's calls."""

from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.console.context import Console
from gateway.console.traffic import traffic_figures
from gateway.http.auth import AnyRequest

Days = Annotated[int, QueryParameter(ge=1, le=366)]


def routes(console: Console) -> list[HTTPRouteHandler]:
    @get("/traffic")
    async def traffic(request: AnyRequest, days: Days = 1) -> dict[str, Any]:
        tenant = console.tenant(request)
        return await traffic_figures(console.gateway, console.monitor, tenant, days)

    return [traffic]
