"""The windows in which requests are counted, in memory or on Redis."""

import asyncio
import time
from functools import lru_cache
from math import ceil

import structlog
from limits import RateLimitItem, RateLimitItemPerSecond, parse
from limits.aio.storage import MemoryStorage, RedisStorage, Storage
from limits.aio.strategies import MovingWindowRateLimiter, SlidingWindowCounterRateLimiter

from gateway.extras import require
from gateway.storage.errors import StorageMisconfigured

EXACT_UP_TO = 1000
"""An exact window remembers every request, so larger rates are kept by two counters instead."""

SWEEP_INTERVAL_S = 1.0
REDIS_PATIENCE_MS = 5
REDIS_LONGEST_MS = 50
REDIS_RETRY_S = 1.0

log = structlog.get_logger()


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
    """Answers None, soon, whenever Redis does not."""

    def __init__(self, url: str) -> None:
        require("redis", extra="fleet", purpose="Redis")
        from redis import RedisError
        from redis.asyncio import BlockingConnectionPool

        try:
            self._pool = BlockingConnectionPool.from_url(url.strip(), max_connections=8)
        except ValueError:
            raise StorageMisconfigured(
                "write the Redis URL as redis://:PASSWORD@HOST:PORT/NUMBER, or rediss:// for TLS"
            ) from None
        storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix="rerank-gateway:rate",
            connection_pool=self._pool,  # type: ignore[arg-type]
        )
        self._windows = _Windows(storage, workers=1)
        self._failures = (RedisError, OSError)
        self._calls: set[asyncio.Task[float | None]] = set()
        self._answers = 0
        self._overdue = False
        self._retry_at = 0.0

    async def connect(self) -> None:
        await self._call("start-up", "1/second", background=False)

    async def close(self) -> None:
        await asyncio.gather(*self._calls)
        await self._pool.disconnect()

    async def take(self, scope: str, rate: str, background: bool) -> float | None:
        if (self._overdue and self._calls) or time.monotonic() < self._retry_at:
            return None
        call = asyncio.create_task(self._call(scope, rate, background))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        # Patience is counted in short waits during which Redis answered nobody, not by the
        # clock, so that a burst of requests or a busy event loop is not blamed on Redis.
        silent = 0
        for _ in range(REDIS_LONGEST_MS):
            answers = self._answers
            await asyncio.wait([call], timeout=0.001)
            if call.done():
                return call.result()
            silent = silent + 1 if answers == self._answers else 0
            if silent == REDIS_PATIENCE_MS:
                break
        self._overdue = True
        return None

    async def _call(self, scope: str, rate: str, background: bool) -> float | None:
        try:
            async with asyncio.timeout(REDIS_RETRY_S):
                wait_s = await self._windows.take(scope, rate, background)
        except self._failures as error:
            if not self._retry_at:
                log.warning("rate_limits_in_memory", reason=type(error).__name__)
            self._retry_at = time.monotonic() + REDIS_RETRY_S
            return None
        if self._retry_at:
            log.info("rate_limits_on_redis")
        self._answers += 1
        self._overdue, self._retry_at = False, 0.0
        return wait_s
