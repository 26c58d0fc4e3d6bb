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
    EmbeddingSource,
    Network,
    network_inputs,
    sigmoid,
    signed_log,
    standardise,
)

Loss = Literal["pairwise", "pointwise"]
Weights = list[Matrix]
Batch = tuple[Indices, Callable[[Floats], Floats]]
"""Rows, and the loss's gradient for each of them, given their scores."""

HIDDEN_UNITS = 32
BATCH_SIZE = 256
EPOCHS = 10
MIN_STEPS, MAX_STEPS = 300, 6000
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.1
VECTOR_DROPOUT = 0.5
"""The vectors outnumber the features, and would otherwise be overfitted."""


# BLAS threads spin while they wait for each other, which on a busy machine is most of the time.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit_network(
    data: Dataset, searches: NDArray[np.bool_], embeddings: EmbeddingSource, loss: Loss
) -> Network:
    rng, rows = np.random.default_rng(0), data.select_rows(searches)
    with warnings.catch_warnings(action="ignore"):  # A feature may be missing from every row.
        sample = signed_log(data.matrix[rows[:: len(rows) // 50_000 + 1]])
        centres = np.nan_to_num(np.nanmean(sample, axis=0))
        spreads = np.nan_to_num(np.nanstd(sample, axis=0))
    spreads[spreads < 1e-6] = 1

    features, width = len(centres), len(centres) + 1 + data.vectors.shape[1]
    starting = [
        rng.normal(0, width**-0.5, (width, HIDDEN_UNITS)),
        np.zeros(HIDDEN_UNITS),
        rng.normal(0, HIDDEN_UNITS**-0.5, HIDDEN_UNITS),
        np.zeros(1),
    ]
    weights = [array.astype(np.float32) for array in starting]
    draw = (_pairwise_batches if loss == "pairwise" else _pointwise_batches)(data, rows, rng)
    steps = min(max(EPOCHS * len(rows) // BATCH_SIZE, MIN_STEPS), MAX_STEPS)
    adam = _Adam(weights)
    for step in range(steps):
        batch, loss_gradient = draw()
        queries, items = data.vectors[data.text_numbers[batch].T]
        inputs = network_inputs(standardise(data.matrix[batch], centres, spreads), queries, items)
        kept = rng.random(queries.shape, np.float32) >= VECTOR_DROPOUT
        inputs[:, features + 1 :] *= kept * np.float32(1 / (1 - VECTOR_DROPOUT))
        adam.step(gradients(weights, inputs, loss_gradient), LEARNING_RATE * (1 - step / steps))

    hidden, biases, output, offset = (array.astype(float).round(7).tolist() for array in weights)
    return Network(
        embeddings, centres.tolist(), spreads.tolist(), hidden, biases, output, offset[0]
    )


def gradients(
    weights: Weights, inputs: Matrix, loss_gradient: Callable[[Floats], Floats]
) -> Weights:
    hidden, biases, output, offset = weights
    layer = np.maximum(inputs @ hidden + biases, 0)
    by_score = loss_gradient((layer @ output + offset).astype(float)).astype(inputs.dtype)
    by_layer = np.outer(by_score, output) * (layer > 0)
    return [
        inputs.T @ by_layer,
        by_layer.sum(axis=0),
        by_score @ layer,
        by_score.sum(keepdims=True),
    ]


def _pointwise_batches(
    data: Dataset, rows: Indices, rng: np.random.Generator
) -> Callable[[], Batch]:
    """Cross-entropy against each item's gain, as a share of the greatest."""
    targets = data.gains / data.gains.max()

    def draw() -> Batch:
        batch = rng.choice(rows, BATCH_SIZE)
        return batch, lambda scores: (sigmoid(scores) - targets[batch]) / BATCH_SIZE

    return draw


def _pairwise_batches(
    data: Dataset, rows: Indices, rng: np.random.Generator
) -> Callable[[], Batch]:
    """RankNet's loss on two items of one search, weighted by how much more the first gains."""
    gaining = rows[data.gains[rows] > 0]
    gaining = gaining if len(gaining) else rows

    def draw() -> Batch:
        better = rng.choice(gaining, BATCH_SIZE)
        searches = data.starts.searchsorted(better, "right")
        other = rng.integers(data.starts[searches - 1], data.starts[searches])
        margins = np.maximum(data.gains[better] - data.gains[other], 0)

        def loss_gradient(scores: Floats) -> Floats:
            wrong_order = sigmoid(scores[BATCH_SIZE:] - scores[:BATCH_SIZE])
            pull = margins / (margins.sum() or 1) * wrong_order
            return np.concatenate([-pull, pull])

        return np.concatenate([better, other]), loss_gradient

    return draw


class _Adam:
    """Adam with decoupled weight decay (AdamW). It changes the weights in place."""

    def __init__(self, weights: Weights) -> None:
        self._state = [(array, np.zeros_like(array), np.zeros_like(array)) for array in weights]
        self._steps = 0

    def step(self, gradients: Weights, rate: float) -> None:
        self._steps += 1
        unbiased = (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for (array, mean, square), gradient in zip(self._state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            array -= rate * (unbiased * mean / (np.sqrt(square) + 1e-8) + WEIGHT_DECAY * array)
