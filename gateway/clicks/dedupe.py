"""Counts each user once for a query and an item, by remembering the event that each added."""

import numpy as np

from gateway.clicks.hash_table import HashTable, Keys, Rows

EVENT = np.dtype(
    [
        ("key", "u8"),  # Of the user and the pair.
        ("user", "u8"),
        ("pair", "u8"),
        ("priority", "f8"),  # The time of the search, so that the oldest are evicted first.
        ("grade", "i1"),
        ("column", "u1"),  # Which of the pair's counts it adds to.
        ("worth", "f4"),
    ],
    align=True,
)


class UserEventDeduper:
    """Keeps one event for each user and pair: that of the highest grade, and then the latest.

    So the result is the same in whatever order, and however often, events are added.
    """

    def __init__(self, max_rows: int) -> None:
        self._table = HashTable(EVENT, max_rows)

    def add(self, events: Rows) -> tuple[Rows, Rows]:
        """Add events. Returns those that now count, and the earlier ones that they replace."""
        events["key"] = events["user"] ^ events["pair"]
        order = np.lexsort((events["priority"], events["grade"]))[::-1]
        events = events[order[np.unique(events["key"][order], return_index=True)[1]]]
        earlier = self._table.get(events["key"])
        new = earlier["key"] == 0
        higher = events["grade"] > earlier["grade"]
        later = (events["grade"] == earlier["grade"]) & (events["priority"] > earlier["priority"])
        counted = new | higher | later
        self._table.put(events[counted])
        return events[counted], earlier[counted & ~new]

    def remove_users(self, users: Keys, until: float) -> Rows:
        slots = self._table.slots
        return self._table.pop(np.isin(slots["user"], users) & (slots["priority"] <= until))

    def forget(self, before: float) -> None:
        self._table.pop(self._table.slots["priority"] < before)
