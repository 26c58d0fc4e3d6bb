"""Caps the bytes of large bodies in flight, and keeps their objects from blocking the loop.

A 30 MB body can hold millions of objects. Freeing them at once, or walking them in a full garbage
collection, would each pause every other request for about 0.3 s.
"""

import asyncio

from litestar.exceptions import ServiceUnavailableException

from gateway.environment.gc_tuning import allow_full_collections
from policies.request.json_body import MAX_BODY_BYTES, JsonReader
from providers.scheduling.yielding import Yielder

MAX_BYTES_IN_FLIGHT = 3 * MAX_BODY_BYTES
MAX_BYTES_PER_TENANT = 2 * MAX_BODY_BYTES
MAX_BYTES_FOR_FULL_GC = 8 * 2**20


class LargeBodies:
    def __init__(self) -> None:
        self._held: dict[JsonReader, tuple[str, int]] = {}
        """Each body's tenant and size."""
        self._releasing: set[asyncio.Task[None]] = set()

    def hold(self, reader: JsonReader, tenant: str, size: int) -> None:
        """Count a body until its request's task ends, or refuse it with 503."""
        held = self._held | {reader: (tenant, size)}
        own = sum(size for owner, size in held.values() if owner == tenant)
        tenants = len({owner for owner, _ in held.values()})
        # However much others hold, a tenant gets an equal share, up to the largest body's size.
        guaranteed = min(MAX_BYTES_IN_FLIGHT / tenants, MAX_BODY_BYTES)
        if own > (guaranteed if _total(held) > MAX_BYTES_IN_FLIGHT else MAX_BYTES_PER_TENANT):
            raise ServiceUnavailableException(
                "Too many large requests are in flight; send this one again in a moment.",
                headers={"Retry-After": "1"},
            )
        if reader not in self._held and (task := asyncio.current_task()):
            task.add_done_callback(lambda _: self._start_releasing(reader))
        self._held = held
        allow_full_collections(_total(held) < MAX_BYTES_FOR_FULL_GC)

    def _start_releasing(self, reader: JsonReader) -> None:
        task = asyncio.create_task(self._release(reader))
        self._releasing.add(task)
        task.add_done_callback(self._releasing.discard)

    async def _release(self, reader: JsonReader) -> None:
        """Free a body piece by piece, so that other requests run meanwhile."""
        pieces, yielder = reader.pieces, Yielder()
        reader.clear()
        while pieces:
            pieces.pop()
            await yielder.maybe_yield()
        del self._held[reader]
        allow_full_collections(_total(self._held) < MAX_BYTES_FOR_FULL_GC)


def _total(held: dict[JsonReader, tuple[str, int]]) -> int:
    return sum(size for _, size in held.values())
