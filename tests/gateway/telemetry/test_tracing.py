import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from structlog.testing import capture_logs

from gateway.telemetry.tracing import trace_exporter
from tests.server import Server
from tests.shop import policy

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_spans_continue_the_callers_trace_and_are_flushed_at_the_end(collector, vendor):
    vendor.behave("status", status=500)
    shop = policy(
        {"type": "score", "name": "first", "providers": ["jina", "lexical"]},
        {"type": "score", "name": "second", "providers": ["lexical"]},
    )
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    body = {"query": "secret query", "candidates": ["secret mug"], "user": {"context": "secret"}}
    gateway = {"providers": {"jina": vendor.settings("jina", retries=0)}}
    with Server(gateway, {"shop": shop}, env=env) as server:
        for sampled in ("01", "00"):
            headers = {"traceparent": f"00-{TRACE}-{CALLER}-{sampled}"}
            server.client.post("/v1/rank?secret", json=body, headers=headers).raise_for_status()

    spans = {
        span.span_id.hex(): span
        for sent in collector.bodies
        for resource in ExportTraceServiceRequest.FromString(sent).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }
    tree = []
    for span in spans.values():
        assert span.trace_id.hex() == TRACE
        if parent := spans.get(span.parent_span_id.hex()):
            assert parent.start_time_unix_nano <= span.start_time_unix_nano
            assert span.start_time_unix_nano < span.end_time_unix_nano <= parent.end_time_unix_nano
        tree.append((parent.name if parent else span.parent_span_id.hex(), span.name))
    assert sorted(tree) == [
        (CALLER, "POST /v1/rank"),
        ("POST /v1/rank", "stage first"),
        ("POST /v1/rank", "stage second"),
        ("stage first", "attempt jina"),
        ("stage first", "attempt lexical"),
        ("stage second", "attempt lexical"),
    ]
    assert [span.name for span in spans.values() if span.status.code] == ["attempt jina"]
    described = {
        span.name: {one.key: one.value.string_value for one in span.attributes}
        for span in spans.values()
    }
    request, attempt = described["POST /v1/rank"], described["attempt jina"]
    assert (request["url.path"], request["url.scheme"]) == ("/v1/rank", "http")
    assert attempt["server.address"] == "127.0.0.1"
    assert attempt["error.type"] == attempt["rerank.outcome"]
    assert "server.address" not in described["attempt lexical"]
    assert b"secret" not in b"".join(collector.bodies)


def test_nothing_is_imported_while_tracing_is_off():
    script = "import gateway.cli.serve, sys; sys.exit('opentelemetry.sdk.trace' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_spans_can_go_by_grpc():
    received = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, _context):
            received.append(str(request))
            return ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
    }
    collector.start()
    try:
        with Server({}, {"shop": policy()}, env=env) as server:
            server.rank("mug", ["red mug"])
    finally:
        collector.stop(0).wait()
    assert "POST /v1/rank" in "".join(received)


def test_the_standard_switches(monkeypatch):
    assert not trace_exporter()
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console, otlp")
    assert trace_exporter()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    with capture_logs() as logs:
        assert not trace_exporter()
    assert "http/protobuf" in str(logs)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "TRUE")
    assert not trace_exporter()
