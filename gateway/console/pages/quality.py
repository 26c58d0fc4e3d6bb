"""The calls of the search-quality page, and of one query's page."""

import asyncio
from importlib import import_module
from typing import Annotated, Any

from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.console.context import Console
from gateway.http.auth import AnyRequest
from gateway.http.body import read_json
from policies.request.validation import validate

GroupBy = Annotated[str | None, QueryParameter(max_length=200)]


def routes(console: Console) -> list[HTTPRouteHandler]:
    gateway = console.gateway

    @get("/quality")
    async def quality(request: AnyRequest, by: GroupBy = None) -> dict[str, Any]:
        await _import_figures()
        from gateway.console.quality import quality_figures

        return await quality_figures(gateway.reports, console.tenant(request), by or None)

    # These are POSTs so that shoppers' queries stay out of addresses, and so of proxies' logs.
    @post("/query", status_code=200)
    async def query(request: AnyRequest) -> dict[str, Any]:
        await _import_figures()
        from gateway.console.query import QueryRequest, query_figures

        sent = validate(QueryRequest, await read_json(request))
        return await query_figures(gateway.reports, console.tenant(request), sent)

    @post("/query/titles", status_code=200)
    async def titles(request: AnyRequest) -> dict[str, Any]:
        await _import_figures()
        from gateway.console.query import TitlesRequest, product_titles

        sent = validate(TitlesRequest, await read_json(request))
        return await product_titles(console.tenant(request), gateway.database, sent)

    return [quality, query, titles]


async def _import_figures() -> None:
    await asyncio.to_thread(import_module, "gateway.console.query")  # Too slow for the loop.
