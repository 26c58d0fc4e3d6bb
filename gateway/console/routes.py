"""`GET /console`, its assets, and the calls that its pages make.

Handlers import what they need when first called, so a console that nobody opens costs nothing.
"""

import asyncio
import html
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from litestar import MediaType, Response, Router, get, post
from litestar.exceptions import NotAuthorizedException, NotFoundException
from litestar.params import PathParameter, QueryParameter

from gateway.console.access import needs_key, require_admin
from gateway.http.auth import AnyRequest, gateway_of, refuse_other_hosts, refuse_other_sites
from gateway.http.body import abandoned_on_disconnect, read_json
from policies.config.references import unknown
from policies.ranker import Tenant
from policies.run.response import RankResponse

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
MAX_UPLOAD_BYTES = 4 * 2**20
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@get("/", sync_to_thread=True)
def page(request: AnyRequest) -> Response[str]:
    """It holds no data and spends nothing, so a link on another site may lead here."""
    status, headers, refusal = 200, None, ""
    try:
        if needs_key(request):
            require_admin(request)
        else:
            refuse_other_hosts(request)
    except NotAuthorizedException as error:
        status, headers, refusal = error.status_code, error.headers, error.detail
    written = (FOLDER / "page.html").read_text(encoding="utf-8")
    written = written.format(hidden="" if refusal else "hidden", refusal=html.escape(refusal))
    return Response(written, status_code=status, headers=headers, media_type=MediaType.HTML)


@cache
def _assets() -> dict[str, Path]:
    return {path.name: path for path in (FOLDER / "assets").iterdir() if path.suffix in MEDIA_TYPES}


@get("/assets/{name:str}", sync_to_thread=True)
def asset(name: Annotated[str, PathParameter()]) -> Response[bytes]:
    """Open to all, as the sign-in form needs them."""
    if not (path := _assets().get(name)):
        raise NotFoundException
    return Response(path.read_bytes(), media_type=MEDIA_TYPES[path.suffix])


async def _admit(request: AnyRequest) -> None:
    if needs_key(request):
        require_admin(request)
    else:
        refuse_other_sites(request)


def _tenant(request: AnyRequest) -> Tenant:
    tenants, name = gateway_of(request).tenants.by_name, request.query_params.get("tenant", "")
    if name not in tenants:
        raise NotFoundException(unknown("tenant", name, tenants))
    return tenants[name]


@get("/overview")
async def overview(request: AnyRequest) -> dict[str, Any]:
    from gateway.console.overview import overview_of

    return overview_of(gateway_of(request))


@get("/catalogue", sync_to_thread=True)
def catalogue(request: AnyRequest) -> dict[str, Any]:
    from gateway.console.uploads import DEMO_CATALOGUE, read_upload

    return read_upload(DEMO_CATALOGUE.read_bytes(), _tenant(request).policy)


@post("/candidates", status_code=200, request_max_body_size=MAX_UPLOAD_BYTES)
async def candidates(request: AnyRequest) -> dict[str, Any]:
    from gateway.console.uploads import read_upload

    policy = _tenant(request).policy
    return await asyncio.to_thread(read_upload, await request.body(), policy)


@post("/rank", status_code=200)
async def rank(request: AnyRequest) -> RankResponse:
    from gateway.console.playground import rehearse

    tenant, sent = _tenant(request), await read_json(request)
    with abandoned_on_disconnect(request):
        return await rehearse(tenant, sent)


@post("/csv", status_code=200)
async def csv(request: AnyRequest) -> Response[bytes]:
    from gateway.console.exports import as_csv

    written = await asyncio.to_thread(as_csv, await read_json(request))
    return Response(written, media_type="text/csv")


@get("/traffic")
async def traffic(
    request: AnyRequest, days: Annotated[int, QueryParameter(ge=1, le=366)] = 1
) -> dict[str, Any]:
    from gateway.console.traffic import traffic_of

    return await traffic_of(gateway_of(request), request.app.state.monitor, _tenant(request), days)


@get("/quality")
async def quality(
    request: AnyRequest, by: Annotated[str | None, QueryParameter(max_length=200)] = None
) -> dict[str, Any]:
    await asyncio.to_thread(import_module, "gateway.console.quality")  # Too slow for the loop.
    from gateway.console.quality import quality_of

    return await quality_of(gateway_of(request), _tenant(request), by or None)


_api = Router(
    "/api",
    route_handlers=[overview, catalogue, candidates, rank, csv, traffic, quality],
    before_request=_admit,
)
console = Router("/console", route_handlers=[page, asset, _api], response_headers=HEADERS)
