"""Writes log lines from a thread, so that a full pipe blocks no request."""

import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress

MAX_WAITING = 5000
WINDOW_S = 10.0
MAX_IDENTICAL = 3
MAX_PER_EVENT = 100
FLUSH_S = 1.0


class LogWriter:
    """Limits floods of lines, and reports what it dropped through `summarise` after each window.

    `logging.QueueListener` has no timer for that, and its `stop` would hang on a full pipe.
    """

    def __init__(self, descriptor: int, summarise: Callable[[dict[str, int]], str]) -> None:
        self._descriptor = descriptor
        self._summarise = summarise
        self._lines: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        self._seen: Counter[Hashable] = Counter()
        self._dropped: Counter[str] = Counter()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def admits(self, event: str, details: Hashable) -> bool:
        seen = self._seen
        if (
            seen[event, details] >= MAX_IDENTICAL
            or seen[event] >= MAX_PER_EVENT
            or self._lines.qsize() >= MAX_WAITING
        ):
            self._dropped[event] += 1
            return False
        seen.update([event, (event, details)])
        return True

    def write(self, line: str) -> None:
        self._lines.put(line)

    def flush(self) -> None:
        flushed = threading.Event()
        self._lines.put(flushed)
        flushed.wait(FLUSH_S)

    def _run(self) -> None:
        window_ends = time.monotonic() + WINDOW_S
        while True:
            line = None
            with suppress(queue.Empty):
                line = self._lines.get(timeout=max(window_ends - time.monotonic(), 0))
            if isinstance(line, str):
                self._send(line)
            if isinstance(line, threading.Event) or time.monotonic() >= window_ends:
                dropped, self._dropped, self._seen = self._dropped, Counter(), Counter()
                window_ends = time.monotonic() + WINDOW_S
                if dropped:
                    self._send(self._summarise(dict(dropped)))
            if isinstance(line, threading.Event):
                line.set()

    def _send(self, line: str) -> None:
        unsent = f"{line}\n".encode(errors="replace")
        with suppress(OSError):
            while unsent:
                unsent = unsent[os.write(self._descriptor, unsent) :]
