"""The search-quality page's calls."""

import asyncio
from importlib import import_module
from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.console.context import Console
from gateway.http.auth import AnyRequest

GroupBy = Annotated[str | None, QueryParameter(max_length=200)]


def routes(console: Console) -> list[HTTPRouteHandler]:
    gateway = console.gateway

    @get("/quality")
    async def quality(request: AnyRequest, by: GroupBy = None) -> dict[str, Any]:
        await asyncio.to_thread(import_module, "gateway.console.quality")  # Too slow for the loop.
        from gateway.console.quality import quality_figures

        return await quality_figures(gateway.reports, console.tenant(request), by or None)

    return [quality]
