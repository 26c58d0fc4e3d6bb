"""Whether the standard OTEL_* variables ask for traces. If not, OpenTelemetry is never imported."""

import os
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

from gateway.extras import require
from policies.errors import BadRequest

if TYPE_CHECKING:
    from gateway.telemetry.spans import Spans


def wants_traces() -> bool:
    """Raises if they cannot be sent as asked."""
    exporter = _setting("TRACES_EXPORTER")
    endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    if _setting("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return False
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("", "otlp") or protocol not in ("", "http/protobuf"):
        raise BadRequest(
            "traces are sent as OTLP over HTTP: set OTEL_TRACES_EXPORTER=otlp (or none) and "
            "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, with the collector's HTTP port"
        )
    require("opentelemetry.exporter.otlp.proto.http", extra="tracing", purpose="Tracing")
    return True


def open_spans() -> AbstractAsyncContextManager["Spans | None"]:
    if not wants_traces():
        return nullcontext()
    from gateway.telemetry.spans import Spans

    return Spans()


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
