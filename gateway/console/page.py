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
from gateway.tenants.directory import TenantDirectory

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'; img-src 'self'"
)
HEADERS = {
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
        status, refusal = 200, ""
        hosts = _picture_hosts(request, access.tenants)
        headers = {"Content-Security-Policy": " ".join([CONTENT_POLICY, *hosts])}
        try:
            if access.needs_key():
                access.check(request)
            else:
                refuse_other_hosts(request)
        except NotAuthorizedException as error:
            status, refusal = error.status_code, error.detail
            headers |= error.headers or {}
        written = (FOLDER / "page.html").read_text(encoding="utf-8")
        written = written.format(hidden="" if refusal else "hidden", refusal=html.escape(refusal))
        return Response(written, status_code=status, headers=headers, media_type=MediaType.HTML)

    strict = {"Content-Security-Policy": CONTENT_POLICY}
    others = Router("/", route_handlers=[asset, api], response_headers=strict)
    return Router("/console", route_handlers=[page, others], response_headers=HEADERS)


def _picture_hosts(request: AnyRequest, tenants: TenantDirectory) -> tuple[str, ...]:
    """Those of the tenant that `?tenant=` names, or of the only one.

    A browser asks for the page before it has a key, so all tenants' hosts would tell anyone who
    the tenants are.
    """
    name = request.query_params.get("tenant")
    if name is None and (editor := request.user.editor):
        name = editor.tenant
    elif name is None and len(tenants.by_name) == 1:
        [name] = tenants.by_name
    tenant = tenants.by_name.get(name or "")
    return tenant.policy.pictures.hosts if tenant and tenant.policy.pictures else ()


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
