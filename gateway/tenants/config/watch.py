"""Notice edits to the configuration."""

import asyncio
from collections.abc import Callable, Collection
from pathlib import Path

from gateway.tenants.config.loading import tenant_files

INTERVAL_S = 0.25

Snapshot = dict[Path, tuple[int, int, int] | None]


def snapshot(folder: Path, files: Collection[Path]) -> Snapshot:
    return {path: _state(path) for path in {*files, *tenant_files(folder)}}


async def next_edit(
    folder: Path, files: Collection[Path], known: Snapshot, is_due: Callable[[], bool]
) -> Snapshot:
    """Wait until the files differ from `known`, or a reload is due, and they are not changing.

    It polls, because file events miss swapped symlinks and network mounts, and included files
    can be anywhere.
    """
    latest = known
    while True:
        await asyncio.sleep(INTERVAL_S)
        previous, latest = latest, await asyncio.to_thread(snapshot, folder, files)
        if latest == previous and (latest != known or is_due()):
            return latest


def _state(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # The second is for a name that no file can have.
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
