"""Keeps a few unusual shoppers, or a small bot, from deciding the `clicks` stage's first page.

On arrays this small, `np.count_nonzero` costs less than `.any()`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from policies.items.ranking import MAX_RELEVANCE_RATIO, NUDGE, Item, Ranking, is_scored
from policies.run.click_stats import FIRST_PAGE, ClickCounts, Floats
from providers.base import NOISE_FLOOR

# Evidence that a few shoppers could have made up counts for nothing up to the first of these
# numbers of shoppers, and in full from the second.
FEW_SHOPPERS = 5
MANY_SHOPPERS = 20
# A shopper gives at most one look, and most a fraction, so this many looks need many shoppers.
MANY_LOOKS = 10
LOW_RELEVANCE = 0.01
SHOPPERS_FOR_FIRST_PAGE = 10


class Counts(NamedTuple):
    """The fields of `ClickCounts`, each for all items."""

    looks: Floats
    clicks: Floats
    short_clicks: Floats
    shoppers: Floats
    deep_looks: Floats
    deep_clicks: Floats


class Doubts(NamedTuple):
    """One search's reasons for doubt: low relevance, short clicks, or events deep in the list."""

    counts: Counts
    total: ClickCounts
    relevances: Floats
    doubtful: NDArray[np.bool_]
    """The items of low relevance."""
    doubtful_clicked: NDArray[np.bool_]

    @classmethod
    def of(
        cls, items: Ranking, counts: Counts, total: ClickCounts, candidates: Sequence[Item]
    ) -> Self | None:
        """None if there are none."""
        listed = [item.relevance or 0.0 for item in items]
        any_doubtful = min(listed) < LOW_RELEVANCE and is_scored(candidates)
        if not (any_doubtful or total.short_clicks or total.deep_looks or total.deep_clicks):
            return None
        relevances = np.fromiter(listed, float)
        doubtful = relevances < any_doubtful * LOW_RELEVANCE
        return cls(counts, total, relevances, doubtful, np.logical_and(doubtful, counts.clicks))

    def credible_counts(self, priors: Floats, click_rate: float) -> Counts:
        """Discount the counts that a few shoppers could have faked.

        So few people look below the first page that one click there would outweigh the prior. Such
        clicks count only once many have come or were expected. So do the looks, or good items would
        sink.
        """
        looks, clicks, short, shoppers, deep_looks, deep_clicks = self.counts
        if self.total.deep_looks or self.total.deep_clicks:
            trust = _trust(np.maximum(shoppers, deep_looks * click_rate * priors))
            looks = np.maximum(looks - (1 - trust) * deep_looks, 0)
            clicks = np.maximum(clicks - (1 - trust) * deep_clicks, 0)
            deep_looks, deep_clicks = trust * deep_looks, trust * deep_clicks
        # A doubtful item's carts and purchases count as plain clicks.
        if np.count_nonzero(self.doubtful_clicked):
            bought = self.doubtful_clicked & (self.counts.clicks > shoppers)
            extra = 1 - shoppers / np.where(bought, self.counts.clicks, 1)
            clicks = clicks * (1 - bought * (1 - _trust(shoppers)) * extra)
        if self.total.short_clicks:
            short = short - (1 - _trust(short)) * np.maximum(short - looks * click_rate, 0)
        return Counts(looks, clicks, short, shoppers, deep_looks, deep_clicks)

    def hold_down(self, appeals: Floats, credible: Counts, unclicked: Callable[[], Floats]) -> None:
        """Lower the appeals of the doubtful items. `unclicked` gives those without evidence."""
        if np.count_nonzero(self.doubtful_clicked):
            first_page_looks = credible.looks - credible.deep_looks
            trust = np.maximum(_trust(credible.shoppers), _trust(first_page_looks, MANY_LOOKS))
            rise = np.maximum(appeals - unclicked(), 0)
            appeals -= (self.doubtful_clicked & (credible.clicks > 0)) * (1 - trust) * rise
        if np.count_nonzero(self.doubtful[FIRST_PAGE:]):
            _keep_unproven_off_first_page(appeals, self.relevances, credible.shoppers)


def _trust(count: Floats, many: float = MANY_SHOPPERS) -> Floats:
    """The weight, from 0 to 1, of evidence from this many shoppers.

    It rises slowly at first, so that one shopper past `FEW_SHOPPERS` changes little.
    """
    return np.square(np.interp(count, (FEW_SHOPPERS, many), (0.0, 1.0)))


def _keep_unproven_off_first_page(appeals: Floats, relevances: Floats, shoppers: Floats) -> None:
    """Hold down the items that have low relevance and that few shoppers chose, if a page of others
    is far more relevant. The list must be longer than a page."""
    limits = np.maximum(MAX_RELEVANCE_RATIO * relevances, NOISE_FLOOR)  # As `passing_limit` has it.
    is_outranked = limits < np.sort(relevances)[-FIRST_PAGE]
    unproven = is_outranked & (relevances < LOW_RELEVANCE) & (shoppers < SHOPPERS_FOR_FIRST_PAGE)
    unproven[:FIRST_PAGE] = False
    ceiling = np.sort(appeals[~unproven])[-FIRST_PAGE] * (1 - NUDGE)
    np.minimum(appeals, ceiling, out=appeals, where=unproven)
