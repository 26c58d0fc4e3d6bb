"""Approximate nearest neighbours, by an inverted file index (IVF)."""

import numpy as np

from gateway.training.expansion.sessions import Ints
from gateway.training.expansion.vectors import SEED, Vectors, unit

CELL_SIZE = 2000
"""How many targets a cell holds, on average."""
CELLS_PER_TARGET = 3
"""A target belongs to its nearest few cells, so that borders part few neighbours."""
KMEANS_ROUNDS = 5
MAX_SIMILARITIES_IN_MEMORY = 2**22


def nearest(vectors: Vectors, targets: Vectors, count: int) -> tuple[Ints, Vectors]:
    """Return each vector's best targets and their dot products, best first, padded with 0."""
    centroids = _centroids(targets)
    homes = _exact(vectors, centroids, 1)[0][:, 0]
    joined = _exact(targets, centroids, CELLS_PER_TARGET)[0]
    places = np.zeros((len(vectors), count), np.int64)
    scores = np.zeros((len(vectors), count), np.float32)
    for cell in range(len(centroids)):
        queries = np.flatnonzero(homes == cell)
        members = np.flatnonzero((joined == cell).any(axis=1))
        if len(queries) and len(members):
            found, values = _exact(vectors[queries], targets[members], count)
            places[queries, : found.shape[1]] = members[found]
            scores[queries, : found.shape[1]] = values
    return places, scores


def _centroids(targets: Vectors) -> Vectors:
    """Find the cells' centroids by spherical k-means."""
    cells = len(targets) // CELL_SIZE + 1
    centroids = unit(np.random.default_rng(SEED).choice(targets, cells, replace=False))
    for _ in range(KMEANS_ROUNDS):
        np.add.at(centroids, _exact(targets, centroids, 1)[0][:, 0], targets)
        centroids = unit(centroids)
    return centroids


def _exact(vectors: Vectors, targets: Vectors, count: int) -> tuple[Ints, Vectors]:
    count, step = min(count, len(targets)), MAX_SIMILARITIES_IN_MEMORY // len(targets) + 1
    places, scores = [], []
    for start in range(0, len(vectors), step):
        products = vectors[start : start + step] @ targets.T
        best = np.argpartition(products, -count)[:, -count:]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(products, best, 1)), 1)
        places.append(best)
        scores.append(np.take_along_axis(products, best, 1))
    return np.concatenate(places), np.concatenate(scores)
