"""How often each rank is looked at, compared with the first.

Click rates by rank would not tell, since better items rank higher. Only an item that was shown at
several ranks for one query does, so the curve is fitted to where each such item's clicks fell,
given how many it had. Where the log is silent, the starting curve stands.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gateway.clicks.keys import pair_keys, search_key
from gateway.clicks.reactions import shown_with_worth
from gateway.storage.log_reader import LoggedRequest

Floats = NDArray[np.float64]

# Ranks are counted in bands, which widen as neighbours come to differ less.
_FIRST_RANKS = np.array([1, 2, 3, 4, 5, 7, 9, 13, 21, 41])
_LOG_MIDDLES = np.log([1, 2, 3, 4, 5.5, 7.5, 10, 16, 29, 55])
BANDS = len(_FIRST_RANKS)

# The starting curve is rank ** -0.7: between a grid that is taken in at a glance and a list.
STARTING_SLOPE = 0.7
# How far the slope is expected to stray from that: as a whole, and from one band to the next.
SLOPE_SPREAD = 0.3
BEND_SPREAD = 0.3
NEWTON_STEPS = 12


def band_of(ranks: ArrayLike) -> NDArray[np.intp]:
    """Ranks count from 1 over the whole list, not the page."""
    return np.searchsorted(_FIRST_RANKS, np.asarray(ranks), side="right") - 1


@dataclass(frozen=True)
class PositionBias:
    by_band: Floats

    def at(self, ranks: ArrayLike) -> Floats:
        """For each rank, from 1, a chance above 0 and at most 1."""
        return np.asarray(np.exp(np.interp(np.log(ranks), _LOG_MIDDLES, np.log(self.by_band))))

    @classmethod
    def starting(cls) -> Self:
        return cls(np.exp(-STARTING_SLOPE * _LOG_MIDDLES))

    @classmethod
    def from_log(cls, requests: Iterable[LoggedRequest]) -> Self:
        """From requests with their events, as `read_requests` gives them."""
        shown: Counter[tuple[int, int]] = Counter()
        clicked: Counter[tuple[int, int]] = Counter()
        for request in requests:
            page = shown_with_worth(request)
            keys = pair_keys(search_key(request.locale, request.query), (item for item, _ in page))
            places = [(key, rank) for rank, key in enumerate(keys, request.page_offset + 1)]
            shown.update(places)
            clicked.update(place for place, (_, worth) in zip(places, page, strict=True) if worth)
        rows = {key: row for row, key in enumerate({key for key, _ in clicked})}

        def by_band(counts: Counter[tuple[int, int]]) -> Floats:
            cells = [(rows[key], rank, n) for (key, rank), n in counts.items() if key in rows]
            row, rank, count = np.array(cells, dtype=np.int64).reshape(-1, 3).T
            table = np.zeros((len(rows), BANDS))
            np.add.at(table, (row, band_of(rank)), count)
            return table

        return cls.fit(by_band(shown), by_band(clicked))

    @classmethod
    def fit(cls, shown: Floats, clicked: Floats) -> Self:
        """From counts with a row for each pair of query and item, and a column for each band."""
        clicked = np.where(shown > 0, clicked, 0)
        telling = clicked.any(axis=1) & (np.count_nonzero(shown, axis=1) > 1)
        shown, clicked = shown[telling], clicked[telling]
        clicks, observed = clicked.sum(axis=1), clicked.sum(axis=0)

        # The logarithm of the curve is `design @ slopes`, with a slope between each two bands.
        design = -np.tril(np.ones((BANDS, BANDS - 1)), -1) * np.diff(_LOG_MIDDLES)
        precision = np.linalg.inv(SLOPE_SPREAD**2 + BEND_SPREAD**2 * np.eye(BANDS - 1))
        slopes = np.full(BANDS - 1, STARTING_SLOPE)
        for _ in range(NEWTON_STEPS):
            shares = shown * np.exp(design @ slopes)
            shares /= shares.sum(axis=1, keepdims=True)
            expected = np.einsum("p,pb->b", clicks, shares)
            spread = np.diag(expected) - np.einsum("pa,pb->ab", shares * clicks[:, None], shares)
            gradient = design.T @ (observed - expected) - precision @ (slopes - STARTING_SLOPE)
            step = np.linalg.solve(design.T @ spread @ design + precision, gradient)
            slopes += step / max(1.0, 2 * np.abs(step).max())
            if np.abs(step).max() < 0.01:
                break
        return cls(np.minimum.accumulate(np.exp(design @ slopes)))
