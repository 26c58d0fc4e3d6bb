"""A copy on local disk of each tenant's latest version, for a worker that starts in an outage.

A file holds a line of JSON and then the content as it is stored. An empty file says that the tenant
has published something that was never copied here.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gateway.storage.publications import Head

FOLDER_NAME = "published"
SUFFIX = ".snapshot"
LOCK_WAIT_S = 10


class _Header(msgspec.Struct):
    head: Head
    read_at: float
    """When the database was asked for it. Of two workers' copies, the later one stays."""


class Snapshots:
    """Every method touches the disk, so call them in a thread."""

    def __init__(self, data: Path) -> None:
        self._folder = data / FOLDER_NAME
        self._complete = self._folder / "complete"

    def is_complete(self) -> bool:
        """Whether a tenant that has no file is known to have published nothing."""
        return os.path.exists(self._complete)  # noqa: PTH110 (Path.exists raises without rights.)

    def read(self, tenant: str) -> tuple[Head, bytes] | None:
        """None if it has no file. Raises `ValueError` for one that cannot be read."""
        try:
            line, _, content = self._path(tenant).read_bytes().partition(b"\n")
            return msgspec.json.decode(line, type=_Header).head, content
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise ValueError("the snapshot is empty or damaged") from error

    def list_tenants(self, tenants: Iterable[str], read_at: float, *, are_all: bool) -> None:
        """Record that these tenants have published, and with `are_all` that no other has."""
        with self._writing():
            paths = set(map(self._path, tenants))
            for path in paths:
                path.open("ab").close()
            if are_all:
                for path in set(self._folder.glob(f"*{SUFFIX}")) - paths:
                    if path.stat().st_mtime < read_at:
                        path.unlink()
                self._complete.touch()

    def write(self, head: Head, content: bytes, read_at: float) -> None:
        path = self._path(head.tenant)
        with self._writing():
            if (held := self._header(path)) and held.read_at > read_at:
                return
            # If the write fails, as on a full disk, the outdated copy must not be trusted.
            part = path.with_suffix(".part")
            try:
                with part.open("wb") as file:
                    file.writelines([msgspec.json.encode(_Header(head, read_at)), b"\n", content])
                    file.flush()
                    os.fsync(file.fileno())
                part.replace(path)
            except OSError:
                path.write_bytes(b"")
                raise

    def _header(self, path: Path) -> _Header | None:
        try:
            with path.open("rb") as file:
                return msgspec.json.decode(file.readline(), type=_Header)
        except (OSError, msgspec.DecodeError):
            return None

    def _path(self, tenant: str) -> Path:
        return self._folder / (hashlib.sha256(os.fsencode(tenant)).hexdigest()[:32] + SUFFIX)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Workers take turns. Raises `OSError`."""
        from filelock import FileLock  # Slow to import, and most starts write nothing.

        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock", timeout=LOCK_WAIT_S):
            yield
