"""The rows of `click_counts`: one for each query, and a summary of its scope."""

from array import array
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from gateway.clicks.keys import item_keys
from gateway.clicks.position_bias import BANDS, PositionBias, rank_band
from gateway.storage.clock import DAY_S
from policies.run.click_stats import FIRST_PAGE, Floats

HALF_LIFE_S = 14 * DAY_S
MAX_ITEMS = 1000
"""For each query. The least shown and clicked go first."""
CLICK_PRIORITY = 20
"""An item with a click is kept before one with this many impressions."""

# An item's columns. Impressions come first, by band of rank, so that a better estimate of the
# position bias corrects the past too.
CLICKED, DEEP_CLICKED, SHORT, SHOPPERS = range(BANDS, BANDS + 4)
COLUMNS = BANDS + 4


def decay(since: float, until: float) -> float:
    """The weight that is left of a count. It is never above 1, whatever a clock has done."""
    return float(0.5 ** (max(until - since, 0) / HALF_LIFE_S))


class ScopeSummary(msgspec.Struct, array_like=True):
    bias: list[float] = msgspec.field(
        default_factory=lambda: PositionBias.starting().by_band.tolist()
    )
    """The position bias, by band."""
    click_rate: float = 0.0
    last_feedback_at: float = 0.0
    """When the latest search with feedback was made."""


class _Stored(NamedTuple):
    """A sparse matrix, with a row for each item."""

    as_of: float
    ids: list[str]
    cells: bytes
    """uint16: the item's place in `ids` times `COLUMNS`, plus the column."""
    values: bytes
    """float64."""


_decode = msgspec.msgpack.Decoder(_Stored).decode


class QueryCounts:
    """One query's counts, decayed to `now`, while the aggregator changes them."""

    __slots__ = ("_cells", "_now", "_places")

    def __init__(self, stored: bytes | None, now: float) -> None:
        self._now = now
        self._places: dict[str, int] = {}
        self._cells: dict[int, float] = {}
        if stored:
            as_of, ids, cells, values = _decode(stored)
            self._places = {item: place for place, item in enumerate(ids)}
            decayed = map(decay(as_of, now).__mul__, array("d", values))
            self._cells = dict(zip(array("H", cells), decayed, strict=True))

    def add(self, item: str, column: int, amount: float) -> None:
        cell = self._places.setdefault(item, len(self._places)) * COLUMNS + column
        earlier = self._cells.get(cell, 0.0)
        if earlier + amount > 1e-9 * earlier:
            self._cells[cell] = earlier + amount
        else:  # Rounding leaves a trace of a count that was taken back.
            self._cells.pop(cell, None)

    def encode(self) -> bytes:
        if len(self._places) > MAX_ITEMS:
            self._trim()
        cells, values = array("H", self._cells), array("d", self._cells.values())
        stored = self._now, list(self._places), cells.tobytes(), values.tobytes()
        return msgspec.msgpack.encode(stored)

    def _trim(self) -> None:
        ids, cells = list(self._places), self._cells
        priorities: Counter[int] = Counter()
        for cell, value in cells.items():
            place, column = divmod(cell, COLUMNS)
            priorities[place] += value if column < BANDS else CLICK_PRIORITY * value  # type: ignore[assignment]
        kept = {place for place, _ in priorities.most_common(MAX_ITEMS * 9 // 10)}
        self._places, self._cells = {}, {}
        for cell, value in cells.items():
            if cell // COLUMNS in kept:
                self.add(ids[cell // COLUMNS], cell % COLUMNS, value)


@lru_cache(2**12)
def _projection(bias: tuple[float, ...]) -> Floats:
    """The matrix that turns an item's columns into the fields of its `ClickCounts`."""
    looks, clicks, short_clicks, shoppers, deep_looks, deep_clicks = fields = np.zeros((6, COLUMNS))
    looks[:BANDS] = deep_looks[:BANDS] = bias
    deep_looks[: rank_band(FIRST_PAGE + 1)] = 0
    clicks[[CLICKED, DEEP_CLICKED]] = deep_clicks[DEEP_CLICKED] = 1
    short_clicks[SHORT] = shoppers[SHOPPERS] = 1
    return fields.T


def read_counts(stored: bytes, bias: Sequence[float], now: float, wanted: Sequence[str]) -> Floats:
    """The counts of the wanted items, in order."""
    as_of, ids, cells, values = _decode(stored)
    # It has one row more, of zeros, for the items that it does not know.
    size = (len(ids) + 1) * COLUMNS
    columns = np.bincount(np.frombuffer(cells, "H"), np.frombuffer(values), size)
    places = {item: place for place, item in enumerate(ids)}
    rows = np.fromiter(map(places.get, item_keys(wanted), repeat(-1)), np.intp, len(wanted))
    to_fields = _projection(tuple(bias)) * decay(as_of, now)
    counts: Floats = columns.reshape(-1, COLUMNS).dot(to_fields)
    return counts.take(rows, axis=0)
