"""Garbage collector settings that keep collections rare and short in a worker."""

import gc

YOUNG_THRESHOLD = 60_000
"""Above the number of objects that a busy worker's requests hold, since collections walk those."""


def collect_rarely() -> None:
    """Call it before a command's imports, whose many objects Python would walk again and again."""
    gc.set_threshold(YOUNG_THRESHOLD)


def freeze_start_up_objects() -> None:
    """Exempt all that exists from collection. Walking the libraries' objects takes 0.1 s."""
    gc.freeze()
    allow_full_collections(True)


def allow_full_collections(allowed: bool) -> None:
    gc.set_threshold(YOUNG_THRESHOLD, 1, 10 if allowed else 2**30)
