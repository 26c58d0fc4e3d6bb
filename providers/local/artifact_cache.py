"""A disk cache of built graphs and download records, kept from one start to the next."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

CACHE_ENV = "RERANK_GATEWAY_CACHE"
CHECKSUM = "checksum"

_graphs_root: ContextVar[Path | None] = ContextVar("graphs_root", default=None)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@contextmanager
def graphs_in(root: Path) -> Iterator[None]:
    """Build graphs in another folder, for models that are loaded only once."""
    token = _graphs_root.set(root)
    try:
        yield
    finally:
        _graphs_root.reset(token)


def get_or_build(kind: str, key: str, write: Callable[[Path], None]) -> Path:
    """The folder for this key, which `write` fills unless an undamaged one is there already."""
    root = _graphs_root.get() if kind == "graphs" else None
    folder = Path(root or os.environ.get(CACHE_ENV) or user_cache_path("rerank-gateway"), kind, key)
    if _is_intact(folder):  # Takes no lock, so a prepared cache may be read-only.
        return folder

    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _is_intact(folder):
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            write(draft)
            (draft / CHECKSUM).write_bytes(_checksum(draft))
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
    return folder


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    total = 0
    for path in sorted(folder.iterdir()):
        if path.name != CHECKSUM:
            with path.open("rb") as file:
                while block := file.read(1 << 18):
                    total = zlib.crc32(block, total)
    return b"%08x" % total
