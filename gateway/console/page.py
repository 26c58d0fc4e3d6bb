"""`GET /console` and its assets."""

import html
from functools import cache
from pathlib import Path
from typing import Annotated

from litestar import MediaType, Response, Router, get
from litestar.exceptions import NotAuthorizedException, NotFoundException
from litestar.params import PathParameter

from gateway.console.access import ConsoleAccess
from gateway.http.auth import AnyRequest, refuse_other_hosts

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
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


def console_router(access: ConsoleAccess, api: Router) -> Router:
    @get("/", sync_to_thread=True)
    def page(request: AnyRequest) -> Response[str]:
        """A link on another site may lead here, since the page holds no data and spends nothing."""
        status, headers, refusal = 200, None, ""
        try:
            if access.needs_key():
                access.check(request)
            else:
                refuse_other_hosts(request)
        except NotAuthorizedException as error:
            status, headers, refusal = error.status_code, error.headers, error.detail
        written = (FOLDER / "page.html").read_text(encoding="utf-8")
        written = written.format(hidden="" if refusal else "hidden", refusal=html.escape(refusal))
        return Response(written, status_code=status, headers=headers, media_type=MediaType.HTML)

    return Router("/console", route_handlers=[page, asset, api], response_headers=HEADERS)


@cache
def _assets() -> dict[str, Path]:
    paths = (path for path in (FOLDER / "assets").rglob("*") if path.suffix in MEDIA_TYPES)
    return {f"/{path.relative_to(FOLDER / 'assets').as_posix()}": path for path in paths}


@get("/assets/{name:path}", sync_to_thread=True)
def asset(name: Annotated[str, PathParameter()]) -> Response[bytes]:
    """Open to all, as the sign-in form needs them."""
    if not (path := _assets().get(name)):
        raise NotFoundException
    return Response(path.read_bytes(), media_type=MEDIA_TYPES[path.suffix])
