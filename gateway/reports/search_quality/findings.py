"""Finds the queries that got worse, and the content gaps, in their sums.

Sums are arrays by query, group and figure. The first group holds all of a query's searches.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from gateway.reports.search_quality.report import ContentGap, QueryDecline
from gateway.reports.search_quality.sums import (
    CLICKED,
    EMPTY,
    NDCG,
    NDCG_UNIT,
    SEARCHES,
    SQUARES,
    Matrix,
)

MAX_LISTED = 20
MIN_SEARCHES = 20
FALSE_DISCOVERY_RATE = 0.05
# A content gap gets at most this share of the usual clicks, and falls short by this z-score.
MAX_GAP_CLICK_SHARE = 0.25
MIN_GAP_Z_SCORE = 3

Texts = Callable[[list[int]], list[str]]
"""Gives the queries that are in these places."""


def can_compare(earlier: Matrix, recent: Matrix) -> Matrix:
    return np.asarray(np.minimum(earlier[..., SEARCHES], recent[..., SEARCHES]) >= MIN_SEARCHES)


def declines(earlier: Matrix, recent: Matrix, texts: Texts) -> list[list[QueryDecline]]:
    """For each group, the queries that fell: z-tests, corrected together by Benjamini-Hochberg."""
    queries, groups = np.nonzero(can_compare(earlier, recent))
    sums = np.stack([earlier[queries, groups], recent[queries, groups]])
    counts, totals = sums[..., SEARCHES], sums[..., NDCG] / NDCG_UNIT
    before, after = totals / counts
    count, squares = counts.sum(axis=0), sums[..., SQUARES].sum(axis=0) / NDCG_UNIT
    variance = np.maximum(squares / count - (totals.sum(axis=0) / count) ** 2, 1e-6)
    deviations = (after - before) / np.sqrt(variance * (1 / counts).sum(axis=0))
    p_values = np.array([*map(NormalDist().cdf, deviations.tolist())])

    order = np.argsort(p_values)
    passing = p_values[order] * len(order) <= FALSE_DISCOVERY_RATE * np.arange(1, len(order) + 1)
    found = np.sort(order[: np.flatnonzero(passing).max(initial=-1) + 1])
    found = found[np.argsort(((after - before) * counts[1])[found], kind="stable")]
    lists = (found[groups[found] == group][:MAX_LISTED] for group in range(earlier.shape[1]))
    return [
        [
            QueryDecline(
                query=query,
                searches=int(counts[1, at]),
                before=round(before[at], 4),
                after=round(after[at], 4),
                p_value=p_values[at],
            )
            for at, query in zip(listed, texts(queries[listed].tolist()), strict=True)
        ]
        for listed in lists
    ]


def gaps(whole: Matrix, judged: Matrix, click_rate: float, texts: Texts) -> list[ContentGap]:
    """One group's gaps, from its sums over all days, and over the days with feedback."""
    searches, empty, clicked = whole[:, SEARCHES], whole[:, EMPTY], judged[:, CLICKED]
    usual = judged[:, SEARCHES] * click_rate
    is_significant = usual - clicked > MIN_GAP_Z_SCORE * np.sqrt(usual)
    rarely_clicked = is_significant & (clicked <= MAX_GAP_CLICK_SHARE * usual)
    rarely_clicked &= judged[:, SEARCHES] >= MIN_SEARCHES
    has_nothing = (searches >= MIN_SEARCHES) & (empty >= (1 - MAX_GAP_CLICK_SHARE) * searches)
    found = np.flatnonzero(rarely_clicked | has_nothing)
    listed = found[np.argsort(-searches[found], kind="stable")][:MAX_LISTED].tolist()
    return [
        ContentGap(
            query=query,
            searches=int(searches[at]),
            empty=int(empty[at]),
            clicked=int(clicked[at]),
            usual_clicked=round(usual[at], 1),
        )
        for at, query in zip(listed, texts(listed), strict=True)
    ]
