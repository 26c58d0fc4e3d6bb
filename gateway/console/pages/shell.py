"""The calls that belong to no one page."""

import asyncio
from typing import Any

from litestar import get, post
from litestar.handlers import HTTPRouteHandler

from gateway.console.context import Console
from gateway.console.overview import build_overview
from gateway.http.auth import AnyRequest
from gateway.http.body import read_json


def routes(console: Console) -> list[HTTPRouteHandler]:
    @get("/overview")
    async def overview(request: AnyRequest) -> dict[str, Any]:
        return build_overview(console, request.query_params.get("tenant"), request.user.editor)

    @post("/csv", status_code=200, media_type="text/csv")
    async def csv(request: AnyRequest) -> bytes:
        from gateway.console.exports import as_csv

        return await asyncio.to_thread(as_csv, await read_json(request))

    return [overview, csv]
