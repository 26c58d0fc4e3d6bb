"""Reads a request's body, and detects that its client has disconnected."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from litestar.types import Receive, Scope

from gateway.http.auth import AnyRequest, get_header
from gateway.http.large_bodies import LargeBodies
from policies.errors import BadRequest
from policies.request.json_body import (
    CANDIDATES,
    MAX_BODY_BYTES,
    PIECE_BYTES,
    JsonReader,
    ListLimit,
    TooLarge,
    read_object,
)
from providers.scheduling.yielding import Yielder

LARGE_BYTES = 4 * PIECE_BYTES
MAX_UPLOAD_S = 60
MAX_DRAIN_S = 2
WATCH_AFTER_S = 0.2
"""When to start watching for a disconnect. Most requests end sooner, and need no watcher."""
_ALL_READ = "body_all_read"
_SIZE = "body_size"
_large_bodies = LargeBodies()  # One for the process, like its garbage collector.


async def read_json(request: AnyRequest, limit: ListLimit = CANDIDATES) -> dict[str, Any]:
    """Read and parse the body: a small one at once, any other in pieces as it arrives."""
    announced = int(get_header(request.scope, b"content-length") or 0)
    if announced > MAX_BODY_BYTES:
        raise TooLarge
    try:
        async with asyncio.timeout(MAX_UPLOAD_S):
            if 0 < announced <= PIECE_BYTES:
                return read_object(await _read_whole(request, announced))
            return await _read_in_pieces(request, announced, limit)
    except TimeoutError:
        raise BadRequest(f"The body did not arrive within {MAX_UPLOAD_S} s.") from None


async def _read_whole(request: AnyRequest, missing: int) -> bytes:
    chunks = []
    while (chunk := await _next_chunk(request)) is not None:
        chunks.append(chunk)
        missing -= len(chunk)
        if chunk and not missing:  # Skip the final empty message, which costs a thread switch.
            request.scope["state"][_ALL_READ] = True
    return b"".join(chunks)


async def _read_in_pieces(request: AnyRequest, announced: int, limit: ListLimit) -> dict[str, Any]:
    reader, yielder = JsonReader(limit=limit), Yielder()
    tenant, editor = request.user.tenant, request.user.editor
    owner = tenant.name if tenant else editor.tenant if editor else ""  # The admin is no tenant.
    while (chunk := await _next_chunk(request)) is not None:
        for start in range(0, len(chunk), PIECE_BYTES):
            reader.feed(chunk[start : start + PIECE_BYTES])
            if reader.size > LARGE_BYTES:
                _large_bodies.hold(reader, owner, max(reader.size, announced))
            await yielder.maybe_yield()
    request.scope["state"][_SIZE] = reader.size
    return reader.finish()


def was_large(request: AnyRequest) -> bool:
    """Whether `read_json` has read a large body."""
    return bool(request.scope["state"].get(_SIZE, 0) > LARGE_BYTES)


async def _next_chunk(request: AnyRequest) -> bytes | None:
    """The next part of the body, or None once it has all been read."""
    if (state := request.scope["state"]).get(_ALL_READ):
        return None
    message = await request.receive()
    if message["type"] != "http.request":
        raise BadRequest("The connection closed before the body ended.")
    state[_ALL_READ] = not message.get("more_body", False)
    return message["body"]


def keeps_connection(scope: Scope) -> bool:
    """Whether the connection can be kept alive: the body was read, or is small enough to drain."""
    if _ALL_READ in (state := scope["state"]):  # Reading has ended, or was given up.
        return bool(state[_ALL_READ])
    headers = dict(scope["headers"])
    is_small = int(headers.get(b"content-length") or 0) <= LARGE_BYTES
    return is_small and b"transfer-encoding" not in headers and b"expect" not in headers


async def drain_body(scope: Scope, receive: Receive) -> None:
    """Discard a body that was refused unread, as by a 401 or a 503. Call it after answering.

    Otherwise Granian drops the connection, and the client can lose this response or its next.
    """
    if _ALL_READ in scope["state"]:
        return
    missing = min(int(get_header(scope, b"content-length") or MAX_BODY_BYTES), MAX_BODY_BYTES)
    with suppress(TimeoutError):
        async with asyncio.timeout(MAX_DRAIN_S):
            while missing > 0:
                message = await receive()
                if message["type"] != "http.request" or not message.get("more_body"):
                    return
                missing -= len(message["body"])


@contextmanager
def cancel_on_disconnect(request: AnyRequest) -> Iterator[None]:
    """Cancel the current task if the client leaves, which frees its connections and CPU."""
    handler = asyncio.current_task()
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        message = await request.receive()
        if message["type"] == "http.request":  # The body's empty end, which was left unread.
            message = await request.receive()
        if message["type"] == "http.disconnect" and handler:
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
