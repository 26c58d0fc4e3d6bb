"""Ranks a long list by splitting it into overlapping blocks and merging their orders."""

import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

APPEARANCES = 3
MAX_BLOCKS = 50
# The weight of the incoming order in the merge, where one block's order has weight 1.
PRIOR_WEIGHT = 0.2
ROUNDS = 8

BlockScores = Sequence[tuple[int, float]]
"""One block's answer: its items, each with a value that is higher for the better ones."""


def max_items(block_size: int) -> int:
    """The longest list whose items can each appear in two blocks."""
    return MAX_BLOCKS * block_size // 2


def plan(count: int, block_size: int, seed: str) -> list[Sequence[int]]:
    """Blocks in which all items appear about equally often, each block in an order of its own."""
    if count <= block_size:
        return [range(count)]
    rng = random.Random(seed)
    blocks: list[Sequence[int]] = []
    deck: list[int] = []
    for _ in range(min(-(-APPEARANCES * count // block_size), MAX_BLOCKS)):
        block, deck = deck[:block_size], deck[block_size:]
        if short := block_size - len(block):
            fresh = rng.sample(range(count), count)
            drawn = [item for item in fresh if item not in block][:short]
            deck = [item for item in fresh if item not in drawn]
            block += drawn
        rng.shuffle(block)
        blocks.append(block)
    return blocks


def merge(count: int, block_scores: Sequence[BlockScores]) -> list[int]:
    """All items, best first. One that no block judged stays at its incoming place."""
    strengths = _strengths(count, block_scores)
    judged = iter(sorted(strengths, key=lambda item: (-strengths[item], item)))
    return [next(judged) if place in strengths else place for place in range(count)]


def _strengths(count: int, block_scores: Sequence[BlockScores]) -> dict[int, float]:
    """Rate each item by the mean, over its blocks, of the block's level plus its quantile."""
    quantiles: dict[int, list[tuple[int, float]]] = {}
    for block, scored in enumerate(block_scores):
        values = sorted((value for _, value in scored), reverse=True)
        for item, value in scored:
            place = values.index(value) + (values.count(value) - 1) / 2
            quantiles.setdefault(item, []).append((block, _normal_quantile(place, len(values))))
    prior = {item: PRIOR_WEIGHT * _normal_quantile(item, count) for item in quantiles}
    levels = [0.0] * len(block_scores)
    for _ in range(ROUNDS):
        strengths = {
            item: (prior[item] + sum([levels[block] + quantile for block, quantile in seen]))
            / (PRIOR_WEIGHT + len(seen))
            for item, seen in quantiles.items()
        }
        levels = [fmean([strengths[item] for item, _ in scored]) for scored in block_scores]
    return strengths


def _normal_quantile(place: float, among: int) -> float:
    """Turn a place into a normal quantile, so that gaps near either end count for more."""
    return -NormalDist().inv_cdf((place + 0.5) / among)
