"""A tenant's latest impressions and clicks, from which its position bias is estimated."""

import numpy as np
from numpy.typing import ArrayLike

from gateway.clicks.hash_table import Keys, Rows
from gateway.clicks.position_bias import PositionBias

MAX_ROWS = 300_000
MAX_BATCHES = 200

_ROW = np.dtype([("seq", "u8"), ("pair", "u8"), ("band", "u1")])


class BiasSample:
    """Keeps the latest rows, given in any order. `seq` is the search's number in the log."""

    def __init__(self) -> None:
        self._shown: list[Rows] = [np.zeros(0, _ROW)]
        self._clicks: list[Rows] = [np.zeros(0, _ROW)]
        self._earliest = 0
        """Searches before this one are no longer among the latest."""

    def add_impressions(self, seqs: ArrayLike, pairs: Keys, bands: ArrayLike) -> None:
        self._add(self._shown, seqs, pairs, bands)

    def add_clicks(self, seqs: ArrayLike, pairs: Keys) -> int:
        """Add clicks, and return how many are recent enough to count."""
        return self._add(self._clicks, seqs, pairs, bands=0)

    def position_bias(self) -> PositionBias:
        shown, clicks = self._trim(self._shown), self._trim(self._clicks)
        clicked = np.isin(shown["pair"] + shown["seq"], clicks["pair"] + clicks["seq"])
        return PositionBias.fit(shown["pair"], shown["band"].astype(np.intp), clicked)

    def _add(self, batches: list[Rows], seqs: ArrayLike, pairs: Keys, bands: ArrayLike) -> int:
        rows = np.zeros(len(pairs), _ROW)
        rows["seq"], rows["pair"], rows["band"] = seqs, pairs, bands
        batches.append(rows := rows[rows["seq"] >= self._earliest])
        if len(batches) > MAX_BATCHES or sum(map(len, batches)) > 2 * MAX_ROWS:
            self._trim(batches)
        return len(rows)

    def _trim(self, batches: list[Rows]) -> Rows:
        """Leave one batch, of the latest rows in order."""
        rows = np.concatenate(batches)
        rows = rows[rows["seq"] >= self._earliest]
        batches[:] = [rows := rows[np.argsort(rows["seq"], kind="stable")[-MAX_ROWS:]]]
        if len(rows) == MAX_ROWS:
            self._earliest = int(rows["seq"][0])
        return rows
