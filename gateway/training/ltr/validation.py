"""How much a ranker gains on queries that it was not trained on, and from which features."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gateway.environment.terminal import with_progress
from gateway.evaluation.significance import PairedTest, paired_test
from gateway.reports.measures import mean_measures, measure, ndcg
from gateway.training.ltr.examples import Dataset, Indices
from policies.ltr.features import Feature, Floats, Matrix
from policies.ltr.rankers import Network, Trees

Ranker = Trees | Network
Fit = Callable[[Dataset, NDArray[np.bool_]], Ranker]

FOLDS = 5
MAX_ROWS_FOR_EVERY_FOLD = 100_000
"""With more, one fold says enough."""
BATCH_ROWS = 1000
ROWS_FOR_IMPORTANCE = 5000
EMBEDDINGS = "embeddings"


@dataclass
class CrossValidation:
    folds: int
    queries: int
    before: dict[str, float]
    after: dict[str, float]
    gain: PairedTest
    """In nDCG@10."""


def cross_validate(data: Dataset, fit: Fit) -> CrossValidation:
    """Cross-validate, with all searches for one query in the same fold."""
    fold = np.random.default_rng(0).permutation(data.queries.max() + 1)[data.queries] % FOLDS
    folds = FOLDS if len(data.gains) <= MAX_ROWS_FOR_EVERY_FOLD else 1
    scores = np.zeros(len(data.gains))
    for number in with_progress(range(folds), "Validating"):
        rows = data.select_rows(fold == number)
        scores[rows] = _score_in_batches(fit(data, fold != number), data, rows)

    tested = np.flatnonzero(fold < folds)
    (before, old), (after, new) = (_measure(data, tested, one) for one in (scores * 0, scores))
    return CrossValidation(folds, len(old), before, after, paired_test(new.tolist(), old.tolist()))


def _measure(data: Dataset, searches: Indices, scores: Floats) -> tuple[dict[str, float], Floats]:
    """Return the mean measures, and each query's part in the mean nDCG."""
    values, weights, at_five = [], [], []
    for search in searches:
        span, outcome = slice(*data.starts[search : search + 2]), data.outcomes[search]
        order = np.argsort(-scores[span], kind="stable")
        returned = [*data.gains[span][order].tolist(), *outcome.below]
        values.append(ndcg(returned, outcome.ideal) * outcome.weight)
        weights.append(outcome.weight)
        at_five.append(measure(returned, outcome.ideal, 5))
    _, queries = np.unique(data.queries[searches], return_inverse=True)
    parts = np.bincount(queries, values) * (queries.max() + 1) / sum(weights)
    five = mean_measures(at_five)
    return {"nDCG@10": float(parts.mean()), "P@5": five.precision, "R@5": five.recall}, parts


def _score_in_batches(ranker: Ranker, data: Dataset, rows: Indices) -> Floats:
    parts = np.array_split(rows, len(rows) // BATCH_ROWS + 1)
    return np.concatenate([_score(ranker, data, data.matrix[part], part) for part in parts])


def _score(ranker: Ranker, data: Dataset, matrix: Matrix, rows: Indices) -> Floats:
    if isinstance(ranker, Trees):
        return ranker.score(matrix)
    return ranker.score(matrix, *data.vectors[data.text_numbers[rows].T])


def importance(ranker: Ranker, data: Dataset) -> dict[str, float]:
    """Compute permutation importance: how far shuffling a source's features moves the scores.

    It serves trees and networks alike. Moves that a whole search shares change no order, and do
    not count.
    """
    rng = np.random.default_rng(0)
    chosen = rng.random(len(data.outcomes)) < ROWS_FOR_IMPORTANCE / len(data.gains)
    rows, sizes = data.select_rows(chosen), np.diff(data.starts)[chosen]
    searches = np.repeat(np.arange(len(sizes)), sizes)
    matrix, shuffled = data.matrix[rows], rng.permutation(rows)
    usual = _score(ranker, data, matrix, rows)

    def mean_change(scores: Floats) -> float:
        change = scores - usual
        return float(abs(change - (np.bincount(searches, change) / sizes)[searches]).mean())

    moves = {}
    for name, columns in _by_source(data.features).items():
        changed = matrix.copy()
        changed[:, columns] = data.matrix[shuffled][:, columns]
        moves[name] = mean_change(_score(ranker, data, changed, rows))
    if isinstance(ranker, Network):
        moves[EMBEDDINGS] = mean_change(_score(ranker, data, matrix, shuffled))
    total = sum(moves.values()) or 1.0
    ranked = sorted(moves, key=lambda name: -moves[name])
    return {name: round(moves[name] / total, 4) for name in ranked if moves[name]}


def _by_source(features: Sequence[Feature]) -> dict[str, list[int]]:
    columns = defaultdict(list)
    for at, feature in enumerate(features):
        columns[f"{feature.source} ({feature.kind})"].append(at)
    return columns
