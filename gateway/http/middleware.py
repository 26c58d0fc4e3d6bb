"""The one layer around all routes: it admits, counts and traces requests, and drains bodies.

Litestar's middleware would run after routing, and miss the requests that match no route.
"""

import time

import msgspec
from litestar import Request
from litestar.datastructures import State
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from gateway.admission.scheduler import Scheduler, Share
from gateway.http.auth import key_in
from gateway.http.body import drain_body, keeps_connection
from gateway.http.compat.routes import RerankError, rerank
from gateway.http.errors import Error
from gateway.runtime import Gateway
from gateway.telemetry.request_telemetry import RequestTelemetry, current_request
from policies.policy import DEFAULT
from policies.ranker import Tenant
from providers.scheduling.yielding import current_share

HEALTH_PATHS = frozenset({"/healthz", "/readyz"})
SEARCH_PATHS = frozenset({"/v1/rank", "/v1/expand", *rerank.paths})
OTHER_DEADLINE_S = 3.0
"""How long requests that are not searches may wait to start."""

_OVERLOADED = (
    "The gateway is overloaded and did not read this request. "
    "For a search, serve the engine's own order; send anything else again after `Retry-After`."
)
_REFUSAL = msgspec.json.encode(Error(_OVERLOADED))
_RERANK_REFUSAL = msgspec.json.encode(
    RerankError(_OVERLOADED, _OVERLOADED, _OVERLOADED, "Overloaded")
)
_REFUSAL_HEADERS = [(b"content-type", b"application/json"), (b"retry-after", b"1")]


class GatewayMiddleware:
    def __init__(self, app: ASGIApp, state: State, scheduler: Scheduler) -> None:
        self._app = app
        self._state = state
        self._scheduler = scheduler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        telemetry, scheduler = RequestTelemetry(), self._scheduler
        gateway: Gateway = self._state["gateway"]
        path, key = scope["path"].rstrip("/"), key_in(scope)
        tenant = gateway.tenants.with_key(key)
        telemetry.tenant = tenant.name if tenant else ""

        async def respond(message: Message) -> None:
            if message["type"] == "http.response.start":
                telemetry.status = message["status"]
                if telemetry.status >= 400 and not keeps_connection(scope):
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        share = self._share(tenant, path, is_admin=not tenant and gateway.tenants.is_admin(key))
        token = current_request.set(telemetry)
        try:
            admitted = path in HEALTH_PATHS or scheduler.admit(share)
            if admitted if isinstance(admitted, bool) else await admitted:
                current_share.set(share)  # For the rest of the task, so that its last step counts.
                started = time.monotonic()
                await self._app(scope, receive, respond)
                if telemetry.ranked:
                    degraded = telemetry.ranked[0].meta.degraded
                    service_s = None if degraded else time.monotonic() - started
                    share.queue.record(
                        scheduler.now(), telemetry.deadline - telemetry.arrived, service_s
                    )
            else:
                gateway.metrics.counts["shed", telemetry.tenant] += 1
                telemetry.route = path if path in SEARCH_PATHS else telemetry.route
                await _refuse(path, respond)
        finally:
            current_request.reset(token)
            self._report(gateway, telemetry, scope)
            telemetry.ranked = None  # A timer or connection made meanwhile keeps the context alive.
        if telemetry.status >= 400:
            await drain_body(scope, receive)

    def _share(self, tenant: Tenant | None, path: str, *, is_admin: bool) -> Share:
        """A tenant's searches queue apart from its other requests, so neither sheds the other.

        The admin has a share too, and all callers without a valid key have one between them.
        """
        if tenant and path in SEARCH_PATHS:
            share = self._scheduler.share((tenant.name, "searches"))
            share.queue.default_deadline_s = tenant.policy.deadline_ms_of(DEFAULT) / 1000
        else:
            share = self._scheduler.share(tenant.name if tenant else is_admin)
            share.queue.default_deadline_s = OTHER_DEADLINE_S
        return share

    def _report(self, gateway: Gateway, telemetry: RequestTelemetry, scope: Scope) -> None:
        seconds = time.monotonic() - telemetry.arrived
        telemetry.route, pipeline = scope.get("path_template", telemetry.route), ""
        if telemetry.ranked:
            meta = telemetry.ranked[0].meta
            telemetry.tenant, pipeline = meta.tenant, meta.pipeline
            gateway.metrics.count_ranking(meta)
        gateway.metrics.count_request(
            telemetry.tenant, pipeline, telemetry.route, telemetry.status, seconds
        )
        if spans := self._state["spans"]:
            spans.write(telemetry, Request(scope), gateway.tenants.by_name.get(telemetry.tenant))


async def _refuse(path: str, send: Send) -> None:
    body = _RERANK_REFUSAL if path in rerank.paths else _REFUSAL
    headers = [*_REFUSAL_HEADERS, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 503, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": False})
