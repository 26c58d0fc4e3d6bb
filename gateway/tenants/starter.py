"""Starts the providers that edits are waiting for, in the background."""

import asyncio
from collections.abc import Callable, Collection

from gateway.tenants.registry import unready
from providers.resilience.managed import ManagedProvider


class ProviderStarter:
    def __init__(self, on_started: Callable[[], None]) -> None:
        """`on_started` is called when a first try ends, well or not."""
        self._on_started = on_started
        self._first_tries: dict[ManagedProvider, asyncio.Task[None]] = {}
        self.wanted: dict[ManagedProvider, bool] = {}
        """Those asked for since this was cleared, and whether each was ready then."""

    def start(self, providers: Collection[ManagedProvider]) -> list[ManagedProvider]:
        """Returns those that are not ready yet."""
        for provider in providers:
            self.wanted.setdefault(provider, provider.ready)
        starting = unready(providers)
        for provider in starting:
            if provider not in self._first_tries and not provider.start_failure:
                self._first_tries[provider] = asyncio.create_task(self._try(provider))
        return starting

    def has_news(self) -> bool:
        """Whether one has started on a later try."""
        return any(provider.ready != was_ready for provider, was_ready in self.wanted.items())

    def close(self) -> None:
        for task in self._first_tries.values():
            task.cancel()

    async def _try(self, provider: ManagedProvider) -> None:
        await provider.start()
        del self._first_tries[provider]
        self._on_started()
