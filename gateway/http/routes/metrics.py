"""`GET /metrics`."""

from litestar import Response, get
from litestar.exceptions import NotAuthorizedException

from gateway.http.auth import (
    AnyRequest,
    gateway_of,
    is_admin,
    is_browser,
    refuse_other_sites,
)
from gateway.http.errors import documented_errors
from gateway.http.openapi import NEEDS_KEY
from gateway.tenants.config.checks import is_loopback

PROMETHEUS_TEXT = "text/plain; version=0.0.4"


@get(
    "/metrics",
    summary="Prometheus metrics",
    media_type="text/plain",
    responses=documented_errors(401, 403),
    security=NEEDS_KEY,
)
async def metrics(request: AnyRequest) -> Response[bytes]:
    """For all the workers of this replica. Needs the admin key, unless there are no keys at all."""
    gateway = gateway_of(request)
    has_admin = gateway.registry.config.settings.admin_key_env
    if (has_admin or not gateway.tenants.keyless) and not is_admin(request):
        advice = "" if has_admin else "name its variable as `admin_key_env` in gateway.yaml, and "
        raise NotAuthorizedException(
            f"Metrics need the admin key; {advice}send it as `Authorization: Bearer KEY`.",
            headers={"WWW-Authenticate": "Bearer"},
        )
    if not is_admin(request) and is_loopback(request.app.state.launch.host) and is_browser(request):
        refuse_other_sites(request)
    return Response(await request.app.state.monitor.scrape(), media_type=PROMETHEUS_TEXT)
