"""Ranking a long list through short ones: overlapping blocks, and the merging of their orders."""

import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

APPEARANCES = 3
MOST_BLOCKS = 50
# The incoming order counts for this much of one block's opinion.
PRIOR_WEIGHT = 0.2
ROUNDS = 8

Verdict = Sequence[tuple[int, float]]
"""One block's answer: its items, each with a value that is higher for the better ones."""


def reach(block_size: int) -> int:
    """The longest list whose items can each appear in two blocks."""
    return MOST_BLOCKS * block_size // 2


def plan(count: int, block_size: int, seed: str) -> list[Sequence[int]]:
    """Blocks in which all items appear about equally often, each block in an order of its own."""
    if count <= block_size:
        return [range(count)]
    chance = random.Random(seed)
    blocks: list[Sequence[int]] = []
    deck: list[int] = []
    for _ in range(min(-(-APPEARANCES * count // block_size), MOST_BLOCKS)):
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
    """An item is as strong as the blocks that it was in, plus its standing within them."""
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
    """On a bell curve, where first is further from second than tenth is from eleventh."""
    return -NormalDist().inv_cdf((place + 0.5) / among)
