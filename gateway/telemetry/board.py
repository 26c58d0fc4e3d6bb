"""The folder in which each worker posts its figures, for whichever of them is scraped.

A dead worker's last posting stays, so no counter ever falls.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import msgspec

from gateway.telemetry.metrics import Series

FORGOTTEN_AFTER_S = 10.0
ABANDONED_AFTER_S = 60.0
PREFIX = "rerank-gateway-metrics-"


class Posting(msgspec.Struct):
    counts: dict[Series, float]
    histograms: dict[Series, list[float]]
    gauges: dict[Series, float]
    pid: int = msgspec.field(default_factory=os.getpid)
    time: float = msgspec.field(default_factory=time.monotonic)

    @property
    def is_live(self) -> bool:
        if self.pid != os.getpid():
            try:
                os.kill(self.pid, 0)
            except OSError:
                return False
        return time.monotonic() - self.time < FORGOTTEN_AFTER_S  # Process ids are reused.


_unpack = msgspec.msgpack.Decoder(Posting).decode


@contextmanager
def board_folder() -> Iterator[Path]:
    """A new one. Those that killed servers left behind are removed: every posting touches one."""
    for folder in Path(gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder)
    with TemporaryDirectory(prefix=PREFIX) as name:
        yield Path(name)


class Board:
    """Its methods block."""

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{os.getpid()}-{time.monotonic_ns()}.posting"

    def post(self, packed: bytes) -> None:
        self._own.parent.mkdir(mode=0o700, exist_ok=True)  # A cleaner of /tmp may have been by.
        draft = self._own.with_suffix(".draft")
        draft.write_bytes(packed)
        draft.replace(self._own)

    def read(self) -> list[Posting]:
        postings = []
        # In one order, as a sum rounded another way could look like a counter's reset.
        for path in sorted(self._own.parent.glob("*.posting")):
            with suppress(FileNotFoundError):
                postings.append(_unpack(path.read_bytes()))
        return postings
