"""Experiments on two equal pipelines, in which any winner is a false one.

Simulated shoppers' searches go into the scorecard that reports use, with no server between.
"""

import random
from typing import NamedTuple

from benchmarks.shoppers import Shoppers
from gateway.experiments.interleaving import team_draft
from gateway.reports.experiments.analysis import to_effect
from gateway.reports.experiments.user_metrics import UserMetrics

LOOK_EVERY_USERS = 100
PAGE = 10


class Scenario(NamedTuple):
    mode: str
    metric: str = "clicks"
    variant_share: float = 0.5
    returns: int = 2
    """Searches by earlier users, for each new user. A few of them make most."""


SCENARIOS = {
    "split, one search each": Scenario("split", returns=0),
    "split, heavy and returning users": Scenario("split"),
    "split 90:10, revenue": Scenario("split", "revenue", variant_share=0.1),
    "interleave, one search each": Scenario("interleave", returns=0),
    "interleave, heavy and returning users": Scenario("interleave"),
}


def names_a_winner(scenario, users, seed):
    """Whether any look, after every 100 users, has a verdict."""
    chance, shoppers = random.Random(f"users {seed}"), Shoppers(seed=seed)
    card = UserMetrics(interleaved=scenario.mode == "interleave")
    traits = []

    def search(user):
        variant, keenness, taste = traits[user]
        labels = chance.choices(range(4), k=PAGE)
        if scenario.mode == "split":
            card.add_split(user, variant, _actions(shoppers, labels, keenness, chance))
            return
        # The two lists differ, and are equally good over all users; each user has a favourite.
        lists = [
            sorted(range(PAGE), key=lambda item: 4 * chance.random() - labels[item] * weight)
            for weight in (1 + taste, 1 - taste)
        ]
        draft = team_draft(*lists, [chance.random() < 0.5 for _ in range(PAGE // 2)])
        actions = _actions(shoppers, [labels[item] for item in draft], keenness, chance)
        card.add_interleaved(user, "".join(draft.values()), actions)

    for user in range(users):
        variant = chance.random() < scenario.variant_share
        traits.append((variant, chance.lognormvariate(0, 0.8), chance.uniform(-1, 1)))
        search(user)
        for _ in range(scenario.returns):
            search(int(len(traits) * chance.random() ** 4))
        looks = len(traits) % LOOK_EVERY_USERS == 0
        if looks and to_effect(card.estimate(scenario.metric)).verdict != "undecided":
            return True
    return False


def _actions(shoppers, labels, keenness, chance):
    clicked = shoppers.clicks(labels, keenness=keenness)
    bought = [place for place in clicked if chance.random() < 0.05]
    return [(place, "click", None) for place in clicked] + [
        (place, "purchase", chance.lognormvariate(3, 1.2)) for place in bought
    ]
