"""Each vector's nearest among others, without comparing all of a large set with all."""

import numpy as np

from gateway.training.expansion.sessions import Ints
from gateway.training.expansion.vectors import SEED, Vectors, unit

CELL = 2000
"""How many targets a cell holds, on average."""
CELLS_JOINED = 3
"""A target belongs to its nearest few cells, so that borders part few neighbours."""
ROUNDS = 5
BLOCK = 2**22
"""Similarities in memory at a time."""


def nearest(vectors: Vectors, targets: Vectors, count: int) -> tuple[Ints, Vectors]:
    """The targets with the highest dot products, highest first, and those; 0 if they run out."""
    centres = _centres(targets)
    homes = _exact(vectors, centres, 1)[0][:, 0]
    joined = _exact(targets, centres, CELLS_JOINED)[0]
    places = np.zeros((len(vectors), count), np.int64)
    scores = np.zeros((len(vectors), count), np.float32)
    for cell in range(len(centres)):
        asking, members = (
            np.flatnonzero(homes == cell),
            np.flatnonzero((joined == cell).any(axis=1)),
        )
        if len(asking) and len(members):
            found, values = _exact(vectors[asking], targets[members], count)
            places[asking, : found.shape[1]] = members[found]
            scores[asking, : found.shape[1]] = values
    return places, scores


def _centres(targets: Vectors) -> Vectors:
    """By k-means on the sphere."""
    cells = len(targets) // CELL + 1
    centres = unit(np.random.default_rng(SEED).choice(targets, cells, replace=False))
    for _ in range(ROUNDS):
        np.add.at(centres, _exact(targets, centres, 1)[0][:, 0], targets)
        centres = unit(centres)
    return centres


def _exact(vectors: Vectors, targets: Vectors, count: int) -> tuple[Ints, Vectors]:
    count, step = min(count, len(targets)), BLOCK // len(targets) + 1
    places, scores = [], []
    for start in range(0, len(vectors), step):
        products = vectors[start : start + step] @ targets.T
        best = np.argpartition(products, -count)[:, -count:]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(products, best, 1)), 1)
        places.append(best)
        scores.append(np.take_along_axis(products, best, 1))
    return np.concatenate(places), np.concatenate(scores)
