"""Reading a request's body, and noticing when its sender has gone."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gateway.http.access import AnyRequest
from gateway.parsing import MAX_BYTES, Limits, TooLarge, decode
from policies.errors import BadRequest

# Most requests are over by then, and are spared the cost of being watched.
WATCH_AFTER_S = 0.05


async def read_json(request: AnyRequest) -> dict[str, Any]:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise TooLarge
    limits, chunks = Limits(), []
    while True:
        message = await request.receive()
        if message["type"] != "http.request":
            raise BadRequest("The connection closed before the body ended.")
        limits.check(message["body"])
        chunks.append(message["body"])
        if not message.get("more_body"):
            return decode(b"".join(chunks))


@contextmanager
def abandoned_on_disconnect(request: AnyRequest) -> Iterator[None]:
    """Cancel the current task if the client leaves, which frees its connections and CPU."""
    handler = asyncio.current_task()
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        if (await request.receive())["type"] == "http.disconnect" and handler:
            handler.cancel()

    timer = asyncio.get_running_loop().call_later(
        WATCH_AFTER_S, lambda: watchers.append(asyncio.create_task(watch()))
    )
    try:
        yield
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
