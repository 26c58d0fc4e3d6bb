"""The playground's calls."""

import asyncio
from functools import partial
from typing import Annotated, Any

from litestar import get, post
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.console.context import Console
from gateway.console.playground.ranking import run_playground
from gateway.console.playground.search import Search, prepare_search
from gateway.console.playground.uploads import Choices, Upload, read_upload
from gateway.http.auth import AnyRequest
from gateway.http.body import cancel_on_disconnect, read_json
from gateway.storage.captures import latest_captures
from policies.request.validation import validate
from policies.run.response import RankResponse

MAX_UPLOAD_BYTES = 4 * 2**20
CAPTURES_READ = 40
SUGGESTED = 5


def routes(console: Console) -> list[HTTPRouteHandler]:
    gateway = console.gateway

    @post("/upload", status_code=200, request_max_body_size=MAX_UPLOAD_BYTES)
    async def upload(request: AnyRequest) -> Upload:
        tenant, chosen = console.tenant(request), dict(request.query_params.items())
        saved, choices = await request.body(), validate(Choices, chosen)
        return await asyncio.to_thread(
            read_upload, saved, tenant.policy, choices, tenant.fields_read()
        )

    @get("/captured-queries")
    async def captured_queries(request: AnyRequest) -> list[str]:
        latest = partial(
            latest_captures, tenant=console.tenant(request).name, since=0, limit=CAPTURES_READ
        )
        await gateway.request_log.flush()
        queries = [one.query for one in reversed(await gateway.database.report(latest))]
        return list(dict.fromkeys(filter(str.strip, queries)))[:SUGGESTED]

    @post("/search", status_code=200)
    async def search(request: AnyRequest) -> dict[str, Any]:
        tenant, sent = console.tenant(request), validate(Search, await read_json(request))
        with cancel_on_disconnect(request):
            return await prepare_search(tenant, gateway.database, sent)

    @post("/rank", status_code=200)
    async def rank(
        request: AnyRequest, spend: Annotated[bool, QueryParameter()] = False
    ) -> RankResponse:
        tenant, sent = console.tenant(request), await read_json(request)
        if spend and request.user.editor:  # It would make an editor's key a paid search key.
            raise PermissionDeniedException(
                "An editor's key runs paid pipelines only in the Merchandising page's previews."
            )
        with cancel_on_disconnect(request):
            return await run_playground(tenant, sent, spend)

    return [upload, captured_queries, search, rank]
