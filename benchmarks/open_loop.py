"""An open-loop load generator: requests leave on schedule, however slow the answers are.

It speaks HTTP on bare sockets, so that one core can offer several times what a worker can serve.
"""

import asyncio
import random
import time
from itertools import count
from typing import NamedTuple

import msgspec

GIVE_UP_S = 10
_numbers = count()


class Outcome(NamedTuple):
    status: int
    """0 if the connection broke, or no answer came."""
    whole: bool
    ms: float
    """From the time at which it was due to be sent."""


class Template:
    """A request. NUMBER in its body becomes one that no earlier request had."""

    def __init__(self, path, body=None, key=""):
        content = b"" if body is None else msgspec.json.encode(body)
        self._before, marker, self._after = content.partition(b"NUMBER")
        self._numbered = bool(marker)
        self._head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content) + 3 * self._numbered}\r\n\r\n"
        ).encode()

    def render(self):
        number = b"%09d" % next(_numbers) if self._numbered else b""
        return b"".join([self._head, self._before, number, self._after])


class _Connection(asyncio.Protocol):
    def __init__(self):
        self.answer, self._buffer = None, b""

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, _):
        if self.answer and not self.answer.done():
            self.answer.set_result((0, b""))

    def data_received(self, data):
        self._buffer += data
        head, ended, body = self._buffer.partition(b"\r\n\r\n")
        if ended and len(body) >= int(head.partition(b"content-length: ")[2].split(b"\r")[0] or 0):
            self._buffer = b""
            if b"connection: close" in head:
                self.transport.close()
            self.answer.set_result((int(head[9:12]), body))


class Generator:
    def __init__(self, port, *, keep_alive=True):
        self._port, self._keep_alive, self._idle = port, keep_alive, []

    async def send(self, template, due=None):
        due, loop = due or time.perf_counter(), asyncio.get_running_loop()
        while self._idle and self._idle[-1].transport.is_closing():
            self._idle.pop()
        if self._idle:
            connection = self._idle.pop()
        else:
            _, connection = await loop.create_connection(_Connection, "127.0.0.1", self._port)
        connection.answer = loop.create_future()
        connection.transport.write(template.render())
        timer = loop.call_later(GIVE_UP_S, connection.transport.abort)
        status, body = await connection.answer
        timer.cancel()
        if self._keep_alive:
            self._idle.append(connection)
        else:
            connection.transport.close()
        whole = 200 <= status < 300 and b'"degraded":true' not in body
        return Outcome(status, whole, (time.perf_counter() - due) * 1000)

    async def at_rate(self, template, per_second, seconds):
        """Poisson arrivals."""
        chance, sent = random.Random(per_second), []
        due = time.perf_counter()
        ends = due + seconds
        while (due := due + chance.expovariate(per_second)) < ends:
            if (early_s := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(early_s, 0.001))
            sent.append(asyncio.create_task(self.send(template, due)))
        return [await one for one in sent]

    async def in_turn(self, template, clients, seconds):
        """A closed loop: each client sends its next request when it has its answer."""
        ends, outcomes = time.perf_counter() + seconds, []

        async def client():
            while time.perf_counter() < ends:
                outcomes.append(await self.send(template))

        await asyncio.gather(*(client() for _ in range(clients)))
        return outcomes

    def close(self):
        while self._idle:
            self._idle.pop().transport.close()
