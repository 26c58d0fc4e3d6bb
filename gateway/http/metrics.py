"""`GET /metrics`, and the layer around all routes that counts and traces their requests."""

import time

from litestar import Request, Response, get
from litestar.exceptions import NotAuthorizedException
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from gateway.http.access import (
    AnyRequest,
    gateway_of,
    is_admin,
    is_browser,
    key_of,
    refuse_other_sites,
)
from gateway.http.errors import documented_errors
from gateway.http.openapi import NEEDS_KEY
from gateway.runtime import Gateway
from gateway.telemetry.visits import Visit, current_visit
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
    """For all the workers of this replica. Needs the admin key, if one is configured."""
    if gateway_of(request).registry.config.settings.admin_key_env and not is_admin(request):
        raise NotAuthorizedException(
            "Metrics need the admin key; send it as `Authorization: Bearer KEY`.",
            headers={"WWW-Authenticate": "Bearer"},
        )
    if not is_admin(request) and is_loopback(request.app.state.launch.host) and is_browser(request):
        refuse_other_sites(request)
    return Response(await request.app.state.monitor.scrape(), media_type=PROMETHEUS_TEXT)


def observed(app: ASGIApp) -> ASGIApp:
    """Litestar's middleware would miss the requests that match no route."""

    async def observe(scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit()

        async def noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
            await send(message)

        token = current_visit.set(visit)
        try:
            await app(scope, receive, noting_status)
        finally:
            current_visit.reset(token)
            _report(visit, scope)
            visit.ranked = None  # A timer or connection made meanwhile keeps the context alive.

    return observe


def _report(visit: Visit, scope: Scope) -> None:
    seconds = time.monotonic() - visit.arrived
    state = scope["litestar_app"].state
    gateway: Gateway = state["gateway"]
    visit.route, pipeline = scope.get("path_template", visit.route), ""
    if visit.ranked:
        meta = visit.ranked[0].meta
        visit.tenant, pipeline = meta.tenant, meta.pipeline
        gateway.metrics.count_ranking(meta)
    elif tenant := gateway.tenants.with_key(key_of(Request(scope))):
        visit.tenant = tenant.name
    gateway.metrics.count_request(visit.tenant, pipeline, visit.route, visit.status, seconds)
    if spans := state["spans"]:
        request: AnyRequest = Request(scope)
        spans.write(visit, request.method, request.headers)
