"""One shopper, one vote: remembers what each has added to the evidence on a query and an item."""

import numpy as np

from gateway.clicks.table import Keys, Rows, Table

BALLOT = np.dtype(
    [
        ("key", "u8"),  # Of the voter and the pair.
        ("voter", "u8"),
        ("pair", "u8"),
        ("claim", "f8"),  # The time of the search, so that the oldest are forgotten first.
        ("grade", "i1"),
        ("column", "u1"),  # Which of the pair's counts it adds to.
        ("worth", "f4"),
    ],
    align=True,
)


class Ballots:
    """Of a voter's ballots on a pair, the highest grade stands, and then the latest.

    So the result is the same in whatever order, and however often, they are cast.
    """

    def __init__(self, most_rows: int) -> None:
        self._table = Table(BALLOT, most_rows)

    def cast(self, ballots: Rows) -> tuple[Rows, Rows]:
        """Those that now stand, and the earlier ones that they replace."""
        ballots["key"] = ballots["voter"] ^ ballots["pair"]
        order = np.lexsort((ballots["claim"], ballots["grade"]))[::-1]
        ballots = ballots[order[np.unique(ballots["key"][order], return_index=True)[1]]]
        earlier = self._table.get(ballots["key"])
        new = earlier["key"] == 0
        higher = ballots["grade"] > earlier["grade"]
        later = (ballots["grade"] == earlier["grade"]) & (ballots["claim"] > earlier["claim"])
        standing = new | higher | later
        self._table.put(ballots[standing])
        return ballots[standing], earlier[standing & ~new]

    def withdraw(self, voters: Keys, until: float) -> Rows:
        slots = self._table.slots
        return self._table.pop(np.isin(slots["voter"], voters) & (slots["claim"] <= until))

    def forget(self, before: float) -> None:
        self._table.pop(self._table.slots["claim"] < before)
