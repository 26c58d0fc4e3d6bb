"""A cloud's short-lived credentials, renewed in a thread before they expire."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import structlog

from providers.errors import ProviderAuthError

log = structlog.get_logger()

MAX_WAIT_S = 5.0
"""Nobody waits for a renewal that has taken this long."""
RETRY_AFTER_S = 5.0
"""The pause after a failed renewal, and the shortest between two that refusals cause."""
MIN_RENEWAL_GAP_S = 0.5


class Lease(NamedTuple):
    headers: Callable[[bytes], Mapping[str, str]]
    """The headers that authorise a request with this body. It runs on the event loop."""
    valid_s: float


Source = Callable[[], Lease]
"""Gets a lease. It may block on the network."""


class Credentials:
    """One renewal runs at a time, when half of a lease is left, so calls seldom wait for one."""

    def __init__(self, find: Callable[[], Source], advice: str) -> None:
        self._find = find
        self._advice = advice
        self._source: Source | None = None
        self._lease: Lease | None = None
        self._expires = 0.0  # On the wall clock, which goes on while the machine is suspended.
        self._failure: str | None = None
        self._began = 0.0
        self._closed = False
        self._renewal: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def wait(self, seconds: float = MAX_WAIT_S) -> None:
        """If the lease has expired, wait for the next, unless the last renewal failed."""
        if time.time() >= self._expires and not self._failure:
            renewal = self._renew()
            patience = self._began + MAX_WAIT_S - time.monotonic()
            await asyncio.wait([renewal], timeout=min(seconds, patience))

    def headers(self, body: bytes) -> Mapping[str, str]:
        if self._lease is None or time.time() >= self._expires:
            raise ProviderAuthError(self._failure or "its credentials have not arrived yet")
        return self._lease.headers(body)

    def refused(self) -> None:
        """Look for credentials afresh, since they may have been revoked or replaced."""
        if time.monotonic() - self._began >= RETRY_AFTER_S:
            self._source = None
            self._renew()

    def close(self) -> None:
        self._closed = True
        for pending in (self._renewal, self._timer):
            if pending:
                pending.cancel()

    def _renew(self) -> asyncio.Task[None]:
        if self._renewal is None or self._renewal.done():
            if self._timer:
                self._timer.cancel()
            self._began = time.monotonic()
            self._renewal = asyncio.create_task(self._take_lease())
        return self._renewal

    async def _take_lease(self) -> None:
        try:
            source = self._source = self._source or await asyncio.to_thread(self._find)
            lease = await asyncio.to_thread(source)
        except Exception as error:
            # A library's own message may quote a secret, or a token server's reply.
            known = isinstance(error, ProviderAuthError)
            failure = str(error) if known else f"no credentials ({type(error).__name__})"
            failure = f"{failure}; {self._advice}"
            if failure != self._failure:
                log.error("credentials could not be renewed", reason=failure)
            self._source, self._failure, pause_s = None, failure, RETRY_AFTER_S
        else:
            self._lease, self._expires, self._failure = lease, time.time() + lease.valid_s, None
            pause_s = max(lease.valid_s / 2, MIN_RENEWAL_GAP_S)
        if not self._closed:  # A call in flight may outlive its provider.
            self._timer = asyncio.get_running_loop().call_later(pause_s, self._renew)
