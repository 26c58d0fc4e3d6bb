"""Draws the query map: the commonest queries, clustered and laid out by t-SNE."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.training.expansion.vectors import SEED, Vectors
from policies.expansion.query_map import MAX_QUERIES, Cluster, MappedQuery, QueryMap

MIN_CLUSTER_SIMILARITY = 0.8
"""The least similarity to a cluster's commonest query."""
MAX_CLUSTER_SIZE = 8
STEPS = 300


def draw_map(queries: Sequence[str], frequencies: Sequence[int], vectors: Vectors) -> QueryMap:
    """Draw the map of distinct queries, given the commonest first."""
    groups = _leader_clusters(vectors)
    groups.sort(key=lambda group: -sum(frequencies[at] for at in group))
    cluster_numbers = {at: number for number, group in enumerate(groups) for at in group}
    shown = sorted(cluster_numbers)
    points = _tsne(vectors[shown]).round(4).tolist()
    return QueryMap(
        [
            MappedQuery(queries[at], x, y, cluster_numbers[at], frequencies[at])
            for at, (x, y) in zip(shown, points, strict=True)
        ],
        [Cluster(queries[one[0]], len(one), sum(frequencies[at] for at in one)) for one in groups],
    )


def _leader_clusters(vectors: Vectors) -> list[list[int]]:
    """Cluster each commonest free query with those like it, however rare, to fill the map."""
    free, room, groups = np.ones(len(vectors), bool), MAX_QUERIES, []
    while room and free.any():
        alike = vectors @ vectors[free.argmax()] >= MIN_CLUSTER_SIMILARITY
        alike[free.argmax()] = True
        groups.append(np.flatnonzero(free & alike)[: min(room, MAX_CLUSTER_SIZE)].tolist())
        free &= ~alike
        room -= len(groups[-1])
    return groups


def _tsne(vectors: Vectors) -> NDArray[np.float64]:
    """t-SNE, exact and with one bandwidth: enough for a few hundred points."""
    if len(vectors) < 2:
        return np.full((len(vectors), 2), 0.5)
    affinities = np.exp(10 * (vectors @ vectors.T - 1))
    np.fill_diagonal(affinities, 0)
    affinities /= affinities.sum(axis=1, keepdims=True)
    affinities = (affinities + affinities.T) / 2
    points = np.random.default_rng(SEED).normal(0, 0.01, (len(vectors), 2)).astype(np.float32)
    momentum = np.zeros_like(points)
    for step in range(STEPS):
        across, down = (np.subtract.outer(axis, axis) for axis in points.T)
        near = 1 / (1 + across**2 + down**2)
        np.fill_diagonal(near, 0)
        exaggeration = 4 if step < STEPS // 3 else 1
        pull = (exaggeration * affinities - near * (len(points) / near.sum())) * near
        momentum = 0.8 * momentum + 0.2 * (pull @ points - pull.sum(axis=1, keepdims=True) * points)
        points += momentum
    spread: NDArray[np.float64] = (points - points.min(axis=0)).astype(np.float64)
    return spread / max(float(spread.max()), 1e-9)
