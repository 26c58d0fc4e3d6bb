"""The loop behind every background writer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from gateway.storage.errors import StorageUnavailable

log = structlog.get_logger()


class PeriodicTask:
    """Runs a step at intervals, or sooner when woken, never twice at once, whatever it raises."""

    def __init__(self, step: Callable[[], Awaitable[object]], interval_s: float) -> None:
        self._step = step
        self._interval_s = interval_s
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.closing = False

    def start(self) -> None:
        self._task = asyncio.create_task(self._repeat())

    def wake(self) -> None:
        self._woken.set()

    async def close(self) -> None:
        """Let the current step finish, and run a last one."""
        self.closing = True
        self.wake()
        await (self._task or self._repeat())

    async def _repeat(self) -> None:
        last = False
        while not last:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval_s):
                    await self._woken.wait()
            self._woken.clear()
            last = self.closing
            try:
                await self._step()
            except StorageUnavailable:
                pass  # The database logs each outage once.
            except Exception:
                log.exception("background_step_failed", step=self._step.__qualname__)
