"""A request's spans, written once it has been answered, from the times that it recorded."""

import asyncio
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlsplit

from litestar import Request
from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context

from gateway.telemetry.request_telemetry import RequestTelemetry
from policies.ranker import Tenant
from policies.run.response import RankResponse
from policies.run.state import RunState

NAME = "rerank-gateway"
UNTRACED = ("/healthz", "/readyz", "/health", "/metrics")
NOT_ERRORS = ("ok", "cached", "partial", "skipped", "cancelled")
FLUSH_S = 3.0
MAX_PATH_LENGTH = 200


class Spans:
    """Exports spans. They hold configured names, counts, outcomes and the path, but no content."""

    def __init__(self, exporter: SpanExporter) -> None:
        ours = Resource.create({"service.name": NAME, "service.version": version(NAME)})
        resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer(NAME)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(self._provider.shutdown), FLUSH_S)

    def write(
        self, telemetry: RequestTelemetry, sent: Request[Any, Any, Any], tenant: Tenant | None
    ) -> None:
        if telemetry.route in UNTRACED:
            return
        epoch_ns = time.time_ns() - time.monotonic_ns()
        request = self._tracer.start_span(
            f"{sent.method} {telemetry.route}",
            propagate.extract(sent.headers, Context()),
            SpanKind.SERVER,
            start_time=_unix_ns(telemetry.arrived, epoch_ns),
        )
        if request.is_recording():
            request.set_attribute("http.request.method", sent.method)
            request.set_attribute("url.path", sent.scope["path"][:MAX_PATH_LENGTH])
            request.set_attribute("url.scheme", sent.scope["scheme"])
            request.set_attribute("http.route", telemetry.route)
            request.set_attribute("http.response.status_code", telemetry.status)
            request.set_attribute("rerank.tenant", telemetry.tenant)
            if telemetry.status >= 500:
                request.set_status(StatusCode.ERROR)
                request.set_attribute("error.type", str(telemetry.status))
            ended = time.time_ns()
            if telemetry.ranked:
                answer, state = telemetry.ranked
                request.set_attributes(_response_attributes(answer))
                self._write_stages(request, state, tenant, epoch_ns)
            request.end(ended)

    def _write_stages(
        self, request: Span, state: RunState, tenant: Tenant | None, epoch_ns: int
    ) -> None:
        for stage in state.stages:
            span = self._tracer.start_span(
                f"stage {stage.label}",
                set_span_in_context(request),
                start_time=_unix_ns(stage.started, epoch_ns),
            )
            for _, attempt in state.attempts[stage.attempts]:
                # A call shared with an earlier request began before this stage did.
                started = max(attempt.started, stage.started)
                child = self._tracer.start_span(
                    f"attempt {attempt.provider}",
                    set_span_in_context(span),
                    SpanKind.CLIENT,
                    _attributes(
                        provider=attempt.provider,
                        outcome=attempt.outcome,
                        cost_usd=attempt.cost_usd,
                    )
                    | _server_attributes(tenant, attempt.provider),
                    start_time=_unix_ns(started, epoch_ns),
                )
                if attempt.outcome not in NOT_ERRORS:
                    child.set_status(StatusCode.ERROR, attempt.outcome)
                    child.set_attribute("error.type", attempt.outcome)
                child.end(_unix_ns(max(attempt.ended or stage.ended, started), epoch_ns))
            span.end(_unix_ns(stage.ended, epoch_ns))


def _response_attributes(answer: RankResponse) -> dict[str, Any]:
    meta = answer.meta
    return _attributes(
        request_id=answer.request_id,
        pipeline=meta.pipeline,
        policy_version=meta.policy_version,
        provider=meta.provider,
        degraded=meta.degraded,
        cost_usd=meta.cost_usd,
        candidates=meta.total + meta.hidden,
        cache_hits=meta.cache.hits,
        experiment=meta.experiment and meta.experiment.name,
        arm=meta.experiment and meta.experiment.arm,
    )


def _server_attributes(tenant: Tenant | None, name: str) -> dict[str, Any]:
    provider = tenant.services.providers.get(name) if tenant else None
    if not provider or not (address := provider.settings.address()):
        return {}
    url = urlsplit(address)
    port = url.port or (443 if url.scheme == "https" else 80)
    return {"server.address": url.hostname, "server.port": port}


def _attributes(**values: object) -> dict[str, Any]:
    return {f"rerank.{name}": value for name, value in values.items() if value is not None}


def _unix_ns(monotonic_s: float, epoch_ns: int) -> int:
    return epoch_ns + int(monotonic_s * 1e9)
