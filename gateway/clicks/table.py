"""A hash table of fixed-size rows, worked on a batch at a time, that never outgrows its limit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Rows = NDArray[Any]

BUCKET_ROWS = 16


class Table:
    """Rows have a `key`, of which 0 marks a free slot, and a `claim` above 0 on their room.

    It grows up to `most_rows`; after that a new row displaces the weakest claim in its bucket.
    One thread may write while others read.
    """

    def __init__(self, row: np.dtype[Any], most_rows: int) -> None:
        self._most_rows = most_rows
        self.slots: Rows = np.zeros((1, BUCKET_ROWS), row)

    def get(self, keys: Keys) -> Rows:
        """Copies. A key that is not there gets a row of zeros."""
        slots = self.slots
        bucket, slot, found = _find(slots, keys)
        rows = slots[bucket, slot]
        rows[~found] = np.zeros((), rows.dtype)
        return rows

    def put(self, rows: Rows) -> None:
        """Add or replace rows, whose keys differ."""
        bucket, slot, found = _find(self.slots, rows["key"])
        self.slots[bucket[found], slot[found]] = rows[found]
        waiting = np.flatnonzero(~found)
        while len(waiting):
            # One row for each bucket in a round, so that no two take the same slot.
            bucket, first = np.unique(_bucket(self.slots, rows["key"][waiting]), return_index=True)
            slot = self.slots["claim"][bucket].argmin(axis=1)
            if self.slots.size < self._most_rows and self.slots["key"][bucket, slot].any():
                self._double()
            else:
                self.slots[bucket, slot] = rows[waiting[first]]
                waiting = np.delete(waiting, first)

    def pop(self, chosen: NDArray[np.bool_]) -> Rows:
        """Remove the rows that a mask over `slots` chooses."""
        chosen = chosen & (self.slots["key"] != 0)
        rows: Rows = self.slots[chosen]
        self.slots[chosen] = np.zeros((), rows.dtype)
        return rows

    def _double(self) -> None:
        doubled = np.zeros((2 * len(self.slots), BUCKET_ROWS), self.slots.dtype)
        for slot, column in enumerate(self.slots.T):
            rows = column[column["key"] != 0]
            doubled[_bucket(doubled, rows["key"]), slot] = rows
        self.slots = doubled


def _bucket(slots: Rows, keys: Keys) -> NDArray[np.intp]:
    return (keys & np.uint64(len(slots) - 1)).astype(np.intp)


def _find(slots: Rows, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
    bucket = _bucket(slots, keys)
    slot = (slots["key"][bucket] == keys[:, None]).argmax(axis=1)
    return bucket, slot, slots["key"][bucket, slot] == keys
