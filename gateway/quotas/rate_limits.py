"""Rate limits, shared through Redis where there is one, and otherwise divided between workers.

The `limits` library counts the requests.
"""

import time
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from inspect import isawaitable
from math import ceil
from typing import TypeVar

from limits import RateLimitItem, RateLimitItemPerSecond, parse, strategies
from limits.aio import strategies as async_strategies
from limits.aio.storage import RedisStorage
from limits.storage import MemoryStorage

from gateway.storage.redis_link import NAMESPACE, RedisLink
from providers.billing.limits import max_fair_share, within_fair_share

T = TypeVar("T")
Limiter = strategies.RateLimiter | async_strategies.RateLimiter

EXACT_UP_TO = 1000
"""An exact window remembers every request, so larger rates are kept by two counters instead."""

SWEEP_INTERVAL_S = 60.0
CLOCK_TOLERANCE_S = 1.0


@lru_cache(maxsize=4096)
def _per_worker(rate: str, workers: int) -> RateLimitItem:
    whole = parse(rate)
    if whole.amount >= workers:
        return RateLimitItemPerSecond(whole.amount // workers, whole.get_expiry())
    return RateLimitItemPerSecond(1, ceil(whole.get_expiry() * workers / whole.amount))


def _is_exact(limit: RateLimitItem) -> bool:
    return limit.amount <= EXACT_UP_TO


def _lifetime_s(limit: RateLimitItem) -> int:
    """How long a request can affect the count. Two counters cover two windows."""
    return limit.get_expiry() * (1 if _is_exact(limit) else 2)


async def _result(value: T | Awaitable[T]) -> T:
    return await value if isawaitable(value) else value


class _Window:
    """The count of one scope's requests against one limit."""

    def __init__(self, limiter: Limiter, limit: RateLimitItem, scope: str) -> None:
        self._limiter = limiter
        self._key = (limit, scope)

    async def hit(self) -> bool:
        return await _result(self._limiter.hit(*self._key))

    async def stats(self) -> tuple[int, float]:
        """How many more requests fit, and the seconds until the oldest leaves the window."""
        limit, _ = self._key
        stats = await _result(self._limiter.get_window_stats(*self._key))
        wait_s = stats.reset_time - time.time()
        if wait_s > _lifetime_s(limit) + CLOCK_TOLERANCE_S:
            # The clock has stepped back. Requests dated in the future would fill it until then.
            await _result(self._limiter.clear(*self._key))
            return limit.amount, 0.001
        return stats.remaining, max(wait_s, 0.001)

    async def take(self) -> float:
        """Count a request and return 0, or return the seconds until one fits."""
        if await self.hit():
            return 0.0
        remaining, wait_s = await self.stats()
        return 0.0 if remaining > 0 and await self.hit() else wait_s


async def _take(
    window: Callable[[RateLimitItem, str], _Window],
    limit: RateLimitItem,
    scope: str,
    background: bool,
    tenant: str | None,
) -> float:
    """Count a request and return 0, or return the seconds to wait.

    Background work leaves a fifth of the limit to live requests, and a tenant gets a fair share.
    """
    whole = window(limit, scope)
    if not background and tenant is None:
        return await whole.take()
    free, wait_s = await whole.stats()
    reserved_for_live = min(ceil(limit.amount / 5), limit.amount - 1) if background else 0
    if free <= reserved_for_live:
        return wait_s
    if tenant is not None:
        # The tenant's own window has a limit too, which holds in a burst that outruns the stats.
        share = RateLimitItemPerSecond(max_fair_share(limit.amount), limit.get_expiry())
        own = window(share, f"{scope}/{tenant}")
        if not within_fair_share(limit.amount - free, free):
            own_free, _ = await own.stats()
            if not within_fair_share(share.amount - own_free, free):
                return wait_s
        if own_wait_s := await own.take():
            return own_wait_s
    return await whole.take()


class MemoryWindows:
    """Gives each window a storage of its own, since a storage sweeps all its keys after a hit.

    The storage is synchronous. The asynchronous one holds a key's lock while it waits for a
    thread, and requests queue behind it.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self.windows: dict[tuple[RateLimitItem, str], tuple[_Window, float]] = {}
        """Each with the time after which it is empty, on `time.monotonic`."""
        self._sweep_at = 0.0

    async def take(
        self, scope: str, rate: str, background: bool, tenant: str | None = None
    ) -> float:
        if (now := time.monotonic()) >= self._sweep_at:
            self._sweep_at = now + SWEEP_INTERVAL_S
            self.windows = {key: kept for key, kept in self.windows.items() if kept[1] > now}
        limit = _per_worker(rate, self._workers)
        return await _take(self._window, limit, scope, background, tenant)

    def _window(self, limit: RateLimitItem, scope: str) -> _Window:
        if kept := self.windows.get((limit, scope)):
            window = kept[0]
        elif _is_exact(limit):
            window = _Window(strategies.MovingWindowRateLimiter(MemoryStorage()), limit, scope)
        else:
            counters = strategies.SlidingWindowCounterRateLimiter(MemoryStorage())
            window = _Window(counters, limit, scope)
        self.windows[limit, scope] = window, time.monotonic() + _lifetime_s(limit)
        return window


class RedisWindows:
    def __init__(self, link: RedisLink) -> None:
        storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix=f"{NAMESPACE}:rate",
            connection_pool=link.pool,  # type: ignore[arg-type]
        )
        self._link = link
        self._exact = async_strategies.MovingWindowRateLimiter(storage)
        self._counters = async_strategies.SlidingWindowCounterRateLimiter(storage)

    async def take(
        self, scope: str, rate: str, background: bool, tenant: str | None = None
    ) -> float | None:
        """Count a request in Redis, and return the seconds to wait, or None if Redis is silent."""
        limit = _per_worker(rate, workers=1)
        return await self._link.call(partial(_take, self._window, limit, scope, background, tenant))

    def _window(self, limit: RateLimitItem, scope: str) -> _Window:
        return _Window(self._exact if _is_exact(limit) else self._counters, limit, scope)


class RateLimits:
    def __init__(self, workers: int = 1, redis: RedisLink | None = None) -> None:
        self._memory = MemoryWindows(workers)
        self._redis = RedisWindows(redis) if redis else None

    async def take(
        self, scope: str, rate: str, *, background: bool = False, tenant: str | None = None
    ) -> float:
        """Count a request and return 0, or return the seconds until one fits."""
        shared = await self._redis.take(scope, rate, background, tenant) if self._redis else None
        if shared:
            return shared
        # What Redis admits is counted here too, so that losing Redis grants no fresh allowance.
        own = await self._memory.take(scope, rate, background, tenant)
        return own if shared is None else shared
