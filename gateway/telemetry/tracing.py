"""Turns tracing on if the standard OTEL_* variables ask for it, and only then imports it."""

import os
from contextlib import AbstractAsyncContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from gateway.environment.extras import MissingExtra, require

if TYPE_CHECKING:
    from gateway.telemetry.spans import Spans


EXPORTERS = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc",
}
"""The package that speaks each protocol."""

log = structlog.get_logger()


def trace_exporter() -> str | None:
    """The package to send traces with, if they are wanted and can be sent as asked.

    Platforms set these variables for every program alike, so they never stop the gateway.
    """
    exporters = {name.strip() for name in _setting("TRACES_EXPORTER").split(",")} - {""}
    endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    if _setting("SDK_DISABLED") == "true" or "none" in exporters or not (exporters or endpoint):
        return None
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    package = EXPORTERS.get(protocol or "http/protobuf")
    if package is None or (exporters and "otlp" not in exporters):
        advice = "set OTEL_TRACES_EXPORTER=otlp, and the protocol to http/protobuf or grpc"
        log.error("traces are not sent", reason=advice)
        return None
    try:
        require(package, extra="tracing", purpose="Tracing")
    except MissingExtra as missing:
        log.error("traces are not sent", reason=str(missing))
        return None
    return package


def open_spans() -> AbstractAsyncContextManager["Spans | None"]:
    if not (package := trace_exporter()):
        return nullcontext()
    from gateway.telemetry.spans import Spans

    return Spans(import_module(f"{package}.trace_exporter").OTLPSpanExporter())


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
