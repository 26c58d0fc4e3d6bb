"""Reading a request's body, and noticing when its sender has gone."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from litestar import Request
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from gateway.http.access import AnyRequest, gateway_of, header_of, key_of
from gateway.http.large_bodies import LargeBodies
from gateway.json_reader import MAX_BYTES, PIECE_BYTES, JsonReader, TooLarge, read_object
from policies.errors import BadRequest
from providers.turns import Turns

LARGE_BYTES = 4 * PIECE_BYTES
LONGEST_UPLOAD_S = 60
LONGEST_DISCARD_S = 0.05
# Most requests are over by then, and are spared the cost of being watched.
WATCH_AFTER_S = 0.2
_ALL_READ = "body_all_read"
_large_bodies = LargeBodies()  # One for the process, like its garbage collector.


async def read_json(request: AnyRequest) -> dict[str, Any]:
    announced = _announced_bytes(request)
    if announced > MAX_BYTES:
        raise TooLarge
    try:
        async with asyncio.timeout(LONGEST_UPLOAD_S):
            if 0 < announced <= PIECE_BYTES:
                return read_object(await _read_whole(request))
            return await _read_in_pieces(request, announced)
    except TimeoutError:
        raise BadRequest(f"The body did not arrive within {LONGEST_UPLOAD_S} s.") from None


def _announced_bytes(request: AnyRequest) -> int:
    return int(header_of(request, b"content-length") or 0)


async def _read_whole(request: AnyRequest) -> bytes:
    chunks = []
    while (chunk := await _next_chunk(request)) is not None:
        chunks.append(chunk)
    return b"".join(chunks)


async def _read_in_pieces(request: AnyRequest, announced: int) -> dict[str, Any]:
    reader, turns = JsonReader(), Turns()
    tenant = gateway_of(request).tenants.with_key(key_of(request))
    owner = tenant.name if tenant else ""  # The admin is no tenant.
    while (chunk := await _next_chunk(request)) is not None:
        for start in range(0, len(chunk), PIECE_BYTES):
            reader.feed(chunk[start : start + PIECE_BYTES])
            if reader.size > LARGE_BYTES:
                _large_bodies.hold(reader, owner, max(reader.size, announced))
                await turns.breathe()
    return reader.finish()


async def _next_chunk(request: AnyRequest) -> bytes | None:
    """None after the last."""
    if (state := request.scope["state"]).get(_ALL_READ):
        return None
    message = await request.receive()
    if message["type"] != "http.request":
        raise BadRequest("The connection closed before the body ended.")
    state[_ALL_READ] = not message.get("more_body", False)
    return message["body"]


def finishing_bodies(app: ASGIApp) -> ASGIApp:
    """The server drops a connection whose body was left unread, as by a 401 or a 429, and the
    client's next request on it would fail. So read the rest, or say that the connection ends."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_after_reading(message: Message) -> None:
            if (
                message["type"] == "http.response.start"
                and message["status"] >= 400
                and not await _finish_reading(Request(scope, receive))
            ):
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await app(scope, receive, send_after_reading)

    return handle


async def _finish_reading(request: AnyRequest) -> bool:
    if _ALL_READ in (state := request.scope["state"]):  # Reading has ended, or was given up.
        return bool(state[_ALL_READ])
    if header_of(request, b"transfer-encoding") or _announced_bytes(request) > LARGE_BYTES:
        return False
    try:
        async with asyncio.timeout(LONGEST_DISCARD_S):
            await _read_whole(request)
    except (TimeoutError, BadRequest):
        return False
    return True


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
