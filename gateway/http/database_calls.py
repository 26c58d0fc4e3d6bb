"""Limits on a tenant's erasures and reports, which share a few database threads with others'."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from litestar.exceptions import TooManyRequestsException

from gateway.http.auth import AnyRequest, count_against_rate_limit, is_admin, tenant_of

MAX_CALLS = 64
"""Of one kind for one tenant, running or waiting."""


@dataclass
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0


_queues: dict[tuple[str, str], _Queue] = {}


@asynccontextmanager
async def one_at_a_time(
    request: AnyRequest, kind: Literal["erasures", "reports"]
) -> AsyncIterator[None]:
    """Apply the caller's rate limit, then wait for its earlier calls of this kind to end."""
    name = ""
    if not is_admin(request):
        tenant = tenant_of(request)
        await count_against_rate_limit(request, tenant, kind)
        name = tenant.name
    queue = _queues.setdefault((name, kind), _Queue())
    if queue.calls >= MAX_CALLS:
        raise TooManyRequestsException(
            f"{MAX_CALLS} of this caller's {kind} are under way; send fewer at once.",
            headers={"Retry-After": "1"},
        )
    queue.calls += 1
    try:
        async with queue.lock:
            yield
    finally:
        queue.calls -= 1
        if not queue.calls:
            del _queues[name, kind]
