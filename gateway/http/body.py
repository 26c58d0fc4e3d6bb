"""Reading a request's body, and noticing when its sender has gone."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from litestar import Request
from litestar.exceptions import ServiceUnavailableException
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from gateway.collector import allow_full_collections
from gateway.http.access import AnyRequest
from gateway.json_reader import MAX_BYTES, PIECE_BYTES, JsonReader, TooLarge, read_object
from policies.errors import BadRequest

MAX_BYTES_IN_FLIGHT = 2 * MAX_BYTES
LARGE_BYTES = 4 * PIECE_BYTES
# With more than this in flight, a full garbage collection would be a long pause.
COLLECTABLE_BYTES = 8 * 2**20
LONGEST_UPLOAD_S = 60
LONGEST_DISCARD_S = 0.05
# Most requests are over by then, and are spared the cost of being watched.
WATCH_AFTER_S = 0.2
_ALL_READ = "body_all_read"


class LargeBodies:
    """Caps the large bodies in one process, and keeps their millions of objects from pausing it."""

    def __init__(self) -> None:
        self._sizes: dict[JsonReader, int] = {}
        self._releasing: set[asyncio.Task[None]] = set()

    def hold(self, reader: JsonReader, size: int) -> None:
        """Count a body until the current task, which is its request, is over."""
        others = sum(self._sizes.values()) - self._sizes.get(reader, 0)
        if others + size > MAX_BYTES_IN_FLIGHT:
            raise ServiceUnavailableException(
                "Too many large requests are in flight; send this one again in a moment.",
                headers={"Retry-After": "1"},
            )
        if reader not in self._sizes and (task := asyncio.current_task()):
            task.add_done_callback(lambda _: self._start_releasing(reader))
        self._sizes[reader] = size
        allow_full_collections(others + size < COLLECTABLE_BYTES)

    def _start_releasing(self, reader: JsonReader) -> None:
        task = asyncio.create_task(self._release(reader))
        self._releasing.add(task)
        task.add_done_callback(self._releasing.discard)

    async def _release(self, reader: JsonReader) -> None:
        """Freeing it all at once would be as long a pause as parsing it."""
        pieces = reader.pieces
        reader.forget()
        while pieces:
            pieces.pop()
            await asyncio.sleep(0)
        del self._sizes[reader]
        allow_full_collections(sum(self._sizes.values()) < COLLECTABLE_BYTES)


_large_bodies = LargeBodies()  # One for the process, like its garbage collector.


async def read_json(request: AnyRequest) -> dict[str, Any]:
    announced = int(request.headers.get("content-length", 0))
    if announced > MAX_BYTES:
        raise TooLarge
    try:
        async with asyncio.timeout(LONGEST_UPLOAD_S):
            if 0 < announced <= PIECE_BYTES:
                return read_object(b"".join([chunk async for chunk in _chunks(request)]))
            return await _read_in_pieces(request, announced)
    except TimeoutError:
        raise BadRequest(f"The body did not arrive within {LONGEST_UPLOAD_S} s.") from None


async def _read_in_pieces(request: AnyRequest, announced: int) -> dict[str, Any]:
    reader = JsonReader()
    async for chunk in _chunks(request):
        for start in range(0, len(chunk), PIECE_BYTES):
            reader.feed(chunk[start : start + PIECE_BYTES])
            if reader.size > LARGE_BYTES:
                _large_bodies.hold(reader, max(reader.size, announced))
                await asyncio.sleep(0)
    return reader.finish()


async def _chunks(request: AnyRequest) -> AsyncIterator[bytes]:
    more = True
    while more:
        message = await request.receive()
        if message["type"] != "http.request":
            raise BadRequest("The connection closed before the body ended.")
        more = message.get("more_body", False)
        request.scope["state"][_ALL_READ] = not more
        yield message["body"]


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
    if "transfer-encoding" in request.headers:
        return False
    if int(request.headers.get("content-length", 0)) > LARGE_BYTES:
        return False
    try:
        async with asyncio.timeout(LONGEST_DISCARD_S):
            async for _ in _chunks(request):
                pass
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
