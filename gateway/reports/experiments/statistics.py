"""Confidence sequences: intervals that hold however often they are looked at.

Each is Robbins' normal-mixture boundary around a mean of one value for each
user. The boundary's clock counts searches, not users, since a user who returns moves their value
and so gives the estimate one more chance to stray.
"""

from math import lgamma, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
SKEW_ALPHA = 0.001
MIN_USERS = 20
"""On each side. With fewer, one user can pass for a trend."""

# Tunes the sequential test's boundary: it is tightest after about eight times this many searches.
MIXTURE_SEARCHES = 100
SKEW_PRIOR_USERS = 20

Values = NDArray[np.float64]


class Estimate(NamedTuple):
    control: float | None = None
    variant: float | None = None
    radius: float | None = None
    """Of the interval around their difference. None while the data cannot bound it."""


def between_users(control: Values, variant: Values, searches: int) -> Estimate:
    """Estimate a split test, in which each user saw one side."""
    means = [float(side.mean()) if side.size else None for side in (control, variant)]
    if min(control.size, variant.size) < MIN_USERS:
        return Estimate(*means)
    # With rare events and sides of unequal size either variance alone can be far too small.
    apart = control.var(ddof=1) / control.size + variant.var(ddof=1) / variant.size
    pooled = np.concatenate([control, variant]).var(ddof=1) * (1 / control.size + 1 / variant.size)
    return Estimate(means[0], means[1], _radius(max(apart, pooled), searches))


def within_users(preferences: Values, searches: int) -> Estimate:
    """Estimate an interleaving, from preferences between -1 (control) and 1 (variant)."""
    if not preferences.size:
        return Estimate()
    share = (1 + float(preferences.mean())) / 2
    # Taken around zero, so that a few users who happen to agree do not look like certainty.
    variance = float(np.square(preferences).mean()) / preferences.size
    enough = preferences.size >= MIN_USERS
    return Estimate(1 - share, share, _radius(variance, searches) if enough else None)


def is_skewed(control_users: int, variant_users: int, variant_share: float) -> bool:
    """Test for sample ratio mismatch, by a beta-binomial likelihood ratio valid at every look."""
    wins, losses = SKEW_PRIOR_USERS * variant_share, SKEW_PRIOR_USERS * (1 - variant_share)
    any_share = _log_beta(wins + variant_users, losses + control_users) - _log_beta(wins, losses)
    planned = variant_users * log(variant_share) + control_users * log(1 - variant_share)
    return any_share - planned > -log(SKEW_ALPHA)


def _radius(variance: float, searches: int) -> float | None:
    if variance < 1e-24:  # Users who all did the same, apart from rounding.
        return None
    clock = searches / MIXTURE_SEARCHES
    return sqrt(variance * (1 + 1 / clock) * log((1 + clock) / ALPHA**2))


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
