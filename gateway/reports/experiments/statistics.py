"""Confidence sequences: intervals that hold however often they are looked at.

Each is Robbins' normal-mixture boundary around a mean of one value for each
user. The boundary's clock counts searches, not users, since a user who returns moves their value
and so gives the estimate one more chance to stray.
"""

from math import exp, lgamma, log, sqrt
from typing import NamedTuple, Self

ALPHA = 0.05
SKEW_ALPHA = 0.001
MIN_USERS = 20
"""On each side. With fewer, one user can pass for a trend."""

# Tunes the sequential test's boundary: it is tightest after about eight times this many searches.
MIXTURE_SEARCHES = 100
SKEW_PRIOR_USERS = 20
# Sums that were added to and taken from many times are off by less than this.
ROUNDING = 1e-9


class Moments(NamedTuple):
    """Of one value for each user."""

    users: int
    searches: int
    total: float
    squares: float

    @classmethod
    def of(cls, users: float, searches: float, total: float, squares: float) -> Self:
        total, squares = (one if abs(one) > ROUNDING else 0.0 for one in (total, squares))
        return cls(int(users), int(searches), total, squares)

    @property
    def mean(self) -> float | None:
        return self.total / self.users if self.users else None

    @property
    def variance(self) -> float:
        spread = self.squares - self.total**2 / self.users
        return spread / (self.users - 1) if spread > ROUNDING * self.squares else 0.0


class Estimate(NamedTuple):
    control: float | None = None
    variant: float | None = None
    variance: float = 0
    """Of their difference. 0 while the data cannot bound it."""
    searches: int = 0
    alpha: float = ALPHA

    @property
    def difference(self) -> float | None:
        return None if self.control is None or self.variant is None else self.variant - self.control

    def radius(self, growth: float = 1) -> float | None:
        """Of the interval around the difference, with `growth` times the users and searches."""
        if not self.variance:
            return None
        clock = growth * self.searches / MIXTURE_SEARCHES
        return sqrt(self.variance / growth * (1 + 1 / clock) * log((1 + clock) / self.alpha**2))

    def p_value(self) -> float | None:
        """The least `alpha` at which the interval would exclude zero. It is valid at every look."""
        if not self.variance or self.difference is None:
            return None
        clock = self.searches / MIXTURE_SEARCHES
        evidence = self.difference**2 / self.variance / (1 + 1 / clock)
        return min(sqrt(1 + clock) * exp(-evidence / 2), 1.0)


def between_users(control: Moments, variant: Moments, alpha: float = ALPHA) -> Estimate:
    """Estimate a split test, in which each user saw one side."""
    if min(control.users, variant.users) < MIN_USERS:
        return Estimate(control.mean, variant.mean)
    both = Moments.of(*(one + other for one, other in zip(control, variant, strict=True)))
    # With rare events and sides of unequal size either variance alone can be far too small.
    apart = control.variance / control.users + variant.variance / variant.users
    pooled = both.variance * (1 / control.users + 1 / variant.users)
    return Estimate(control.mean, variant.mean, max(apart, pooled), both.searches, alpha)


def within_users(preferences: Moments, alpha: float = ALPHA) -> Estimate:
    """Estimate an interleaving, from preferences between -1 (control) and 1 (variant)."""
    if preferences.mean is None:
        return Estimate()
    share = (1 + preferences.mean) / 2
    # Taken around zero, so that a few users who happen to agree do not look like certainty.
    variance = preferences.squares / preferences.users**2 if preferences.users >= MIN_USERS else 0
    return Estimate(1 - share, share, variance, preferences.searches, alpha)


def is_skewed(control_users: int, variant_users: int, variant_share: float) -> bool:
    """Test for sample ratio mismatch, by a beta-binomial likelihood ratio valid at every look."""
    wins, losses = SKEW_PRIOR_USERS * variant_share, SKEW_PRIOR_USERS * (1 - variant_share)
    any_share = _log_beta(wins + variant_users, losses + control_users) - _log_beta(wins, losses)
    planned = variant_users * log(variant_share) + control_users * log(1 - variant_share)
    return any_share - planned > -log(SKEW_ALPHA)


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
