"""Times every step of every task, and charges it to the tenant that the task works for."""

import asyncio
import time
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from gateway.admission.scheduler import Scheduler, Share
from providers.scheduling.yielding import current_share

AnyCoroutine = Coroutine[Any, Any, Any]


@contextmanager
def timing_tasks(scheduler: Scheduler) -> Iterator[None]:
    """Through a task factory, since much of a request's work is done in tasks that it starts."""

    def create_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        return asyncio.Task(_Timed(work, scheduler), loop=loop, **options)

    loop = asyncio.get_running_loop()
    previous = loop.get_task_factory()
    loop.set_task_factory(create_task)
    try:
        yield
    finally:
        loop.set_task_factory(previous)


class _Timed(AnyCoroutine):
    __slots__ = ("_scheduler", "_work")

    def __init__(self, work: AnyCoroutine, scheduler: Scheduler) -> None:
        self._work = work
        self._scheduler = scheduler

    def send(self, value: Any) -> Any:
        self._scheduler.step_began = time.monotonic()
        try:
            return self._work.send(value)
        finally:
            if isinstance(share := current_share.get(), Share):
                self._scheduler.charge(share)

    def throw(self, *error: Any) -> Any:
        self._scheduler.step_began = time.monotonic()
        try:
            return self._work.throw(*error)
        finally:
            del error  # Its traceback holds this frame, and the cycle would hold the request.
            if isinstance(share := current_share.get(), Share):
                self._scheduler.charge(share)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._work.__await__()

    def __getattr__(self, name: str) -> Any:
        """asyncio and anyio inspect a task's coroutine."""
        return getattr(self._work, name)
