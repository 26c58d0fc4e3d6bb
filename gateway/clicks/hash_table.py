"""A hash table of fixed-size rows, worked on a batch at a time, that never outgrows its limit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Rows = NDArray[Any]

BUCKET_ROWS = 16


class HashTable:
    """Holds rows with a `key`, where 0 marks a free slot, and an eviction `priority` above 0.

    It grows up to `max_rows`. After that a new row evicts the lowest priority in its bucket.
    One thread may write while others read. `take` and `put` copy rows whole, where an index
    would go field by field and take several times as long.
    """

    def __init__(self, row: np.dtype[Any], max_rows: int) -> None:
        self._max_rows = max_rows
        self.slots: Rows = np.zeros((1, BUCKET_ROWS), row)

    def get(self, keys: Keys) -> Rows:
        """Copy the rows with these keys. A key that is not there gets a row of zeros."""
        slots = self.slots
        places, found = _find(slots, keys)
        rows: Rows = slots.take(places)
        rows.put(np.flatnonzero(~found), np.zeros(1, rows.dtype))
        return rows

    def put(self, rows: Rows) -> None:
        """Add or replace rows, whose keys differ."""
        places, found = _find(self.slots, rows["key"])
        self.slots.put(places[found], rows.compress(found))
        waiting = np.flatnonzero(~found)
        while len(waiting):
            # One row for each bucket in a round, so that no two take the same slot.
            bucket, first = np.unique(_bucket(self.slots, rows["key"][waiting]), return_index=True)
            slot = self.slots["priority"][bucket].argmin(axis=1)
            if self.slots.size < self._max_rows and self.slots["key"][bucket, slot].any():
                self._double()
            else:
                self.slots.put(bucket * BUCKET_ROWS + slot, rows.take(waiting[first]))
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
            doubled.put(_bucket(doubled, rows["key"]) * BUCKET_ROWS + slot, rows)
        self.slots = doubled


def _bucket(slots: Rows, keys: Keys) -> NDArray[np.intp]:
    return (keys & np.uint64(len(slots) - 1)).astype(np.intp)


def _find(slots: Rows, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each key is in the flattened slots, and whether it is there at all."""
    bucket = _bucket(slots, keys)
    slot = (slots["key"][bucket] == keys[:, None]).argmax(axis=1)
    return bucket * BUCKET_ROWS + slot, slots["key"][bucket, slot] == keys
