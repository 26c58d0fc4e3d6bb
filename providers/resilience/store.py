"""Bytes kept for a while, on aiocache. Whatever goes wrong in it is a miss."""

import sys
import time
from collections import OrderedDict

import structlog

# aiocache would import redis wherever it is installed: 0.15 s and 9 MB, even if none is configured.
sys.modules.setdefault("redis", None)  # type: ignore[arg-type]
try:
    from aiocache.base import BaseCache
    from aiocache.serializers import NullSerializer
finally:
    if sys.modules["redis"] is None:
        del sys.modules["redis"]

log = structlog.get_logger()

ENTRY_OVERHEAD_BYTES = 300


class BoundedMemory(BaseCache):  # type: ignore[misc]
    """Drops the least recently used entries past a size.

    aiocache's own memory backend has no bound, and keeps a timer for every key.
    """

    NAME = "bounded-memory"

    def __init__(self, max_bytes: int) -> None:
        super().__init__(serializer=NullSerializer(), timeout=None)
        self._entries: OrderedDict[str, tuple[bytes, float]] = OrderedDict()
        self._max_bytes = max_bytes
        self.size_bytes = 0

    async def _get(self, key: str, **_: object) -> bytes | None:
        value, expires = self._entries.get(key, (None, 0.0))
        if expires <= time.monotonic():
            self._drop(key)
            return None
        self._entries.move_to_end(key)
        return value

    async def _set(self, key: str, value: bytes, ttl: float, **_: object) -> bool:
        self._drop(key)
        # A copy, since what msgspec encodes keeps its spare room, up to half as much again.
        self._entries[key] = (bytes(memoryview(value)), time.monotonic() + ttl)
        self.size_bytes += len(value) + ENTRY_OVERHEAD_BYTES
        while self.size_bytes > self._max_bytes:
            self._drop(next(iter(self._entries)))
        return True

    def _drop(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self.size_bytes -= len(entry[0]) + ENTRY_OVERHEAD_BYTES


class Store:
    def __init__(self, backend: BaseCache) -> None:
        self._backend = backend

    async def get(self, key: str) -> bytes | None:
        try:
            value: bytes | None = await self._backend.get(key)
        except Exception as error:
            log.warning("cache read failed", reason=type(error).__name__)
            return None
        return value

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        try:
            await self._backend.set(key, value, ttl=ttl_s)
        except Exception as error:
            log.warning("cache write failed", reason=type(error).__name__)
