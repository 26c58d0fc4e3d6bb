"""Every vendor's API on one loopback port, with faults on demand.

In a test, sync or async:

    with MockVendor() as vendor:
        entry = vendor.settings("cohere")       # for `providers` in gateway.yaml
        vendor.behave("hang", only="cohere")    # see Behaviour
        vendor.requests, vendor.calls, vendor.ledger, vendor.open_connections

In a process of its own, `python -m tests.mock_vendor [--port N]` prints its address, then takes
`POST /behave` (the arguments of `behave`, as JSON), `POST /reset` and `GET /state`.
"""

import argparse
import asyncio
import random
import re
import socket
import struct
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache

from msgspec.json import decode, encode

from tests.mock_formats import nonsense_for, parse, reply_to, usage_of

BASE_PATHS = {
    "cohere": "/cohere",
    "jina": "/jina/v1",
    "voyage": "/voyage/v1",
    "tei": "/tei",
    "compatible": "/compatible/v1",
    "llm": "/llm/v1",
    "bedrock": "/bedrock",
    "vertex": "/vertex",
    "nvidia": "/nvidia/v1",
    "pinecone": "/pinecone",
    "http": "/http/score",
}
ROUTES = {
    "cohere": "/v2/rerank",
    "llm": "/chat/completions",
    "vertex": "/v1/projects/shop/locations/global/rankingConfigs/default_ranking_config:rank",
    "nvidia": "/ranking",
    "http": "",
}
COMPATIBLE_HOSTS = {
    "/mixedbread/v1/reranking": "mixedbread",
    "/sglang/v1/rerank": "sglang",
    "/fireworks/inference/v1/rerank": "fireworks",
    "/zeroentropy/v1/models/rerank": "zeroentropy",
    "/contextual/v1/rerank": "contextual",
}
"""Formats that the `compatible` provider also speaks."""
KINDS = {base + ROUTES.get(kind, "/rerank"): kind for kind, base in BASE_PATHS.items()}
KINDS |= COMPATIBLE_HOSTS
MODELS = {
    "cohere": "rerank-v3.5",
    "jina": "jina-reranker-v2-base-multilingual",
    "voyage": "rerank-2.5",
    "tei": "mock",
    "compatible": "mock",
    "llm": "gpt-6-luna",
    "bedrock": "cohere.rerank-v3-5:0",
    "vertex": "semantic-ranker-default-004",
    "nvidia": "nvidia/llama-nemotron-rerank-1b-v2",
    "pinecone": "bge-reranker-v2-m3",
    "http": "mock",
}
MAX_DOCUMENTS = {
    "cohere": 10_000,
    "voyage": 1000,
    "tei": 32,
    "bedrock": 1000,
    "vertex": 200,
    "nvidia": 512,
    "pinecone": 100,
}
TEI_PERMITS = 512
"""TEI takes one for each text in flight, and answers 429 when too few are free."""
MODES = ("ok", "hang", "drip", "reset", "stale", "throttle", "status", "nonsense", "endless", "mix")
NONSENSE = ("html", "empty", "shape", "missing", "repeated", "range", "fraction", "nan", "boolean")


@dataclass
class Behaviour:
    mode: str = "ok"
    """`hang` never answers; `drip` sends a good reply a byte at a time; `reset` breaks the
    connection; `stale` breaks only those used before; `throttle` is a 429; `status` is any reply;
    `nonsense` is an unusable 200; `endless` never ends its body; `mix` draws a mode for each call.
    """
    delay_s: float = 0
    """Before any mode acts."""
    times: int | None = None
    """Go back to normal after this many calls."""
    drip_s: float = 0.05
    status: int = 500
    body: str = '{"message": "words from upstream"}'
    headers: dict = field(default_factory=dict)
    retry_after: float | str | None = 1
    nonsense: str | None = None
    """One of NONSENSE. Default: drawn for each call."""
    mix: dict = field(
        default_factory=lambda: dict.fromkeys(
            ("ok", "hang", "drip", "reset", "throttle", "status", "nonsense"), 1
        )
    )
    """Weights, by mode."""
    seed: int = 0
    refuse: tuple = ()
    """Request keys that get a 400, such as `response_format`."""
    page_size: int = 1000
    """The results in one of Bedrock's replies."""
    filtered: str = ""
    """An LLM's content filter stops the queries that hold this."""

    def __post_init__(self):
        if self.mode not in MODES:
            raise ValueError(f"choose a mode from {MODES}")
        self.chance = random.Random(self.seed)


@lru_cache(maxsize=4096)
def words(text):
    return frozenset(re.findall(r"\w+", text.lower()))


def overlap(query, document):
    """The mock's score: it rises with the share of the query's words that the document has."""
    asked = words(query)
    return (len(asked & words(document)) + 0.5) / (len(asked) + 1)


def http(status, body, headers=None):
    fields = {"content-type": "application/json", "content-length": len(body), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} Mock\r\n{lines}\r\n".encode() + body


class MockVendor:
    def __init__(self, port=0, *, judge=overlap, remember=1000):
        self.judge = judge
        self.grade = lambda query, document: f'{{"label": {int(4 * overlap(query, document))}}}'
        """An LLM's answer to the grading prompt."""
        self.requests = deque(maxlen=remember)
        """The latest requests, oldest first."""
        self.calls = Counter()
        """Requests received, by kind of provider."""
        self.ledger = defaultdict(Counter)
        """By kind: `calls`, `searches`, `input_tokens` and `output_tokens` of good replies sent."""
        self.connections_made = 0
        self.tokens_issued = 0
        """By `/token`, which stands for each cloud's source of short-lived credentials."""
        self.token_life_s = 3600
        self.tei_permits = None
        """Those that are free. Set it to `TEI_PERMITS` to have them counted."""
        self._open = set()
        self._behaviours = {}
        self._socket = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def base_url(self, kind):
        return self.url + BASE_PATHS[kind]

    def settings(self, kind, **changes):
        return {"type": kind, "model": MODELS[kind], "base_url": self.base_url(kind), **changes}

    def behave(self, mode="ok", *, only=None, **details):
        """Set how one kind of provider, or every kind, answers from now on."""
        for kind in [only] if only else KINDS.values():
            self._behaviours[kind] = Behaviour(mode, **details)

    def reset(self):
        for record in (self._behaviours, self.requests, self.calls, self.ledger):
            record.clear()
        self.connections_made = 0

    @property
    def open_connections(self):
        """Those that have carried a provider's request, whether busy or idle."""
        return len(self._open)

    def state(self):
        return {
            "calls": self.calls,
            "ledger": self.ledger,
            "open_connections": self.open_connections,
            "connections_made": self.connections_made,
        }

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self.serve(started)], daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def serve(self, started=None):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await self._loop.create_server(
            lambda: _Connection(self), sock=self._socket, backlog=4096
        )
        if started:
            started.set()
        await self._stop.wait()
        server.close()
        for connection in list(self._open):
            connection.transport.abort()
        await asyncio.sleep(0)

    def _issue_token(self):
        self.tokens_issued += 1
        token, expires = f"token-{self.tokens_issued}", time.time() + self.token_life_s
        oauth = {"access_token": token, "expires_in": self.token_life_s, "expires_on": int(expires)}
        aws = {"AccessKeyId": "temporary", "SecretAccessKey": "secret", "Token": token}
        aws["Expiration"] = datetime.fromtimestamp(expires, UTC).isoformat()
        return http(200, encode(oauth | aws))

    def _control(self, path, body):
        if path == "/token":
            return self._issue_token()
        try:
            if path == "/behave":
                self.behave(**decode(body))
            elif path == "/reset":
                self.reset()
            elif path != "/state":
                return http(404, b'{"message": "no such route"}')
        except (TypeError, ValueError) as error:
            return http(400, encode({"message": str(error)}))
        return http(200, encode(self.state()))

    def _next_behaviour(self, kind):
        behaviour = self._behaviours.get(kind, NORMAL)
        if behaviour.times is not None:
            behaviour.times -= 1
            if behaviour.times < 0:
                return NORMAL
        return behaviour


NORMAL = Behaviour()


class _Connection(asyncio.Protocol):
    def __init__(self, vendor):
        self.vendor = vendor
        self.buffer = bytearray()
        self.task = None

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.vendor._open.discard(self)
        if self.task:
            self.task.cancel()

    def data_received(self, data):
        self.buffer += data
        if (end := self.buffer.find(b"\r\n\r\n")) < 0:
            return
        first, *lines = self.buffer[:end].decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, _, value in (h.partition(": ") for h in lines)}
        if len(self.buffer) < end + 4 + int(headers.get("content-length", 0)):
            return
        body, self.buffer = self.buffer[end + 4 :], bytearray()
        path, vendor = first.split()[1].partition("?")[0], self.vendor
        if path not in KINDS:
            self.transport.write(vendor._control(path, body))
            return
        reused = self in vendor._open
        vendor._open.add(self)
        vendor.connections_made += not reused
        request = parse(KINDS[path], headers, body)
        vendor.requests.append(request)
        vendor.calls[request.kind] += 1
        behaviour = vendor._next_behaviour(request.kind)
        limited = request.kind == "tei" and vendor.tei_permits is not None
        answer = self.answer_with_permits if limited else self.answer
        self.task = asyncio.create_task(answer(request, behaviour, reused))

    async def answer_with_permits(self, request, *how):
        if len(request.documents) > self.vendor.tei_permits:
            self.transport.write(http(429, b'{"error": "Model is overloaded"}'))
            return
        self.vendor.tei_permits -= len(request.documents)
        try:
            await self.answer(request, *how)
        finally:
            self.vendor.tei_permits += len(request.documents)

    async def answer(self, request, behaviour, reused):
        mode, chance, write = behaviour.mode, behaviour.chance, self.transport.write
        if mode == "mix":
            mode = chance.choices(list(behaviour.mix), list(behaviour.mix.values()))[0]
        if behaviour.delay_s:
            await asyncio.sleep(behaviour.delay_s)
        if refused := [key for key in behaviour.refuse if key in request.body]:
            write(http(400, encode({"error": {"message": f"Unsupported parameter: {refused[0]}"}})))
        elif len(request.documents) > MAX_DOCUMENTS.get(request.kind, 2048):
            write(http(422, b'{"message": "too many documents"}'))
        elif mode == "reset" or (mode == "stale" and reused):
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.transport.abort()
        elif mode == "throttle":
            write(http(429, behaviour.body.encode(), {"retry-after": behaviour.retry_after}))
        elif mode == "status":
            write(http(behaviour.status, behaviour.body.encode(), behaviour.headers))
        elif mode == "endless":
            write(http(200, b"[", {"content-length": None}))
            while not self.transport.is_closing():
                if not self.transport.get_write_buffer_size():
                    write(b" " * 65_536)
                await asyncio.sleep(0.001)
        elif mode != "hang":
            await self.score(request, behaviour, mode)

    async def score(self, request, behaviour, mode):
        scores = [self.vendor.judge(request.query, text) for text in request.documents]
        ranked = sorted(enumerate(scores), key=lambda pair: -pair[1])
        usage = usage_of(request)
        if mode == "nonsense":
            sort = behaviour.nonsense or behaviour.chance.choice(NONSENSE)
            self.transport.write(http(200, nonsense_for(request, ranked, usage, sort)))
            return
        headers, body = reply_to(request, ranked, usage)
        if request.kind == "bedrock":
            first = int(request.body.get("nextToken", 0))
            end = first + behaviour.page_size
            body["results"] = body["results"][first:end]
            body |= {"nextToken": str(end)} if end < len(ranked) else {}
        if request.kind == "llm" and "</document>" in request.raw:
            answer = self.vendor.grade(request.query, request.documents[0])
            body["choices"][0]["message"]["content"] = answer
        if request.kind == "llm" and behaviour.filtered and behaviour.filtered in request.query:
            body["choices"] = [{"message": {"content": None}, "finish_reason": "content_filter"}]
        body = encode(body)
        reply = http(200, body, headers)
        if mode == "drip":
            self.transport.write(reply[: -len(body)])
            for byte in body[:-1]:
                await asyncio.sleep(behaviour.drip_s)
                self.transport.write(bytes([byte]))
            reply = body[-1:]
        self.vendor.ledger[request.kind].update(usage, calls=1)
        self.transport.write(reply)


if __name__ == "__main__":
    import uvloop

    parser = argparse.ArgumentParser(description="Serve every vendor's API on loopback.")
    parser.add_argument("--port", type=int, default=0)
    mock = MockVendor(parser.parse_args().port, remember=0)
    print(mock.url, flush=True)
    uvloop.run(mock.serve())
