"""A remote provider's connections and rate, shared fairly between tenants."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Collection

from providers.base import Job
from providers.billing.limits import Rate, RateLimiter, provider_scope, within_fair_share
from providers.errors import CallWithheld, OverRateLimit

MAX_PAUSE_S = 5.0
"""The longest that a Retry-After holds, so that one absurd value cannot shut a provider off."""

Holder = str | None
"""A tenant, or None for the background work of all tenants."""


def _holder(job: Job) -> Holder:
    return None if job.background else job.tenant


class FairSemaphore:
    """A semaphore that serves waiting tenants in turn, and keeps some slots for quiet ones."""

    def __init__(self, size: int, tenants: Collection[str]) -> None:
        self.size = self.free = size
        self._tenants = tenants
        self._held: Counter[Holder] = Counter()
        self._waiting: OrderedDict[Holder, OrderedDict[asyncio.Future[None], None]] = OrderedDict()

    async def acquire(self, holder: Holder) -> bool:
        """Take a slot. True if it had to wait for one."""
        if holder not in self._waiting and self._may_take(holder):
            self._take(holder)
            return False
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, OrderedDict())[granted] = None
        try:
            await granted
        except asyncio.CancelledError:
            if granted.cancelled():
                self._dequeue(holder, granted)
            else:
                self.release(holder)
            raise
        return True

    def release(self, holder: Holder) -> None:
        self.free += 1
        self._held[holder] -= 1
        if not self._held[holder]:
            del self._held[holder]
        while self._waiting and self._grant_one():
            pass

    def _grant_one(self) -> bool:
        # Only holders of several slots are passed over, so the search is short.
        for holder in self._waiting if self.free else ():
            if self._may_take(holder):
                self._waiting.move_to_end(holder)
                granted = next(iter(self._waiting[holder]))
                self._dequeue(holder, granted)
                if not granted.cancelled():
                    self._take(holder)
                    granted.set_result(None)
                return True
        return False

    def _may_take(self, holder: Holder) -> bool:
        if len(self._tenants) > 1:
            return within_fair_share(self._held[holder], self.free)
        return self.free > 0

    def _take(self, holder: Holder) -> None:
        self.free -= 1
        self._held[holder] += 1

    def _dequeue(self, holder: Holder, granted: asyncio.Future[None]) -> None:
        queue = self._waiting.get(holder, OrderedDict())
        queue.pop(granted, None)
        if not queue:
            self._waiting.pop(holder, None)


class CallLimiter:
    """Decides whether a call may leave. Each refusal is a `CallWithheld`."""

    def __init__(
        self,
        name: str,
        size: int,
        rate: Rate | None,
        limiter: RateLimiter,
        tenants: Collection[str],
    ) -> None:
        """`size` is the number of connections. `tenants`, which may grow, use the provider."""
        self.scope = provider_scope(name)
        self._slots = FairSemaphore(size, tenants)
        self._rate = rate
        self._limiter = limiter
        self._tenants = tenants
        self._paused_until: dict[Holder, float] = {}

    async def acquire_connection(self, job: Job) -> bool:
        """Take a connection. True if it had to wait for one."""
        if job.background and 2 * self._slots.free <= self._slots.size:
            raise CallWithheld("its connections are needed for live traffic", limit_of=self.scope)
        return await self._slots.acquire(_holder(job))

    def release_connection(self, job: Job) -> None:
        self._slots.release(_holder(job))

    def pause(self, job: Job, seconds: float) -> None:
        """Honour a Retry-After, for background work and for the tenant that received it.

        Other tenants go on: the flood that caused it was probably not theirs.
        """
        for holder in (None, _holder(job)):
            self._paused_until[holder] = time.monotonic() + min(seconds, MAX_PAUSE_S)

    async def take_rate(self, job: Job) -> None:
        """Count a call that is about to be made."""
        if (wait_s := self._paused_until.get(_holder(job), 0) - time.monotonic()) > 0:
            raise OverRateLimit("not called, as it asked for a pause", retry_after_s=wait_s)
        if self._rate is None:
            return
        tenant = job.tenant if len(self._tenants) > 1 else None
        if wait_s := await self._limiter.take(
            self.scope, self._rate, background=job.background, tenant=tenant
        ):
            shared = ", shared between tenants" if tenant else ""
            message = f"its rate_limit is {self._rate}{shared}"
            raise OverRateLimit(message, retry_after_s=wait_s, limit_of=self.scope)
