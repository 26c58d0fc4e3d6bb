"""Users' tallies as counts, sums and sums of squares, and the estimates that follow from those.

Users are kept apart by their revenue, in powers of two. So a report can cap it at any such power,
exactly, and with all of the data in view.
"""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gateway.reports.experiments.statistics import (
    ALPHA,
    Estimate,
    Moments,
    between_users,
    within_users,
)
from gateway.reports.experiments.sums.outcomes import METRICS, REVENUE, TALLY_SIZE
from gateway.reports.experiments.sums.users import Moves
from gateway.storage.tables import USER_SUMS
from policies.experiments import Metric

KEY = ("period", "arm", "segment", "step", "band")
NO_REVENUE = -100
"""The band of users who bought nothing. Any other holds revenue from 2**(band - 1) to 2**band."""

# The cap is 4 to 8 times the highest revenue that is left without the top 1%, or the top 3.
CAP_BANDS = 2
OUTLIER_SHARE = 0.01
MIN_OUTLIERS = 3

Rows = NDArray[np.float64]
"""The columns of `KEY`, and then those of `USER_SUMS`."""


def to_rows(moves: Mapping[tuple[int, int], Moves]) -> Rows:
    """What to add to the stored sums, given the moves of each period's arms."""
    flat = chain.from_iterable(
        (*arm, segment, step, users, *tally)
        for arm, own in moves.items()
        for (segment, step, tally), users in own.items()
        if users
    )
    moved = np.fromiter(flat, float).reshape(-1, 5 + TALLY_SIZE)
    keys, users, pages, searches, sums = np.split(moved, [4, 5, 6, 6 + len(METRICS)], axis=1)
    means = sums / np.maximum(searches, 1)
    revenue = means[:, REVENUE]
    keys = np.column_stack([keys, np.where(revenue > 0, np.frexp(revenue)[1], NO_REVENUE)])
    moments = np.stack([searches > 0, searches, means, means**2], axis=2)
    added = users * np.hstack([np.ones_like(pages), pages, moments.reshape(-1, 4 * len(METRICS))])
    order = np.lexsort(keys.T[::-1])
    keys, added = keys[order], added[order]
    starts = np.flatnonzero(np.diff(keys, axis=0, prepend=np.nan).any(axis=1))
    return np.hstack([keys[starts], np.add.reduceat(added, starts)])


class Cap(NamedTuple):
    band: int
    """The highest that it leaves alone."""

    @property
    def revenue(self) -> float:
        return 2.0**self.band


class Sums(NamedTuple):
    """The sums over a set of users, by arm (the control is 0), band and column of `USER_SUMS`."""

    bands: NDArray[np.float64]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        bands, places = np.unique(rows[:, KEY.index("band")], return_inverse=True)
        values = np.zeros((2, len(bands), len(USER_SUMS)))
        np.add.at(values, (rows[:, KEY.index("arm")].astype(int), places), rows[:, len(KEY) :])
        values[values[:, :, 0] == 0] = 0  # Rounding errors of users who have left the band.
        return cls(bands, values)

    @property
    def users(self) -> list[int]:
        """In each arm."""
        return [int(arm.sum()) for arm in self.values[:, :, 0]]

    @property
    def samples(self) -> int:
        return int(self.values[:, :, 1].sum())

    def cap(self) -> Cap:
        """The cap on a user's revenue. It is the same for both arms."""
        buying = self.bands > NO_REVENUE
        bands, buyers = self.bands[buying][::-1], self.values[:, buying, 0].sum(axis=0)[::-1]
        if not (total := int(buyers.sum())):
            return Cap(NO_REVENUE)
        outliers = min(max(int(total * OUTLIER_SHARE), MIN_OUTLIERS), total // 2)
        return Cap(int(bands[np.argmax(buyers.cumsum() > outliers)]) + CAP_BANDS)

    def users_above(self, cap: Cap) -> int:
        return int(self.values[:, self.bands > cap.band, 0].sum())

    def estimate(
        self, metric: Metric, cap: Cap | None, *, interleaved: bool, alpha: float = ALPHA
    ) -> Estimate:
        """An interleaved page is won or lost whatever the amounts, so it needs no cap."""
        first = USER_SUMS.index(f"{metric}_users")
        values = self.values[:, :, first : first + 4].copy()
        if cap and metric == "revenue" and not interleaved:
            above = self.bands > cap.band
            values[:, above, 2:] = values[:, above, :1] * [cap.revenue, cap.revenue**2]
        control, variant = (Moments.of(*arm) for arm in values.sum(axis=1).tolist())
        if interleaved:
            return within_users(control, alpha)
        return between_users(control, variant, alpha)
