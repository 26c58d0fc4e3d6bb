"""Works out the search-quality report from the log."""

from datetime import date, timedelta
from statistics import NormalDist

import numpy as np
from numpy import ndarray as Rows
from numpy.typing import NDArray
from sqlalchemy import Connection

from gateway.reports.search_quality.report import (
    ContentGap,
    QualityGroup,
    QueryDecline,
    SearchQuality,
    Week,
)
from gateway.reports.search_quality.searches import read_searches
from gateway.storage.clock import DAY_S, HOUR_S

WEEK_S = 7 * DAY_S
FIRST_MONDAY = date(1970, 1, 5)
FIRST_MONDAY_S = 4 * DAY_S

MAX_LISTED = 20
MIN_SEARCHES = 20
FALSE_DISCOVERY_RATE = 0.05
# A content gap gets at most this share of the usual clicks, and falls short by this z-score.
MAX_GAP_CLICK_SHARE = 0.25
MIN_GAP_Z_SCORE = 3


def search_quality(
    connection: Connection, tenant: str, *, start: float = 0, by: str | None = None
) -> SearchQuality:
    """Report on a tenant's searches from `start`, in seconds since 1970.

    `by` is locale, pipeline, provider, policy_version, or the name of a request attribute.
    """
    searches = read_searches(connection, tenant, start, by)
    rows = searches.rows
    commonest = np.argsort(-np.bincount(rows["group"]), kind="stable")[: MAX_LISTED if by else 0]
    informative = _informative(rows)
    return SearchQuality(
        tenant=tenant,
        weeks=_weeks(rows),
        by=by,
        groups=[
            QualityGroup(value=searches.groups[group], weeks=_weeks(rows[rows["group"] == group]))
            for group in commonest
        ],
        worse=_declines(informative, searches.queries),
        gaps=_gaps(informative, searches.queries),
    )


def _weeks(rows: Rows) -> list[Week]:
    numbers, week = np.unique((rows["time"] - FIRST_MONDAY_S) // WEEK_S, return_inverse=True)
    sums = (np.bincount(week, values).tolist() for values in (None, rows["ndcg"] > 0, rows["ndcg"]))
    return [
        Week(
            monday=FIRST_MONDAY + timedelta(weeks=number),
            searches=searches,
            clicked=clicked,
            ndcg=round(total / clicked, 4) if clicked else None,
        )
        for number, searches, clicked, total in zip(numbers.tolist(), *sums, strict=True)
    ]


def _informative(rows: Rows) -> Rows:
    """Keep first pages from hours with feedback, and the best of a shopper's repeats in a day."""
    hours = rows["time"] // HOUR_S
    rows = rows[rows["first_page"] & (rows["empty"] | np.isin(hours, hours[rows["answered"]]))]
    keys = np.stack([rows["shopper"], rows["query"], (rows["time"] // DAY_S).astype(np.int64)])
    order = np.lexsort((-rows["ndcg"], *keys))
    is_first = np.ones(len(rows), np.bool_)
    is_first[1:] = np.diff(keys[:, order]).any(axis=0)
    return np.asarray(rows[order[is_first]])


def _sums(rows: Rows, values: Rows | None, queries: list[str]) -> NDArray[np.float64]:
    return np.bincount(rows["query"], values, len(queries)).astype(np.float64)


def _declines(rows: Rows, queries: list[str]) -> list[QueryDecline]:
    """Find queries that fell in the last seven days: z-tests, corrected by Benjamini-Hochberg."""
    is_late = rows["time"] > rows["time"].max(initial=0) - WEEK_S
    periods = rows[~is_late], rows[is_late]
    counts = np.array([_sums(part, None, queries) for part in periods])
    totals = np.array([_sums(part, part["ndcg"], queries) for part in periods])
    tested = np.flatnonzero(counts.min(axis=0) >= MIN_SEARCHES)
    counts, totals = counts[:, tested], totals[:, tested]
    before, after = totals / counts
    count = counts.sum(axis=0)
    squares = _sums(rows, rows["ndcg"] ** 2, queries)[tested]
    variance = np.maximum(squares / count - (totals.sum(axis=0) / count) ** 2, 1e-6)
    deviations = (after - before) / np.sqrt(variance * (1 / counts).sum(axis=0))
    p_values = np.array([NormalDist().cdf(value) for value in deviations])

    order = np.argsort(p_values)
    passing = p_values[order] * len(order) <= FALSE_DISCOVERY_RATE * np.arange(1, len(order) + 1)
    found = order[: np.flatnonzero(passing).max(initial=-1) + 1]
    loss = (before - after) * counts[1]
    return [
        QueryDecline(
            query=queries[tested[at]],
            searches=int(counts[1, at]),
            before=round(before[at], 4),
            after=round(after[at], 4),
            p_value=p_values[at],
        )
        for at in sorted(found, key=lambda at: -loss[at])[:MAX_LISTED]
    ]


def _gaps(rows: Rows, queries: list[str]) -> list[ContentGap]:
    searches, empty, clicked = (
        _sums(rows, values, queries) for values in (None, rows["empty"], rows["ndcg"] > 0)
    )
    usual = searches * clicked.sum() / max(searches.sum() - empty.sum(), 1)
    is_significant = usual - clicked > MIN_GAP_Z_SCORE * np.sqrt(usual)
    rarely_clicked = is_significant & (clicked <= MAX_GAP_CLICK_SHARE * usual)
    has_nothing = empty >= (1 - MAX_GAP_CLICK_SHARE) * searches
    found = np.flatnonzero((searches >= MIN_SEARCHES) & (rarely_clicked | has_nothing))
    return [
        ContentGap(
            query=queries[at],
            searches=int(searches[at]),
            empty=int(empty[at]),
            clicked=int(clicked[at]),
            usual_clicked=round(usual[at], 1),
        )
        for at in sorted(found, key=lambda at: -searches[at])[:MAX_LISTED]
    ]
