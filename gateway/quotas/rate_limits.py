"""Rate limits, shared through Redis where there is one, and otherwise divided between workers."""

from functools import cached_property
from typing import TYPE_CHECKING

from gateway.storage.redis_link import RedisLink

if TYPE_CHECKING:  # `limits` is slow to import, and most configurations set no rate.
    from gateway.quotas.rate_windows import MemoryWindows, RedisWindows


class RateLimits:
    def __init__(self, workers: int = 1, redis: RedisLink | None = None) -> None:
        self._workers = workers
        self._redis: RedisWindows | None = None
        if redis:
            from gateway.quotas import rate_windows

            self._redis = rate_windows.RedisWindows(redis)

    async def take(
        self, scope: str, rate: str, *, background: bool = False, tenant: str | None = None
    ) -> float:
        shared = await self._redis.take(scope, rate, background, tenant) if self._redis else None
        if shared:
            return shared
        # What Redis admits is counted here too, so that losing Redis grants no fresh allowance.
        own = await self._memory.take(scope, rate, background, tenant)
        return own if shared is None else shared

    @cached_property
    def _memory(self) -> "MemoryWindows":
        from gateway.quotas import rate_windows

        return rate_windows.MemoryWindows(self._workers)
