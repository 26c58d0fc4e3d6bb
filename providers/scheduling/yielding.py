"""Cooperative yielding: long work on the event loop pauses, so that other requests can run."""

import asyncio
import sys
import time
from contextvars import ContextVar
from typing import Protocol

TURN_S = 0.001


class LoopShare(Protocol):
    async def next_turn(self) -> float:
        """Wait for a further turn, if the task has used one up. Returns when the turn ends."""


current_share: ContextVar[LoopShare | None] = ContextVar("share", default=None)
"""Set while serving, so that a tenant gets no more turns by sending more requests at once."""


class Yielder:
    def __init__(self) -> None:
        self._ends = time.monotonic() + TURN_S

    async def maybe_yield(self) -> None:
        """Let other requests run, if this work has had the event loop for a turn."""
        if time.monotonic() <= self._ends:
            return
        if share := current_share.get():
            self._ends = await share.next_turn()
        else:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + TURN_S


def give_threads_turns() -> None:
    """Shorten the GIL's switch interval to less than a turn. The loop's brief releases between
    turns restart a waiting thread's timer, so the server's socket thread would otherwise starve."""
    sys.setswitchinterval(TURN_S / 2)
