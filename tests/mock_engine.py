"""A shop's search engine on loopback, for a policy's `source`."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def hits(products):
    """As OpenSearch answers."""
    return {"hits": {"hits": [{"_id": one["id"], "_source": one} for one in products]}}


class MockEngine(ThreadingHTTPServer):
    """`answer` takes a call, and returns JSON or bytes. `calls` holds what it was asked."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.status, self.headers, self.delay_s = answer, 200, {}, 0
        self.calls = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        engine, sent = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        call = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, body=json.loads(sent or "0")
        )
        engine.calls.append(call)
        time.sleep(engine.delay_s)
        answer = engine.answer(call)
        with suppress(OSError):
            self.send_response(engine.status)
            for name, value in engine.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
