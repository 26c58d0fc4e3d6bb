"""What shoppers did in each search of an experiment, averaged for each user."""

from array import array
from collections.abc import Hashable, Iterable
from math import nan
from typing import get_args

import numpy as np

from gateway.experiments.exposure import CONTROL, VARIANT
from gateway.reports.experiments.statistics import Estimate, between_users, within_users
from policies.experiments import METRIC_OF_EVENT, Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
# Far above any real order. It keeps a shop's nonsense from overflowing a variance.
DEAREST_PURCHASE = 1e12

Action = tuple[int, str, float | None]
"""A position on the page, an event's type and its value."""


class UserMetrics:
    """Searches must be added in the order of time."""

    def __init__(self, *, interleaved: bool) -> None:
        self._interleaved = interleaved
        self._numbers: dict[Hashable, int] = {}
        self._sees_variant = array("b")
        self._latest_search = array("q")
        self._user_of = array("q")
        self._outcomes = array("d")
        """For each search, a value for each metric. NaN where it says nothing about one."""
        self._uneventful = array("d", [nan if interleaved else 0.0] * len(METRICS))

    @property
    def searches(self) -> int:
        return len(self._user_of)

    @property
    def users(self) -> int:
        return len(self._numbers)

    @property
    def variant_users(self) -> int:
        return self._sees_variant.count(True)

    def add_split(
        self, user: Hashable, variant: bool, actions: Iterable[Action], *, later_page: bool = False
    ) -> None:
        """A later page is part of the user's latest search."""
        if later_page and user in self._numbers:
            search = self._latest_search[self._numbers[user]]
        else:
            search = self._begin(user, variant)
        for (metric, _), gain in _gains(actions).items():
            slot = search * len(METRICS) + METRICS.index(metric)
            self._outcomes[slot] = self._outcomes[slot] + gain if metric == "revenue" else 1

    def add_interleaved(self, user: Hashable, teams: str, actions: Iterable[Action]) -> None:
        """The page goes to the side whose items gained more."""
        search = self._begin(user, False)
        leads: dict[Metric, float] = {}
        for (metric, position), gain in _gains(actions).items():
            if sign := {CONTROL: -1, VARIANT: 1}.get(teams[position]):
                leads[metric] = leads.get(metric, 0) + sign * gain
        for metric, lead in leads.items():
            self._outcomes[search * len(METRICS) + METRICS.index(metric)] = (lead > 0) - (lead < 0)

    def estimate(self, metric: Metric, searches: int | None = None) -> Estimate:
        """From the first so many searches, or from all. Each user weighs the same."""
        outcomes = np.asarray(self._outcomes)[METRICS.index(metric) :: len(METRICS)][:searches]
        telling = ~np.isnan(outcomes)
        users = np.asarray(self._user_of)[:searches][telling]
        counts = np.bincount(users)
        present = np.flatnonzero(counts)
        means = np.bincount(users, outcomes[telling])[present] / counts[present]
        if self._interleaved:
            return within_users(means, users.size)
        variant = np.asarray(self._sees_variant, dtype=bool)[present]
        return between_users(means[~variant], means[variant], users.size)

    def _begin(self, user: Hashable, variant: bool) -> int:
        number = self._numbers.setdefault(user, len(self._numbers))
        if number == len(self._sees_variant):
            self._sees_variant.append(variant)
            self._latest_search.append(0)
        search = self._latest_search[number] = len(self._user_of)
        self._user_of.append(number)
        self._outcomes += self._uneventful
        return search


def _gains(actions: Iterable[Action]) -> dict[tuple[Metric, int], float]:
    """An item counts once for each metric, however often its event was sent."""
    gains: dict[tuple[Metric, int], float] = {}
    for position, kind, value in actions:
        gains[METRIC_OF_EVENT[kind], position] = 1
        if kind == "purchase" and value:
            earlier = gains.get(("revenue", position), 0)
            gains["revenue", position] = max(earlier, min(value, DEAREST_PURCHASE))
    return gains
