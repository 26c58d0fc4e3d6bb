"""`GET /metrics`."""

from collections.abc import Awaitable, Callable

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler

from gateway.http.auth import AnyRequest, is_browser, refuse_other_sites, unauthorized
from gateway.http.openapi import NEEDS_KEY, documented_errors
from gateway.tenants.config.checks import is_loopback
from gateway.tenants.directory import TenantDirectory

PROMETHEUS_TEXT = "text/plain; version=0.0.4"
CONFIGURE_KEY = "name its variable as `admin_key_env` in gateway.yaml, and "


def metrics_route(
    scrape: Callable[[], Awaitable[bytes]], tenants: TenantDirectory, host: str
) -> HTTPRouteHandler:
    @get(
        "/metrics",
        summary="Prometheus metrics",
        media_type="text/plain",
        responses=documented_errors(401, 403),
        security=NEEDS_KEY,
    )
    async def metrics(request: AnyRequest) -> Response[bytes]:
        """For all the workers of this replica. Needs the admin key, unless there are no keys."""
        if not request.user.is_admin:
            if tenants.admin_key_env or not tenants.keyless:
                advice = "" if tenants.admin_key_env else CONFIGURE_KEY
                raise unauthorized(
                    f"Metrics need the admin key; {advice}send it as `Authorization: Bearer KEY`."
                )
            if is_loopback(host) and is_browser(request):
                refuse_other_sites(request)
        return Response(await scrape(), media_type=PROMETHEUS_TEXT)

    return metrics
