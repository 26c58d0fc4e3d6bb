"""The garbage collector's settings in a worker. Its defaults took a quarter of the time there."""

import gc

YOUNG_OBJECTS = 60_000
"""More than a busy worker's requests in flight hold, since every collection walks those."""
YOUNG_RUNS = 1
MIDDLE_RUNS = 10
NEVER = 2**30


def exempt_start_up() -> None:
    """Walking the libraries' objects would pause every request for a tenth of a second."""
    gc.freeze()
    allow_full_collections(True)


def allow_full_collections(allowed: bool) -> None:
    gc.set_threshold(YOUNG_OBJECTS, YOUNG_RUNS, MIDDLE_RUNS if allowed else NEVER)
