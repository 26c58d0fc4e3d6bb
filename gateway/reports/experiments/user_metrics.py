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
MAX_PURCHASE_VALUE = 1e12

Action = tuple[int, str, float | None]
"""A position on the page, an event's type and its value."""


class UserMetrics:
    """Collects each search's outcome for every metric. Add searches in order of time."""

    def __init__(self, *, interleaved: bool) -> None:
        self._interleaved = interleaved
        self._user_numbers: dict[Hashable, int] = {}
        self._sees_variant = array("b")
        self._latest_search = array("q")
        self._search_users = array("q")
        self._outcomes = array("d")
        """For each search, a value for each metric. NaN where it says nothing about one."""
        self._no_events = array("d", [nan if interleaved else 0.0] * len(METRICS))

    @property
    def searches(self) -> int:
        return len(self._search_users)

    @property
    def users(self) -> int:
        return len(self._user_numbers)

    @property
    def variant_users(self) -> int:
        return self._sees_variant.count(True)

    def add_split(
        self, user: Hashable, variant: bool, actions: Iterable[Action], *, later_page: bool = False
    ) -> None:
        """Add a page of a split test. A later page is part of the user's latest search."""
        if later_page and user in self._user_numbers:
            search = self._latest_search[self._user_numbers[user]]
        else:
            search = self._add_search(user, variant)
        for (metric, _), gain in _gains(actions).items():
            slot = search * len(METRICS) + METRICS.index(metric)
            self._outcomes[slot] = self._outcomes[slot] + gain if metric == "revenue" else 1

    def add_interleaved(self, user: Hashable, teams: str, actions: Iterable[Action]) -> None:
        """Add an interleaved page, which the side whose items gained more wins."""
        search = self._add_search(user, False)
        leads: dict[Metric, float] = {}
        for (metric, position), gain in _gains(actions).items():
            if sign := {CONTROL: -1, VARIANT: 1}.get(teams[position]):
                leads[metric] = leads.get(metric, 0) + sign * gain
        for metric, lead in leads.items():
            self._outcomes[search * len(METRICS) + METRICS.index(metric)] = (lead > 0) - (lead < 0)

    def estimate(self, metric: Metric, searches: int | None = None) -> Estimate:
        """Estimate from the first `searches`, or from all. Each user weighs the same."""
        outcomes = np.asarray(self._outcomes)[METRICS.index(metric) :: len(METRICS)][:searches]
        known = ~np.isnan(outcomes)
        users = np.asarray(self._search_users)[:searches][known]
        counts = np.bincount(users)
        present = np.flatnonzero(counts)
        means = np.bincount(users, outcomes[known])[present] / counts[present]
        if self._interleaved:
            return within_users(means, users.size)
        variant = np.asarray(self._sees_variant, dtype=bool)[present]
        return between_users(means[~variant], means[variant], users.size)

    def _add_search(self, user: Hashable, variant: bool) -> int:
        number = self._user_numbers.setdefault(user, len(self._user_numbers))
        if number == len(self._sees_variant):
            self._sees_variant.append(variant)
            self._latest_search.append(0)
        search = self._latest_search[number] = len(self._search_users)
        self._search_users.append(number)
        self._outcomes += self._no_events
        return search


def _gains(actions: Iterable[Action]) -> dict[tuple[Metric, int], float]:
    """An item counts once for each metric, however often its event was sent."""
    gains: dict[tuple[Metric, int], float] = {}
    for position, kind, value in actions:
        gains[METRIC_OF_EVENT[kind], position] = 1
        if kind == "purchase" and value:
            earlier = gains.get(("revenue", position), 0)
            gains["revenue", position] = max(earlier, min(value, MAX_PURCHASE_VALUE))
    return gains
