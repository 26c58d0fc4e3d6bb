"""Caps the large bodies in one process, and keeps their millions of objects from pausing it."""

import asyncio

from litestar.exceptions import ServiceUnavailableException

from gateway.environment.gc_tuning import allow_full_collections
from policies.request.json_body import MAX_BYTES, JsonReader
from providers.scheduling.yielding import Yielder

MAX_BYTES_IN_FLIGHT = 3 * MAX_BYTES
TENANT_BYTES_IN_FLIGHT = 2 * MAX_BYTES
# With more than this in flight, a full garbage collection would be a long pause.
COLLECTABLE_BYTES = 8 * 2**20


class LargeBodies:
    def __init__(self) -> None:
        self._held: dict[JsonReader, tuple[str, int]] = {}
        """Each body's tenant and size."""
        self._releasing: set[asyncio.Task[None]] = set()

    def hold(self, reader: JsonReader, tenant: str, size: int) -> None:
        """Count a body until the current task, which is its request, is over."""
        held = self._held | {reader: (tenant, size)}
        own = sum(size for owner, size in held.values() if owner == tenant)
        tenants = len({owner for owner, _ in held.values()})
        # However much others hold, a tenant gets an equal share, up to the largest body's size.
        guaranteed = min(MAX_BYTES_IN_FLIGHT / tenants, MAX_BYTES)
        if own > (guaranteed if _total(held) > MAX_BYTES_IN_FLIGHT else TENANT_BYTES_IN_FLIGHT):
            raise ServiceUnavailableException(
                "Too many large requests are in flight; send this one again in a moment.",
                headers={"Retry-After": "1"},
            )
        if reader not in self._held and (task := asyncio.current_task()):
            task.add_done_callback(lambda _: self._start_releasing(reader))
        self._held = held
        allow_full_collections(_total(held) < COLLECTABLE_BYTES)

    def _start_releasing(self, reader: JsonReader) -> None:
        task = asyncio.create_task(self._release(reader))
        self._releasing.add(task)
        task.add_done_callback(self._releasing.discard)

    async def _release(self, reader: JsonReader) -> None:
        """Freeing it all at once would be as long a pause as parsing it."""
        pieces, yielder = reader.pieces, Yielder()
        reader.forget()
        while pieces:
            pieces.pop()
            await yielder.maybe_yield()
        del self._held[reader]
        allow_full_collections(_total(self._held) < COLLECTABLE_BYTES)


def _total(held: dict[JsonReader, tuple[str, int]]) -> int:
    return sum(size for _, size in held.values())
