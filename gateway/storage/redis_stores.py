"""Stores that replicas share through Redis. Each worker's memory holds a copy of its own part."""

import asyncio
from collections import Counter
from functools import partial

from aiocache.backends.redis import RedisCache
from aiocache.serializers import NullSerializer

from gateway.storage.redis_link import NAMESPACE, RedisLink
from providers.resilience.store import BoundedMemory, Store

MAX_VALUE_BYTES = 2**20
MAX_UNSENT_BYTES = 16 * 2**20
COPY_TTL_S = 60.0
RETRY_PAUSES_S = (0.002, 0.005, 0.015)


class SharedStore(Store):
    """Reads memory first, then Redis. It suits values that never go stale, such as scores."""

    def __init__(self, memory: BoundedMemory, link: RedisLink) -> None:
        super().__init__(memory)
        self._link = link
        self._redis = RedisCache(
            serializer=NullSerializer(encoding=None),
            namespace=NAMESPACE,
            timeout=None,
            connection_pool_class=lambda **_: link.pool,
        )
        self._unsent: Counter[str] = Counter()
        self._unsent_bytes = 0

    async def get(self, key: str) -> bytes | None:
        value = await super().get(key)
        if value is None and (value := await self._fetch(key)):
            await super().put(key, value, COPY_TTL_S)
        return value

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        """Write to memory, and to Redis in the background."""
        await super().put(key, value, ttl_s)
        if len(value) > min(MAX_VALUE_BYTES, MAX_UNSENT_BYTES - self._unsent_bytes):
            return
        if sending := self._link.call_nowait(
            partial(self._redis.set, key, value, float(max(ttl_s, 1)))
        ):
            self._count_unsent(key, 1, len(value))
            sending.add_done_callback(lambda _: self._count_unsent(key, -1, -len(value)))

    async def _fetch(self, key: str) -> bytes | None:
        return await self._link.call(partial(self._redis.get, key))

    def _count_unsent(self, key: str, writes: int, size: int) -> None:
        self._unsent_bytes += size
        self._unsent[key] += writes
        if not self._unsent[key]:
            del self._unsent[key]


class LatestStore(SharedStore):
    """Reads Redis first, and retries a miss. It suits values that any replica may change."""

    async def get(self, key: str) -> bytes | None:
        shared = None if key in self._unsent else await self._fetch(key)
        value = shared or await Store.get(self, key)
        # The replica that wrote it answered without waiting, so it may still be on its way.
        for pause_s in RETRY_PAUSES_S:
            if value is None and self._link.available:
                await asyncio.sleep(pause_s)
                value = await self._fetch(key)
        return value
