"""Divides the training pairs into the optimizer's steps."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from providers.local.inputs import ModelInput

PAIRS_PER_STEP = 48
MAX_LIST_PAIRS = 24
MAX_TOKENS = 4096
"""A step ends at this many, and a longer list is split, which bounds memory."""


class Pair(NamedTuple):
    windows: Sequence[ModelInput]
    """The query with the document, or with each of a long document's windows."""
    target: float
    """The relevance to learn, from 0 to 1."""


class PairList(NamedTuple):
    """Pairs that share a query."""

    pairs: Sequence[Pair]
    weight: float = 1.0

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for pair in self.pairs for window in pair.windows)


def epoch_steps(lists: Sequence[PairList], chance: random.Random) -> Iterator[list[PairList]]:
    """Every pair once, in random order."""
    parts = [part for one in lists for part in _split(one, chance)]
    chance.shuffle(parts)
    step: list[PairList] = []
    pairs = tokens = 0
    for part in parts:
        step.append(part)
        pairs, tokens = pairs + len(part.pairs), tokens + part.tokens
        if pairs >= PAIRS_PER_STEP or tokens >= MAX_TOKENS:
            yield step
            step, pairs, tokens = [], 0, 0
    if step:
        yield step


def _split(whole: PairList, chance: random.Random) -> list[PairList]:
    """Split a long list into short ones, each with its share of the relevant pairs."""
    size = len(whole.pairs)
    count = min(math.ceil(max(size / MAX_LIST_PAIRS, whole.tokens / MAX_TOKENS)), size // 2) or 1
    ordered = sorted(chance.sample(whole.pairs, size), key=lambda pair: pair.target)
    return [PairList(ordered[first::count], whole.weight) for first in range(count)]
