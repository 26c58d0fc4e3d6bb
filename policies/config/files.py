"""A cache of the files that policies are read from, so that a reload parses only what changed."""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

MAX_KEPT_BYTES = 2**20
"""A larger file is not kept in memory, and counts as changed whenever its stamp does."""
STAMP_PRECISION_S = 0.05
"""A second write this soon after a first may leave the stamp as it was."""
RELIST_AFTER_S = 1.0
"""Some mounts leave a folder's stamp as it was when its entries change."""

Stamp = tuple[int, int, int, int]
"""Inode, time of the last change in nanoseconds, size and mode."""


class FileVersion:
    """One content of a file or folder, with whatever has been parsed from it."""

    def __init__(self, path: Path, stamp: Stamp | None) -> None:
        self.path = path
        self.parsed: dict[Hashable, Any] = {}
        self.lock = threading.RLock()
        self.content: bytes | None = None
        self.entries: list[str] = []
        """A folder's file names."""
        self._error: str | None = None
        self._large: Stamp | None = None
        try:
            if stamp and stat.S_ISDIR(stamp[3]):
                self._error = os.strerror(errno.EISDIR)
                self.entries = sorted(os.listdir(path))  # noqa: PTH208
            elif stamp and not stat.S_ISREG(stamp[3]):
                self._error = "it is not a regular file"  # Reading a pipe could take for ever.
            elif stamp and stamp[2] > MAX_KEPT_BYTES:
                self._large = stamp
            else:
                self.content = path.read_bytes()
        except (OSError, ValueError) as error:
            self._error = getattr(error, "strerror", "no file can have that name")

    def identity(self) -> object:
        """Equal for two versions if nothing changed between them."""
        return self.content, self.entries, self._error, self._large

    def read(self) -> bytes:
        """Raises `OSError`."""
        if self._error:
            raise OSError(0, self._error)
        if self.content is not None:
            return self.content
        content = self.path.read_bytes()
        if _stamp(self.path) != self._large:
            raise OSError(0, "it is being written")
        return content

    def parse(self, parser: Callable[["FileVersion"], T], key: Hashable = None) -> T:
        """The parser's result, made once for each `key`, which by default is the parser."""
        key = key or parser
        with self.lock:
            if key not in self.parsed:
                self.parsed[key] = parser(self)
            result: T = self.parsed[key]
            return result


Files = dict[Path, FileVersion]


@dataclass(frozen=True, slots=True)
class _State:
    version: FileVersion
    stamp: Stamp | None
    written_at: float
    reread_at: float
    """When to read it again even if its stamp is the same."""


class FileCache:
    """Polls files for changes. Any thread may read it, and one at a time may `refresh`.

    Times are on the monotonic clock.
    """

    def __init__(self) -> None:
        self._states: dict[Path, _State] = {}
        self._refreshed_at = time.monotonic()
        self.changes_since = self._refreshed_at
        """What the latest `refresh` found had happened after this time."""

    def get(self, path: Path) -> FileVersion:
        """The file as of the latest `refresh`. One that is new to the cache is read now."""
        state = self._states.get(path)
        return (state or self._states.setdefault(path, self._read(path, _stamp(path)))).version

    def are_current(self, files: Files) -> bool:
        return all(
            (state := self._states.get(path)) and state.version is version
            for path, version in files.items()
        )

    def written_at(self, path: Path) -> float:
        return self._states[path].written_at

    def refresh(self) -> set[Path]:
        """Look at every known file again. Returns those whose content has changed."""
        now = time.monotonic()
        self.changes_since, self._refreshed_at = self._refreshed_at, now
        changed = set()
        for path, old in self._states.copy().items():
            stamp = _stamp(path)
            if stamp != old.stamp or now >= old.reread_at:
                new = self._states[path] = self._read(path, stamp, old)
                if new.version is not old.version:
                    changed.add(path)
        return changed

    def keep_only(self, paths: Collection[Path]) -> None:
        for path in self._states.keys() - paths:
            del self._states[path]

    def _read(self, path: Path, stamp: Stamp | None, old: _State | None = None) -> _State:
        now = time.monotonic()
        age = time.time() - stamp[1] / 1e9 if stamp else inf
        version = FileVersion(path, stamp)
        if old and old.version.identity() == version.identity():
            version = old.version
        if old and old.stamp == stamp and old.version is version:
            written_at = old.written_at
        else:  # The file system's clock may be wrong, so it only refines what was observed.
            written_at = min(max(now - age, self.changes_since), now)
        if abs(age) < STAMP_PRECISION_S:
            reread_at = now
        elif stamp and version.content is None:  # A folder, or a read that may work next time.
            reread_at = now + RELIST_AFTER_S
        else:
            reread_at = inf
        return _State(version, stamp, written_at, reread_at)


def _stamp(path: Path) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (It runs for every file, several times a second.)
    except (OSError, ValueError):  # The second is for a name that no file can have.
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size, status.st_mode
