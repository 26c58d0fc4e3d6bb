"""A cache of bytes with a TTL, on aiocache. Any failure counts as a miss.

Write keys as `KIND:TENANT/REST`. The part before the first slash names the entry's owner, and
memory is shared fairly between owners.
"""

import math
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import structlog

from providers.resilience.aiocache_parts import BaseCache, NullSerializer

log = structlog.get_logger()

ENTRY_OVERHEAD_BYTES = 300
SIZE_CLASSES_PER_DOUBLING = 4
MAX_EXPIRED_PER_WRITE = 8


@dataclass(eq=False, slots=True)
class _Owner:
    name: str
    entries: OrderedDict[str, tuple[bytes, float]] = field(default_factory=OrderedDict)
    """Each value with its expiry, least recently used first."""
    size_bytes: int = 0
    size_class: int = 0


def _owner_name(key: str) -> str:
    return key[: key.find("/") + 1]


class BoundedMemory(BaseCache):  # type: ignore[misc]
    """An aiocache backend that, when full, evicts from the owner that holds the most.

    One owner can fill it while the others need nothing. aiocache's own memory backend has no
    bound, and keeps a timer for every key.
    """

    NAME = "bounded-memory"

    def __init__(self, max_bytes: int) -> None:
        super().__init__(serializer=NullSerializer(), timeout=None)
        self._max_bytes = max_bytes
        self.size_bytes = 0
        self._owners: OrderedDict[str, _Owner] = OrderedDict()
        self._by_size_class: dict[int, OrderedDict[_Owner, None]] = {}
        """Owners of about the same size, so that finding the largest takes no search."""

    def __contains__(self, key: str) -> bool:
        """It does not count as a use."""
        return key in owner.entries if (owner := self._owners.get(_owner_name(key))) else False

    async def _get(self, key: str, **_: object) -> bytes | None:
        return self.load(key)

    async def _set(self, key: str, value: bytes, ttl: float, **_: object) -> bool:
        self.store(key, value, ttl)
        return True

    def load(self, key: str) -> bytes | None:
        owner = self._owners.get(_owner_name(key))
        if owner is None or (entry := owner.entries.get(key)) is None:
            return None
        value, expires = entry
        if expires <= time.monotonic():
            self._drop(owner, key)
            return None
        owner.entries.move_to_end(key)
        return value

    def store(self, key: str, value: bytes, ttl: float) -> None:
        name = _owner_name(key)
        if (owner := self._owners.get(name)) and key in owner.entries:
            self._drop(owner, key)
        if (owner := self._owners.get(name)) is None:
            owner = self._owners[name] = _Owner(name)
        # A copy, since msgspec's buffers keep up to 50% spare capacity.
        owner.entries[key] = (bytes(memoryview(value)), time.monotonic() + ttl)
        self._resize(owner, len(value) + ENTRY_OVERHEAD_BYTES)
        if self.size_bytes > self._max_bytes:
            self._drop_some_expired()
        while self.size_bytes > self._max_bytes:
            largest = self._by_size_class[max(self._by_size_class)]
            victim = owner if owner in largest else next(iter(largest))
            self._drop(victim, next(iter(victim.entries)))

    def _drop_some_expired(self) -> None:
        """Look at the next owner in turn, so that an idle one does not keep its share forever."""
        owner, now = next(iter(self._owners.values())), time.monotonic()
        self._owners.move_to_end(owner.name)
        for _ in range(min(MAX_EXPIRED_PER_WRITE, len(owner.entries))):
            key = next(iter(owner.entries))
            if owner.entries[key][1] > now:
                return
            self._drop(owner, key)

    def _drop(self, owner: _Owner, key: str) -> None:
        value, _ = owner.entries.pop(key)
        self._resize(owner, -len(value) - ENTRY_OVERHEAD_BYTES)

    def _resize(self, owner: _Owner, change: int) -> None:
        self.size_bytes += change
        owner.size_bytes += change
        size_class = int(SIZE_CLASSES_PER_DOUBLING * math.log2(owner.size_bytes or 1))
        if size_class == owner.size_class:
            return
        if peers := self._by_size_class.get(owner.size_class):
            del peers[owner]
            if not peers:
                del self._by_size_class[owner.size_class]
        owner.size_class = size_class
        if owner.entries:
            self._by_size_class.setdefault(size_class, OrderedDict())[owner] = None
        else:
            del self._owners[owner.name]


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
