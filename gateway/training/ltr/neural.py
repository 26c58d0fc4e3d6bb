"""A small neural ranker, fitted in numpy by Adam."""

import warnings
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gateway.training.ltr.examples import Dataset, Indices
from policies.ltr.features import Floats, Matrix
from policies.ltr.rankers import (
    Embeddings,
    Network,
    network_inputs,
    sigmoid,
    signed_log,
    standardise,
)

Loss = Literal["pairwise", "pointwise"]
Weights = list[Matrix]
Batch = tuple[Indices, Callable[[Floats], Floats]]
"""Rows, and the loss's slope for each of them, given their scores."""

HIDDEN = 32
BATCH = 256
PASSES = 10
MIN_STEPS, MAX_STEPS = 300, 6000
RATE = 3e-3
DECAY = 0.1
VECTOR_DROPOUT = 0.5
"""The vectors outnumber the features, and would otherwise be learned by heart."""


# BLAS threads spin while they wait for each other, which on a busy machine is most of the time.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit_network(
    data: Dataset, searches: NDArray[np.bool_], embeddings: Embeddings, loss: Loss
) -> Network:
    chance, rows = np.random.default_rng(0), data.rows_of(searches)
    with warnings.catch_warnings(action="ignore"):  # A feature may be missing from every row.
        sample = signed_log(data.matrix[rows[:: len(rows) // 50_000 + 1]])
        centres = np.nan_to_num(np.nanmean(sample, axis=0))
        spreads = np.nan_to_num(np.nanstd(sample, axis=0))
    spreads[spreads < 1e-6] = 1

    features, width = len(centres), len(centres) + 1 + data.vectors.shape[1]
    starting = [
        chance.normal(0, width**-0.5, (width, HIDDEN)),
        np.zeros(HIDDEN),
        chance.normal(0, HIDDEN**-0.5, HIDDEN),
        np.zeros(1),
    ]
    weights = [array.astype(np.float32) for array in starting]
    draw = (_pairs if loss == "pairwise" else _points)(data, rows, chance)
    steps = min(max(PASSES * len(rows) // BATCH, MIN_STEPS), MAX_STEPS)
    adam = _Adam(weights)
    for step in range(steps):
        batch, slope = draw()
        queries, items = data.vectors[data.text_numbers[batch].T]
        inputs = network_inputs(standardise(data.matrix[batch], centres, spreads), queries, items)
        kept = chance.random(queries.shape, np.float32) >= VECTOR_DROPOUT
        inputs[:, features + 1 :] *= kept * np.float32(1 / (1 - VECTOR_DROPOUT))
        adam.step(gradients(weights, inputs, slope), RATE * (1 - step / steps))

    hidden, biases, output, offset = (array.astype(float).round(7).tolist() for array in weights)
    return Network(
        embeddings, centres.tolist(), spreads.tolist(), hidden, biases, output, offset[0]
    )


def gradients(weights: Weights, inputs: Matrix, slope: Callable[[Floats], Floats]) -> Weights:
    hidden, biases, output, offset = weights
    layer = np.maximum(inputs @ hidden + biases, 0)
    by_score = slope((layer @ output + offset).astype(float)).astype(inputs.dtype)
    by_layer = np.outer(by_score, output) * (layer > 0)
    return [
        inputs.T @ by_layer,
        by_layer.sum(axis=0),
        by_score @ layer,
        by_score.sum(keepdims=True),
    ]


def _points(data: Dataset, rows: Indices, chance: np.random.Generator) -> Callable[[], Batch]:
    """Cross-entropy against each item's gain, as a share of the greatest."""
    targets = data.gains / data.gains.max()

    def draw() -> Batch:
        batch = chance.choice(rows, BATCH)
        return batch, lambda scores: (sigmoid(scores) - targets[batch]) / BATCH

    return draw


def _pairs(data: Dataset, rows: Indices, chance: np.random.Generator) -> Callable[[], Batch]:
    """RankNet's loss on two items of one search, weighted by how much more the first gains."""
    gaining = rows[data.gains[rows] > 0]
    gaining = gaining if len(gaining) else rows

    def draw() -> Batch:
        better = chance.choice(gaining, BATCH)
        searches = data.starts.searchsorted(better, "right")
        other = chance.integers(data.starts[searches - 1], data.starts[searches])
        margins = np.maximum(data.gains[better] - data.gains[other], 0)

        def slope(scores: Floats) -> Floats:
            pull = margins / (margins.sum() or 1) * sigmoid(scores[BATCH:] - scores[:BATCH])
            return np.concatenate([-pull, pull])

        return np.concatenate([better, other]), slope

    return draw


class _Adam:
    """With decoupled weight decay. It changes the weights in place."""

    def __init__(self, weights: Weights) -> None:
        self._state = [(array, np.zeros_like(array), np.zeros_like(array)) for array in weights]
        self._steps = 0

    def step(self, gradients: Weights, rate: float) -> None:
        self._steps += 1
        unbiased = (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for (array, mean, square), gradient in zip(self._state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            array -= rate * (unbiased * mean / (np.sqrt(square) + 1e-8) + DECAY * array)
