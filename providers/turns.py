"""Long work on the event loop is done in turns, so that other requests run meanwhile."""

import asyncio
import sys
import time

TURN_S = 0.001


class Turns:
    def __init__(self) -> None:
        self._ends = time.monotonic() + TURN_S

    async def breathe(self) -> None:
        """Let other requests run, if this work has had the event loop for a turn."""
        if time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + TURN_S


def give_threads_turns() -> None:
    """Between turns the loop drops the GIL too briefly for a thread to take it, and each drop
    restarts that thread's wait. Were the wait longer than a turn, sockets would go unread."""
    sys.setswitchinterval(TURN_S / 2)
