"""The one layer around all routes: it authenticates, admits, counts and traces requests.

Litestar's middleware would run after routing, and miss the requests that match no route.
"""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from litestar import Request
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from gateway.admission.scheduler import Scheduler, Share
from gateway.http.auth import Caller, authenticate
from gateway.http.body import drain_body, keeps_connection
from gateway.http.compat.routes import RERANK_PATHS, RerankError
from gateway.http.responses import Error, json_response
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.outcomes import Kind, OutcomeCounter
from gateway.telemetry.request_telemetry import CLIENT_LEFT, RequestTelemetry, current_request
from gateway.tenants.directory import TenantDirectory
from policies.policy import DEFAULT
from providers.scheduling.yielding import current_share

if TYPE_CHECKING:  # OpenTelemetry is an extra.
    from gateway.telemetry.spans import Spans

HEALTH_PATHS = frozenset({"/healthz", "/readyz", "/health"})
SEARCH_PATHS = frozenset({"/v1/rank", "/v1/prepare", "/v1/expand", *RERANK_PATHS})
OTHER_DEADLINE_S = 3.0
"""How long requests that are not searches may wait to start."""
NOT_THE_TENANTS_ERRORS = frozenset({401, 403, CLIENT_LEFT})
"""The caller was someone else, or did not wait for an answer."""

_OVERLOADED = (
    "The gateway is overloaded and did not read this request. "
    "For a search, serve the engine's own order; send anything else again after `Retry-After`."
)
_RETRY = {"Retry-After": "1"}
_REFUSAL = json_response(Error(_OVERLOADED), _RETRY, 503)
_RERANK_REFUSAL = json_response(
    RerankError(_OVERLOADED, _OVERLOADED, _OVERLOADED, "Overloaded"), _RETRY, 503
)


@dataclass(frozen=True)
class GatewayMiddleware:
    app: ASGIApp
    tenants: TenantDirectory
    scheduler: Scheduler
    metrics: Metrics
    outcomes: OutcomeCounter
    spans: "Spans | None"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        telemetry, scheduler = RequestTelemetry(), self.scheduler
        path, caller = scope["path"].rstrip("/"), authenticate(scope, self.tenants)
        telemetry.tenant = caller.tenant.name if caller.tenant else ""

        async def respond(message: Message) -> None:
            if message["type"] == "http.response.start":
                telemetry.status = message["status"]
                if telemetry.status >= 400 and not keeps_connection(scope):
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        share = self._share(caller, path)
        token = current_request.set(telemetry)
        try:
            admitted = path in HEALTH_PATHS or scheduler.admit(share)
            if admitted if isinstance(admitted, bool) else await admitted:
                current_share.set(share)  # For the rest of the task, so that its last step counts.
                started = time.monotonic()
                await self.app(scope, receive, respond)
                if telemetry.status == 429:
                    self._count_refusal(telemetry.tenant, "rate_limit", path)
                elif telemetry.ranked:
                    degraded = telemetry.ranked[0].meta.degraded
                    service_s = None if degraded else time.monotonic() - started
                    share.queue.record(
                        scheduler.now(), telemetry.deadline - telemetry.arrived, service_s
                    )
                elif telemetry.status >= 400:
                    self._count_error(telemetry.tenant, telemetry.status, path)
            else:
                self.metrics.shed.labels(telemetry.tenant).inc()
                self._count_refusal(telemetry.tenant, "shed", path)
                telemetry.route = path if path in SEARCH_PATHS else telemetry.route
                refusal = _RERANK_REFUSAL if path in RERANK_PATHS else _REFUSAL
                await refusal(scope, receive, respond)
        finally:
            current_request.reset(token)
            self._report(telemetry, scope)
            telemetry.ranked = None  # Frees it: timers and connections keep this context alive.
        if telemetry.status >= 400:
            await drain_body(scope, receive)

    def _share(self, caller: Caller, path: str) -> Share:
        """Choose the caller's queue for admission control.

        A tenant's searches queue apart from its other requests, so neither sheds the other. The
        admin has one queue, a tenant's editors have one, and all callers without a valid key
        have one between them.
        """
        if (tenant := caller.tenant) and path in SEARCH_PATHS:
            share = self.scheduler.share((tenant.name, "searches"))
            share.queue.default_deadline_s = tenant.policy.pipeline_deadline_ms(DEFAULT) / 1000
        else:
            other = (caller.editor.tenant, "editors") if caller.editor else caller.is_admin
            share = self.scheduler.share(tenant.name if tenant else other)
            share.queue.default_deadline_s = OTHER_DEADLINE_S
        return share

    def _count_refusal(self, tenant: str, kind: Kind, path: str) -> None:
        if tenant and (path in SEARCH_PATHS or path == "/v1/feedback"):
            subject = "searches" if path in SEARCH_PATHS else "feedback"
            self.outcomes.count(tenant, kind, subject, "refused")

    def _count_error(self, tenant: str, status: int, path: str) -> None:
        """The error's message is not kept, since it may quote a private request."""
        if tenant and path in SEARCH_PATHS and status not in NOT_THE_TENANTS_ERRORS:
            self.outcomes.count(tenant, "error", "searches", "failed", f"HTTP {status} from {path}")

    def _report(self, telemetry: RequestTelemetry, scope: Scope) -> None:
        seconds = time.monotonic() - telemetry.arrived
        telemetry.route, pipeline = scope.get("path_template", telemetry.route), ""
        if telemetry.ranked:
            meta = telemetry.ranked[0].meta
            telemetry.tenant, pipeline = meta.tenant, meta.pipeline
            self.metrics.count_ranking(meta)
        self.metrics.count_request(
            telemetry.tenant, pipeline, telemetry.route, telemetry.status, seconds
        )
        if self.spans:
            self.spans.write(telemetry, Request(scope), self.tenants.by_name.get(telemetry.tenant))
