"""A fallback order of managed providers, called with no policy and no gateway."""

import time

from providers.base import Job
from providers.resilience.calls import CallOptions
from providers.resilience.fallback import FallbackChain
from providers.resilience.store import BoundedMemory, Store


def outcomes(result):
    return [(attempt.provider, attempt.outcome) for attempt in result.attempts]


class Chain:
    def __init__(self, providers, cache_ttl_s):
        self.providers = providers
        self._cache_ttl_s = cache_ttl_s
        self._chain = FallbackChain(Store(BoundedMemory(2**24)))
        for managed in providers.values():
            managed.add_tenant("shop")
            managed.add_tenant("other")

    async def score(self, query, texts, tenant="shop", deadline_ms=30_000, **options):
        """`options` are those of `CallOptions`."""
        queued_s = time.monotonic() - options["arrived"] if "arrived" in options else 0
        options = CallOptions(cache_ttl_s=self._cache_ttl_s, prepared_s=queued_s, **options)
        documents = [(("text", text),) for text in texts]
        job = Job(query, documents, options.arrived + deadline_ms / 1000, tenant)
        order = [(managed, job) for managed in self.providers.values()]
        return await self._chain.score(order, options)
