"""Rate limits, shared through Redis where there is one, and otherwise divided between workers."""

import asyncio
import time
from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING

import structlog

from gateway.extras import require
from gateway.storage.errors import StorageMisconfigured

if TYPE_CHECKING:  # `limits` is slow to import, and most configurations set no rate.
    from limits import RateLimitItem
    from limits.aio.storage import Storage

EXACT_UP_TO = 1000
"""An exact window remembers every request, so larger rates are kept by two counters instead."""

REDIS_PATIENCE_MS = 5
REDIS_LONGEST_MS = 50
REDIS_RETRY_S = 1.0

log = structlog.get_logger()


class RateLimits:
    def __init__(self, workers: int = 1, redis_url: str | None = None) -> None:
        self._workers = workers
        self._memory: _Windows | None = None
        self._redis = _Redis(redis_url) if redis_url else None

    async def start(self) -> None:
        """Connect to Redis, if it answers, so that the first request need not."""
        if self._redis:
            await self._redis.connect()

    async def close(self) -> None:
        if self._redis:
            await self._redis.close()

    async def take(self, scope: str, rate: str, *, background: bool = False) -> float:
        shared = await self._redis.take(scope, _share(rate, 1), background) if self._redis else None
        if shared:
            return shared
        if self._memory is None:
            from limits.aio.storage import MemoryStorage

            self._memory = _Windows(MemoryStorage())
        # What Redis admits is counted here too, so that losing Redis grants no fresh allowance.
        own = await self._memory.take(scope, _share(rate, self._workers), background)
        return own if shared is None else shared


@lru_cache(maxsize=4096)
def _share(rate: str, workers: int) -> "RateLimitItem":
    import limits

    whole = limits.parse(rate)
    if whole.amount >= workers:
        return limits.RateLimitItemPerSecond(whole.amount // workers, whole.get_expiry())
    return limits.RateLimitItemPerSecond(1, ceil(whole.get_expiry() * workers / whole.amount))


class _Windows:
    def __init__(self, storage: "Storage") -> None:
        from limits.aio import strategies

        self._exact = strategies.MovingWindowRateLimiter(storage)
        self._counted = strategies.SlidingWindowCounterRateLimiter(storage)

    async def take(self, scope: str, rate: "RateLimitItem", background: bool) -> float:
        window = self._exact if rate.amount <= EXACT_UP_TO else self._counted
        left_to_live = min(ceil(rate.amount / 5), rate.amount - 1)
        has_room = (
            not background or (await window.get_window_stats(rate, scope)).remaining > left_to_live
        )
        if has_room and await window.hit(rate, scope):
            return 0.0
        stats = await window.get_window_stats(rate, scope)
        return max(stats.reset_time - time.time(), 0.001)


class _Redis:
    """Answers None, soon, whenever Redis does not."""

    def __init__(self, url: str) -> None:
        require("redis", extra="fleet", purpose="Redis")
        from limits.aio.storage import RedisStorage
        from redis.asyncio import BlockingConnectionPool

        try:
            self._pool = BlockingConnectionPool.from_url(url.strip(), max_connections=8)
        except ValueError:
            raise StorageMisconfigured(
                "write the Redis URL as redis://:PASSWORD@HOST:PORT/NUMBER, or rediss:// for TLS"
            ) from None
        self._storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix="rerank-gateway:rate",
            connection_pool=self._pool,  # type: ignore[arg-type]
        )
        self._windows = _Windows(self._storage)
        self._calls: set[asyncio.Task[float | None]] = set()
        self._answers = 0
        self._overdue = False
        self._retry_at = 0.0

    async def connect(self) -> None:
        await self._call("start-up", _share("1/second", 1), background=False)

    async def close(self) -> None:
        await asyncio.gather(*self._calls)
        await self._pool.disconnect()

    async def take(self, scope: str, rate: "RateLimitItem", background: bool) -> float | None:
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

    async def _call(self, scope: str, rate: "RateLimitItem", background: bool) -> float | None:
        from redis import RedisError

        try:
            async with asyncio.timeout(REDIS_RETRY_S):
                wait_s = await self._windows.take(scope, rate, background)
        except (RedisError, OSError) as error:
            if not self._retry_at:
                log.warning("rate_limits_in_memory", reason=type(error).__name__)
            self._retry_at = time.monotonic() + REDIS_RETRY_S
            return None
        if self._retry_at:
            log.info("rate_limits_on_redis")
        self._answers += 1
        self._overdue, self._retry_at = False, 0.0
        return wait_s
