"""The connections to one upstream. Slow to import, so providers load it when they start."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

import aiohttp
import httpx
from aiohttp.connector import Connection
from aiohttp.http_exceptions import HttpProcessingError
from httpx_aiohttp import AiohttpTransport

from providers.errors import InvalidProviderResponse, ProviderUnavailable
from providers.http.credentials import Credentials
from providers.http.errors import ErrorRule, error_for, status_in

T = TypeVar("T")

KEEP_ALIVE_S = 30.0
STALE_WITHIN_S = 0.3
REPLY_ALLOWANCE_BYTES = 1 << 20

_BROKEN = (httpx.TransportError, aiohttp.ClientError, HttpProcessingError, OSError)
_ssl_context = cache(httpx.create_ssl_context)


class Reply(NamedTuple):
    body: bytes
    headers: httpx.Headers


class _ConnectionInfo(NamedTuple):
    socket: asyncio.Transport | None
    reused: bool


_connection: ContextVar[_ConnectionInfo | None] = ContextVar("connection")
"""The connection that this task's call went out on, which httpx does not reveal."""


class _Pool(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        # No limit, so that no call queues in the pool. Callers cap their own concurrency.
        super().__init__(limit=0, **options)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        _connection.set(_ConnectionInfo(connection.transport, connection.protocol in self._used))
        self._used.add(connection.protocol)
        return connection


def open_transport(url: httpx.URL, **pool_options: Any) -> httpx.AsyncBaseTransport:
    """Open an aiohttp pool. httpx's own is slower, and can leak connections on cancellation."""
    tls = _ssl_context()
    proxy = None if proxy_bypass(url.netloc.decode()) else getproxies().get(url.scheme)
    return AiohttpTransport(
        verify=tls,
        proxy=httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
        client=lambda: aiohttp.ClientSession(
            connector=_Pool(ssl=tls, **pool_options), cookie_jar=aiohttp.DummyCookieJar()
        ),
    )


class UpstreamTransport(httpx.AsyncBaseTransport):
    """Posts JSON, and returns a successful reply of bounded size or raises `ProviderError`."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        error_rules: Sequence[ErrorRule],
        credentials: Credentials | None = None,
    ) -> None:
        self.set_url(url)
        self._credentials = credentials
        self._error_rules = error_rules
        self._headers = httpx.Headers(
            {
                "Content-Type": "application/json",
                "Accept": "application/json",
                "Accept-Encoding": "identity",
                "User-Agent": "rerank-gateway",
            }
        )
        self._headers.update(headers)
        self._plain_headers = dict(self._headers)
        self._pooled = open_transport(self._url, keepalive_timeout=KEEP_ALIVE_S)
        self._fresh = open_transport(self._url, force_close=True)

    def set_url(self, url: str) -> None:
        """Only its path may change once the transport is open."""
        self._url = httpx.URL(url)

    async def post(self, body: bytes) -> Reply:
        headers = self._headers  # Shared, since httpx would copy and inspect them again.
        if self._credentials:
            headers = httpx.Headers({**self._plain_headers, **self._credentials.headers(body)})
        request = httpx.Request("POST", self._url, stream=httpx.ByteStream(body))
        request.headers = headers
        request.read()
        _connection.set(None)
        started = time.monotonic()
        try:
            try:
                response = await self._pooled.handle_async_request(request)
            except httpx.NetworkError:
                if not _was_stale(started):
                    raise
                _connection.set(None)
                response = await self._fresh.handle_async_request(request)
            # Some servers echo the documents, with their non-ASCII characters escaped.
            content = await _read(response, REPLY_ALLOWANCE_BYTES + 4 * len(body))
        except _BROKEN:
            if _connection.get() is None:
                raise ProviderUnavailable("could not connect; check base_url") from None
            raise ProviderUnavailable("the connection broke", billed=True) from None
        finally:
            # Abort a closing socket, or it stays open until the peer reads its unsent bytes.
            if (used := _connection.get()) and used.socket and used.socket.is_closing():
                used.socket.abort()
        if status := status_in(content or b"") if response.is_success else response.status_code:
            if self._credentials and status in (401, 403):
                self._credentials.refused()
            raise error_for(status, content or b"", response.headers, body, self._error_rules)
        if content is None:
            raise InvalidProviderResponse("the reply is far too long", billed=True)
        return Reply(content, response.headers)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Send an SDK's body with our address and headers, as SDKs read the environment."""
        return _sdk_response(await self.post(request.content))

    def sdk_client(
        self, create: Callable[[Any], T], call: Callable[[T], Coroutine[Any, Any, Any]]
    ) -> T:
        """Create an SDK's client on this transport. `create` takes an `httpx.AsyncClient`.

        `call` is first made against a mock, so that the SDK's lazy imports delay no request.
        """
        mock = httpx.MockTransport(lambda _: _sdk_response(Reply(b"", httpx.Headers())))
        asyncio.run(call(create(httpx.AsyncClient(transport=mock))))
        return create(httpx.AsyncClient(transport=self))

    async def aclose(self) -> None:
        await self._pooled.aclose()
        await self._fresh.aclose()


def _was_stale(started: float) -> bool:
    """Whether a call broke at once on a reused connection, which the server had already closed.

    A later failure may follow billed work, so it is left to the retry policy.
    """
    used = _connection.get()
    return used is not None and used.reused and time.monotonic() - started < STALE_WITHIN_S


def _sdk_response(reply: Reply) -> httpx.Response:
    """Give the SDK an empty body, and carry the real reply in `extensions["reply"]`.

    We parse it ourselves: an SDK validates nothing, and blocks the event loop for longer.
    """
    return httpx.Response(200, content=b"{}", extensions={"reply": reply})


async def _read(response: httpx.Response, max_bytes: int) -> bytes | None:
    """The body, or None if it is too long."""
    stream = cast(httpx.AsyncByteStream, response.stream)
    chunks = []
    try:
        async for chunk in stream:
            chunks.append(chunk)
            if (max_bytes := max_bytes - len(chunk)) < 0:
                return None
    finally:
        await stream.aclose()
    return b"".join(chunks)
