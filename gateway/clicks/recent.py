"""A tenant's latest impressions and clicks, from which its position bias is estimated."""

import numpy as np
from numpy.typing import ArrayLike

from gateway.clicks.position_bias import PositionBias
from gateway.clicks.table import Keys, Rows

MOST_ROWS = 300_000
MOST_BATCHES = 200

_ROW = np.dtype([("seq", "u8"), ("pair", "u8"), ("band", "u1")])


class Recent:
    """Rows may come in any order. `seq` is the search's number in the log."""

    def __init__(self) -> None:
        self._shown: list[Rows] = [np.zeros(0, _ROW)]
        self._clicks: list[Rows] = [np.zeros(0, _ROW)]

    def add_impressions(self, seqs: ArrayLike, pairs: Keys, bands: ArrayLike) -> None:
        _add(self._shown, seqs, pairs, bands)

    def add_clicks(self, seqs: ArrayLike, pairs: Keys) -> None:
        _add(self._clicks, seqs, pairs, bands=0)

    def position_bias(self) -> PositionBias:
        shown, clicks = _trim(self._shown), _trim(self._clicks)
        clicked = np.isin(shown["pair"] + shown["seq"], clicks["pair"] + clicks["seq"])
        return PositionBias.fit(shown["pair"], shown["band"].astype(np.intp), clicked)


def _add(batches: list[Rows], seqs: ArrayLike, pairs: Keys, bands: ArrayLike) -> None:
    rows = np.zeros(len(pairs), _ROW)
    rows["seq"], rows["pair"], rows["band"] = seqs, pairs, bands
    batches.append(rows)
    if len(batches) > MOST_BATCHES or sum(map(len, batches)) > 2 * MOST_ROWS:
        _trim(batches)


def _trim(batches: list[Rows]) -> Rows:
    """Leave one batch, of the latest rows in order."""
    rows = np.concatenate(batches)
    batches[:] = [rows[np.argsort(rows["seq"], kind="stable")[-MOST_ROWS:]]]
    return batches[0]
