"""The rating page's calls."""

import asyncio
from functools import partial
from importlib import import_module
from typing import Annotated, Any

from litestar import Response, get, post
from litestar.handlers import HTTPRouteHandler
from pydantic import Field

from gateway.console.context import Console
from gateway.http.auth import AnyRequest
from gateway.http.body import cancel_on_disconnect, read_json
from policies.request.search import RequestModel
from policies.request.validation import validate
from prompts.grading import TOP_GRADE

Text = Annotated[str, Field(max_length=1200)]


class Search(RequestModel):
    query: Annotated[Text, Field(pattern=r"\S")]
    locale: Annotated[str, Field(max_length=64)] = ""


class SentRating(Search):
    item_id: Text
    position: Annotated[int, Field(ge=0, lt=2**20)]
    fields: Annotated[dict[Text, Text], Field(max_length=12)]
    grade: Annotated[int, Field(ge=0, le=TOP_GRADE)] | None = None


async def _load() -> None:
    """Importing it is too slow for the event loop."""
    await asyncio.to_thread(import_module, "gateway.console.rating")


def routes(console: Console) -> list[HTTPRouteHandler]:
    gateway, database = console.gateway, console.gateway.database

    @get("/rating/queries")
    async def queries(request: AnyRequest) -> dict[str, Any]:
        await _load()
        from gateway.console.rating import rated_so_far

        return await database.report(partial(rated_so_far, console.tenant(request).name))

    @get("/rating/suggestions")
    async def suggestions(request: AnyRequest) -> list[dict[str, Any]]:
        await _load()
        from gateway.console.rating import suggested_queries

        return await database.report(partial(suggested_queries, console.tenant(request)))

    # A POST, so that the query reaches no proxy's log.
    @post("/rating/results", status_code=200)
    async def results(request: AnyRequest) -> dict[str, Any]:
        tenant, sent = console.tenant(request), validate(Search, await read_json(request))
        await _load()
        from gateway.console.rating import results_to_rate

        await gateway.request_log.flush()
        with cancel_on_disconnect(request):
            return await results_to_rate(tenant, database, sent.query, sent.locale)

    @post("/rating/grade", status_code=200)
    async def grade(request: AnyRequest) -> dict[str, Any]:
        tenant, sent = console.tenant(request), validate(SentRating, await read_json(request))
        await _load()
        from gateway.judging.ratings import Rating, save_rating

        editor = request.user.editor.label if request.user.editor else "admin"
        await database.run(partial(save_rating, tenant.name, Rating(**dict(sent)), editor))
        return {"grade": sent.grade}

    @get("/rating/sheet")
    async def sheet(request: AnyRequest) -> Response[bytes]:
        await _load()
        from gateway.console.rating import as_sheet

        content = await database.report(partial(as_sheet, console.tenant(request).name))
        return Response(content, media_type="text/csv")

    return [queries, suggestions, results, grade, sheet]
