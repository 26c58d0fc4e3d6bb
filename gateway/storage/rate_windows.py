"""The windows in which requests are counted, in memory or on Redis."""

import asyncio
import time
from functools import lru_cache, partial
from math import ceil

from limits import RateLimitItem, RateLimitItemPerSecond, parse
from limits.aio.storage import MemoryStorage, RedisStorage, Storage
from limits.aio.strategies import MovingWindowRateLimiter, SlidingWindowCounterRateLimiter

from gateway.storage.redis_link import NAMESPACE, RedisLink

EXACT_UP_TO = 1000
"""An exact window remembers every request, so larger rates are kept by two counters instead."""

SWEEP_INTERVAL_S = 1.0


@lru_cache(maxsize=4096)
def _share(rate: str, workers: int) -> RateLimitItem:
    whole = parse(rate)
    if whole.amount >= workers:
        return RateLimitItemPerSecond(whole.amount // workers, whole.get_expiry())
    return RateLimitItemPerSecond(1, ceil(whole.get_expiry() * workers / whole.amount))


class _Windows:
    def __init__(self, storage: Storage, workers: int) -> None:
        self._exact = MovingWindowRateLimiter(storage)
        self._counted = SlidingWindowCounterRateLimiter(storage)
        self._workers = workers

    async def take(self, scope: str, rate: str, background: bool) -> float:
        share = _share(rate, self._workers)
        window = self._exact if share.amount <= EXACT_UP_TO else self._counted
        left_to_live = min(ceil(share.amount / 5), share.amount - 1)
        has_room = (
            not background or (await window.get_window_stats(share, scope)).remaining > left_to_live
        )
        if has_room and await window.hit(share, scope):
            return 0.0
        stats = await window.get_window_stats(share, scope)
        return max(stats.reset_time - time.time(), 0.001)


class MemoryWindows:
    def __init__(self, workers: int) -> None:
        self.storage = MemoryStorage()
        # After every hit, the library would sweep in a thread while holding each key's lock.
        # A sweep that seems never to end keeps it from starting one.
        self.storage.timer = asyncio.Future()  # type: ignore[assignment]
        self._windows = _Windows(self.storage, workers)
        self._sweep_at = 0.0

    async def take(self, scope: str, rate: str, background: bool) -> float:
        if time.monotonic() >= self._sweep_at:
            await self._sweep()
        return await self._windows.take(scope, rate, background)

    async def _sweep(self) -> None:
        self._sweep_at = time.monotonic() + SWEEP_INTERVAL_S
        now = time.time()
        for events in self.storage.events.values():
            while events and events[-1].expiry <= now:
                events.pop()
        empty = [key for key, events in self.storage.events.items() if not events]
        for key in empty + [key for key, end in self.storage.expirations.items() if end <= now]:
            await self.storage.clear(key)


class RedisWindows:
    def __init__(self, link: RedisLink) -> None:
        storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix=f"{NAMESPACE}:rate",
            connection_pool=link.pool,  # type: ignore[arg-type]
        )
        self._link = link
        self._windows = _Windows(storage, workers=1)

    async def take(self, scope: str, rate: str, background: bool) -> float | None:
        """None if Redis does not answer."""
        return await self._link.ask(partial(self._windows.take, scope, rate, background))
