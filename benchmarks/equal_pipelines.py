"""Experiments on two equal pipelines, in which any winner is a false one.

Simulated shoppers' searches go into the sums that reports use, with no server between.
"""

import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.shoppers import Shoppers
from gateway.experiments.interleaving import team_draft
from gateway.reports.experiments.figures import to_effect
from gateway.reports.experiments.statistics import ALPHA
from gateway.reports.experiments.sums.moments import KEY, Sums, to_rows
from gateway.reports.experiments.sums.outcomes import interleaved_page, split_page
from gateway.reports.experiments.sums.users import ALL_TIME, EVERYONE, Search, UserSums

LOOK_EVERY_USERS = 100
PAGE = 10


class Scenario(NamedTuple):
    mode: str
    metric: str = "clicks"
    variant_share: float = 0.5
    returns: int = 2
    """Searches by earlier users, for each new user. A few of them make most."""
    huge_orders: float = 0
    """The share of purchases that are a thousand times the usual."""
    groups: int = 0
    """Of unequal size. With any, a winner in any one of them counts, and the overall one not."""


SCENARIOS = {
    "split, one search each": Scenario("split", returns=0),
    "split, heavy and returning users": Scenario("split"),
    "split 90:10, revenue": Scenario("split", "revenue", variant_share=0.1),
    "split, revenue with huge orders": Scenario("split", "revenue", huge_orders=0.01),
    "split 90:10, revenue with huge orders": Scenario("split", "revenue", 0.1, huge_orders=0.01),
    "split, any of 8 groups": Scenario("split", groups=8),
    "split 90:10, revenue, any of 8 groups": Scenario("split", "revenue", 0.1, groups=8),
    "interleave, any of 8 groups": Scenario("interleave", groups=8),
    "interleave, one search each": Scenario("interleave", returns=0),
    "interleave, heavy and returning users": Scenario("interleave"),
}


class Scorecard:
    """An experiment's sums, in memory."""

    def __init__(self, *, interleaved=False):
        self.searches, self._interleaved = 0, interleaved
        self._users = defaultdict(lambda: UserSums(0))
        self._moves = defaultdict(dict)
        self._rows = []

    def add(self, user, variant, tally, segments=()):
        self.searches += 1
        page = Search(0, segments, {self.searches: tally})
        self._users[user].add_page(self._moves[0, variant], page, is_later=False)

    def verdicts(self, metric, segments=(EVERYONE,)):
        rows = to_rows(self._moves)
        self._rows.append(rows[rows[:, KEY.index("step")] == ALL_TIME])
        self._moves.clear()
        rows, alpha = np.vstack(self._rows), ALPHA / len(segments)
        for segment in segments:
            sums = Sums.of(rows[rows[:, KEY.index("segment")] == segment])
            estimate = sums.estimate(metric, sums.cap(), interleaved=self._interleaved, alpha=alpha)
            yield to_effect(estimate).verdict


def names_a_winner(scenario, users, seed):
    """Whether any look, after every 100 users, has a verdict."""
    chance, shoppers = random.Random(f"users {seed}"), Shoppers(seed=seed)
    card = Scorecard(interleaved=scenario.mode == "interleave")
    traits, groups = [], range(1, scenario.groups + 1)

    def act(labels, keenness):
        clicked = shoppers.clicks(labels, keenness=keenness)
        bought = [place for place in clicked if chance.random() < 0.05]
        return [(place, "click", None) for place in clicked] + [
            (place, "purchase", value()) for place in bought
        ]

    def value():
        is_huge = scenario.huge_orders and chance.random() < scenario.huge_orders
        return chance.lognormvariate(3, 1.2) * (1000 if is_huge else 1)

    def search(user):
        variant, keenness, taste = traits[user]
        labels = chance.choices(range(4), k=PAGE)
        group = groups and chance.choices(groups, [1 / number for number in groups])
        if scenario.mode == "split":
            card.add(user, variant, split_page(act(labels, keenness)), group)
            return
        # The two lists differ, and are equally good over all users; each user has a favourite.
        lists = [
            sorted(range(PAGE), key=lambda item: 4 * chance.random() - labels[item] * weight)
            for weight in (1 + taste, 1 - taste)
        ]
        draft = team_draft(*lists, [chance.random() < 0.5 for _ in range(PAGE // 2)])
        actions = act([labels[item] for item in draft], keenness)
        card.add(user, False, interleaved_page("".join(draft.values()), actions), group)

    for user in range(users):
        variant = chance.random() < scenario.variant_share
        traits.append((variant, chance.lognormvariate(0, 0.8), chance.uniform(-1, 1)))
        search(user)
        for _ in range(scenario.returns):
            search(int(len(traits) * chance.random() ** 4))
        looks = len(traits) % LOOK_EVERY_USERS == 0
        if looks and set(card.verdicts(scenario.metric, groups or [EVERYONE])) != {"undecided"}:
            return True
    return False
