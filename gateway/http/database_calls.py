"""Limits on a tenant's erasures and reports, since all tenants share a few database threads."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from litestar.exceptions import TooManyRequestsException

from gateway.http.auth import check_rate_limit
from gateway.quotas.rate_limits import RateLimits
from policies.ranker import Tenant

MAX_CALLS = 64
"""Of one kind for one tenant, running or waiting."""


class DatabaseCalls:
    def __init__(self, kind: str, rate_limits: RateLimits | None) -> None:
        self._kind = kind
        self._rate_limits = rate_limits
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._calls: Counter[str] = Counter()

    @asynccontextmanager
    async def one_at_a_time(self, tenant: Tenant | None) -> AsyncIterator[None]:
        """Apply the tenant's rate limit, then wait for its earlier calls. None is the admin."""
        if tenant and self._rate_limits:
            await check_rate_limit(self._rate_limits, tenant, self._kind)
        name = tenant.name if tenant else ""
        if self._calls[name] >= MAX_CALLS:
            raise TooManyRequestsException(
                f"{MAX_CALLS} of this caller's {self._kind} are under way; send fewer at once.",
                headers={"Retry-After": "1"},
            )
        self._calls[name] += 1
        try:
            async with self._locks[name]:
                yield
        finally:
            self._calls[name] -= 1
