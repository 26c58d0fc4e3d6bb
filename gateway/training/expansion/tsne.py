"""The commonest queries, grouped and laid out on a plane."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.training.expansion.vectors import SEED, Vectors
from policies.expansion.query_map import MAX_QUERIES, Cluster, MappedQuery, QueryMap

SAME_CLUSTER = 0.8
"""The least similarity to a cluster's commonest query."""
MAX_CLUSTER = 8
STEPS = 300


def draw_map(queries: Sequence[str], frequencies: Sequence[int], vectors: Vectors) -> QueryMap:
    """From different queries, the commonest first."""
    groups = _groups(vectors)
    groups.sort(key=lambda group: -sum(frequencies[at] for at in group))
    cluster_of = {at: number for number, group in enumerate(groups) for at in group}
    shown = sorted(cluster_of)
    points = _laid_out(vectors[shown]).round(4).tolist()
    return QueryMap(
        [
            MappedQuery(queries[at], x, y, cluster_of[at], frequencies[at])
            for at, (x, y) in zip(shown, points, strict=True)
        ],
        [Cluster(queries[one[0]], len(one), sum(frequencies[at] for at in one)) for one in groups],
    )


def _groups(vectors: Vectors) -> list[list[int]]:
    """The commonest query that is left takes those like it, however rare, until the map is full."""
    free, room, groups = np.ones(len(vectors), bool), MAX_QUERIES, []
    while room and free.any():
        alike = vectors @ vectors[free.argmax()] >= SAME_CLUSTER
        alike[free.argmax()] = True
        groups.append(np.flatnonzero(free & alike)[: min(room, MAX_CLUSTER)].tolist())
        free &= ~alike
        room -= len(groups[-1])
    return groups


def _laid_out(vectors: Vectors) -> NDArray[np.float64]:
    """t-SNE, exact and with one bandwidth: enough for a few hundred points."""
    if len(vectors) < 2:
        return np.full((len(vectors), 2), 0.5)
    wanted = np.exp(10 * (vectors @ vectors.T - 1))
    np.fill_diagonal(wanted, 0)
    wanted /= wanted.sum(axis=1, keepdims=True)
    wanted = (wanted + wanted.T) / 2
    points = np.random.default_rng(SEED).normal(0, 0.01, (len(vectors), 2)).astype(np.float32)
    speed = np.zeros_like(points)
    for step in range(STEPS):
        across, down = (np.subtract.outer(axis, axis) for axis in points.T)
        near = 1 / (1 + across**2 + down**2)
        np.fill_diagonal(near, 0)
        exaggeration = 4 if step < STEPS // 3 else 1
        pull = (exaggeration * wanted - near * (len(points) / near.sum())) * near
        speed = 0.8 * speed + 0.2 * (pull @ points - pull.sum(axis=1, keepdims=True) * points)
        points += speed
    spread: NDArray[np.float64] = (points - points.min(axis=0)).astype(np.float64)
    return spread / max(float(spread.max()), 1e-9)
