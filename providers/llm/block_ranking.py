"""Ranks a long list by splitting it into overlapping blocks and merging their orders."""

import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

APPEARANCES = 3
MAX_BLOCKS = 50
# The weight of the incoming order in the merge, where one block's order has weight 1.
PRIOR_WEIGHT = 0.2
ROUNDS = 8

Verdict = Sequence[tuple[int, float]]
"""One block's answer: its items, each with a value that is higher for the better ones."""


def reach(block_size: int) -> int:
    """The longest list whose items can each appear in two blocks."""
    return MAX_BLOCKS * block_size // 2


def plan(count: int, block_size: int, seed: str) -> list[Sequence[int]]:
    """Blocks in which all items appear about equally often, each block in an order of its own."""
    if count <= block_size:
        return [range(count)]
    chance = random.Random(seed)
    blocks: list[Sequence[int]] = []
    deck: list[int] = []
    for _ in range(min(-(-APPEARANCES * count // block_size), MAX_BLOCKS)):
        block, deck = deck[:block_size], deck[block_size:]
        if short := block_size - len(block):
            fresh = chance.sample(range(count), count)
            drawn = [item for item in fresh if item not in block][:short]
            deck = [item for item in fresh if item not in drawn]
            block += drawn
        chance.shuffle(block)
        blocks.append(block)
    return blocks


def merge(count: int, verdicts: Sequence[Verdict]) -> list[int]:
    """All items, best first. One that no block judged stays at its incoming place."""
    strengths = _strengths(count, verdicts)
    judged = iter(sorted(strengths, key=lambda item: (-strengths[item], item)))
    return [next(judged) if place in strengths else place for place in range(count)]


def _strengths(count: int, verdicts: Sequence[Verdict]) -> dict[int, float]:
    """Rate each item: the mean, over its blocks, of the block's level plus its standing there."""
    standings: dict[int, list[tuple[int, float]]] = {}
    for block, verdict in enumerate(verdicts):
        values = sorted((value for _, value in verdict), reverse=True)
        for item, value in verdict:
            place = values.index(value) + (values.count(value) - 1) / 2
            standings.setdefault(item, []).append((block, _standing(place, len(values))))
    prior = {item: PRIOR_WEIGHT * _standing(item, count) for item in standings}
    levels = [0.0] * len(verdicts)
    for _ in range(ROUNDS):
        strengths = {
            item: (prior[item] + sum([levels[block] + standing for block, standing in seen]))
            / (PRIOR_WEIGHT + len(seen))
            for item, seen in standings.items()
        }
        levels = [fmean([strengths[item] for item, _ in verdict]) for verdict in verdicts]
    return strengths


def _standing(place: float, among: int) -> float:
    """Turn a place into a normal quantile, so that gaps near either end count for more."""
    return -NormalDist().inv_cdf((place + 0.5) / among)
