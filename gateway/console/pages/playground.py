"""The playground's calls."""

import asyncio
from typing import Any

from litestar import get, post
from litestar.handlers import HTTPRouteHandler

from gateway.console.context import Console
from gateway.console.playground import run_playground
from gateway.http.auth import AnyRequest
from gateway.http.body import cancel_on_disconnect, read_json
from policies.run.response import RankResponse

MAX_UPLOAD_BYTES = 4 * 2**20


def routes(console: Console) -> list[HTTPRouteHandler]:
    @get("/catalogue", sync_to_thread=True)
    def catalogue(request: AnyRequest) -> dict[str, Any]:
        from gateway.console.uploads import DEMO_CATALOGUE, read_upload

        return read_upload(DEMO_CATALOGUE.read_bytes(), console.tenant(request).policy)

    @post("/candidates", status_code=200, request_max_body_size=MAX_UPLOAD_BYTES)
    async def candidates(request: AnyRequest) -> dict[str, Any]:
        from gateway.console.uploads import read_upload

        policy = console.tenant(request).policy
        return await asyncio.to_thread(read_upload, await request.body(), policy)

    @post("/rank", status_code=200)
    async def rank(request: AnyRequest) -> RankResponse:
        tenant, sent = console.tenant(request), await read_json(request)
        with cancel_on_disconnect(request):
            return await run_playground(tenant, sent)

    return [catalogue, candidates, rank]
