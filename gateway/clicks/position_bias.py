"""Estimates position bias: the propensity of each rank to be looked at, relative to the first.

Its inverse weighs clicks (inverse propensity weighting), and the method is intervention harvesting.
Click rates by rank would not tell, since better items rank higher. Nor would one item's rates at
several ranks, once clicks move items: it is lucky low down, rises, and seems no better off there.
So items that have just moved from rank A to rank B, with no click of their own to move them, are
compared with those that have just moved from B to A. Where the log is silent, the starting curve
stands.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gateway.clicks.keys import logged_query_key
from gateway.clicks.reactions import worth_by_item
from gateway.storage.log_entries import GAP
from gateway.storage.log_reader import LoggedRequest
from policies.run.click_stats import ClickScope, Floats

# Ranks are counted in bands, which widen as neighbours come to differ less.
# One band starts right below the first page.
_FIRST_RANKS = [1, 2, 3, 4, 5, 7, 9, 11, 21, 41]
_LOG_MIDDLES = np.log([1, 2, 3, 4, 5.5, 7.5, 9.5, 15, 29, 55])
BANDS = len(_FIRST_RANKS)
MAX_PAGE_ITEMS = 50
"""Of a longer page, the rest is taken as unseen."""

# The starting curve is rank ** -0.7: between a grid that is taken in at a glance and a list.
STARTING_SLOPE = 0.7
# How far the slope is expected to stray from that: as a whole, and from one band to the next.
SLOPE_SPREAD = 0.3
BEND_SPREAD = 0.3
NEWTON_STEPS = 12


def rank_band(rank: int) -> int:
    """Ranks count from 1 over the whole list, not the page."""
    return bisect_right(_FIRST_RANKS, rank) - 1


@dataclass(frozen=True)
class PositionBias:
    by_band: Floats

    def at(self, ranks: ArrayLike) -> Floats:
        """The propensity of each rank, counted from 1. It is above 0 and at most 1."""
        return np.asarray(np.exp(np.interp(np.log(ranks), _LOG_MIDDLES, np.log(self.by_band))))

    @classmethod
    def starting(cls) -> Self:
        return cls(np.exp(-STARTING_SLOPE * _LOG_MIDDLES))

    @classmethod
    def from_log(cls, requests: Iterable[LoggedRequest], scope: ClickScope = None) -> Self:
        """Estimate it from requests with their events, oldest first."""
        pairs: list[int] = []
        ranks: list[int] = []
        clicked: list[bool] = []
        for request in requests:
            page = request.shown_ids[:MAX_PAGE_ITEMS]
            query, worth = logged_query_key(request, scope), worth_by_item(request.events)
            # A gap gets a number of its own, so that it never seems to have moved.
            pairs += [
                at if click_id == GAP else hash((query, click_id))
                for at, (_, click_id) in enumerate(page, len(pairs))
            ]
            ranks += range(request.page_offset + 1, request.page_offset + len(page) + 1)
            clicked += (
                [worth.get(item, 0) > 0 for item, _ in page] if worth else [False] * len(page)
            )
        bands = np.searchsorted(_FIRST_RANKS, np.array(ranks, np.int64), side="right") - 1
        return cls.fit(np.array(pairs, np.int64), bands, np.array(clicked, np.bool_))

    @classmethod
    def fit(
        cls, pairs: NDArray[np.int64], bands: NDArray[np.intp], clicked: NDArray[np.bool_]
    ) -> Self:
        """Estimate it from impressions, oldest first. `pairs` has each one's query and item."""
        order = np.argsort(pairs, kind="stable")
        earlier, later = order[:-1], order[1:]
        moved = (pairs[earlier] == pairs[later]) & (bands[earlier] != bands[later])
        moved &= ~clicked[earlier]
        start, end = bands[earlier[moved]], bands[later[moved]]

        # A row for the moves between each two bands, and a column for the band that they ended in.
        cells = (np.minimum(start, end) * BANDS + np.maximum(start, end)) * BANDS + end
        shown = np.bincount(cells, minlength=BANDS**3).reshape(-1, BANDS)
        chosen = np.bincount(cells[clicked[later[moved]]], minlength=BANDS**3).reshape(-1, BANDS)
        return cls(_fit_curve(shown[chosen.any(axis=1)], chosen[chosen.any(axis=1)]))


def _fit_curve(shown: NDArray[np.intp], clicked: NDArray[np.intp]) -> Floats:
    """Fit the curve to how each row's clicks split between bands: MAP, by Newton's method."""
    clicks, observed = clicked.sum(axis=1), clicked.sum(axis=0)
    # The logarithm of the curve is `design @ slopes`, with a slope between each two bands.
    design = -np.tril(np.ones((BANDS, BANDS - 1)), -1) * np.diff(_LOG_MIDDLES)
    precision = np.linalg.inv(SLOPE_SPREAD**2 + BEND_SPREAD**2 * np.eye(BANDS - 1))
    slopes = np.full(BANDS - 1, STARTING_SLOPE)
    for _ in range(NEWTON_STEPS):
        shares = shown * np.exp(design @ slopes)
        shares /= shares.sum(axis=1, keepdims=True)
        expected = clicks @ shares
        spread = np.diag(expected) - (shares.T * clicks) @ shares
        gradient = design.T @ (observed - expected) - precision @ (slopes - STARTING_SLOPE)
        step = np.linalg.solve(design.T @ spread @ design + precision, gradient)
        slopes += step / max(1.0, 2 * np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    return np.asarray(np.minimum.accumulate(np.exp(design @ slopes)))
