import lightgbm
import numpy as np
import pytest

from gateway.training.ltr import lambdamart
from gateway.training.ltr.examples import Dataset, Outcome
from gateway.training.ltr.neural import gradients
from gateway.training.ltr.validation import cross_validate
from policies.ltr.features import ANY_TEXT, MISSING, Feature
from policies.ltr.rankers import Split, Trees


def dataset(matrix, gains, queries):
    size = len(gains) // len(queries)
    features = [Feature("number", f"item.f{at}", "value") for at in range(matrix.shape[1])]
    outcomes = [Outcome(one, one) for one in gains.reshape(-1, size).tolist()]
    starts = np.arange(0, len(gains) + 1, size)
    return Dataset(features, matrix.astype(np.float32), gains, starts, outcomes, queries, [], None)


def test_trees_score_exactly_as_lightgbm_does(monkeypatch):
    chance, boosters, train = np.random.default_rng(0), [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *a: boosters.append(train(*a)) or boosters[0])
    matrix = chance.normal(size=(2000, 5)) * [1, 1e-6, 1e9, 1, 1]
    gains = (matrix[:, :3] > 0).sum(axis=1).astype(float)
    matrix[chance.random(matrix.shape) < 0.2] = MISSING
    data = dataset(matrix, gains, np.arange(200))
    trees = lambdamart.fit_trees(data, np.ones(200, bool))
    expected = boosters[0].predict(data.matrix)
    assert trees.score(data.matrix) == pytest.approx(expected, abs=1e-9)

    trees, kept = lambdamart.prune_features(trees, data.features)
    columns = [data.features.index(feature) for feature in kept]
    assert trees.score(data.matrix[:, columns]) == pytest.approx(expected, abs=1e-9)


def test_pruning_keeps_the_fields_that_any_text_sums_up():
    features = [Feature("text", source, "words") for source in ("item.a", "item.b", ANY_TEXT)]
    assert set(lambdamart.prune_features(Trees([Split(2, 0.5, 0.0, 1.0)]), features)[1]) == set(
        features
    )


def test_what_is_learned_by_heart_is_no_gain():
    """Each query is searched ten times, with labels that no other query can tell."""
    chance = np.random.default_rng(0)
    matrix = np.tile(chance.normal(size=(150, 4)), (10, 1))
    gains = np.tile(chance.integers(0, 2, 150), 10).astype(float)
    by_query = cross_validate(
        dataset(matrix, gains, np.tile(np.arange(30), 10)), lambdamart.fit_trees
    )
    by_search = cross_validate(dataset(matrix, gains, np.arange(300)), lambdamart.fit_trees)
    assert (by_query.gain.verdict, by_search.gain.verdict) == ("undecided", "better")


def test_the_networks_gradients_are_its_slopes():
    chance = np.random.default_rng(0)
    weights = [chance.normal(size=shape) for shape in ((3, 4), 4, 4, 1)]
    inputs = chance.normal(size=(6, 3))

    def loss():
        hidden, biases, output, offset = weights
        return ((np.maximum(inputs @ hidden + biases, 0) @ output + offset) ** 2).sum() / 2

    for array, gradient in zip(weights, gradients(weights, inputs, lambda s: s), strict=True):
        for at in np.ndindex(array.shape):
            before = loss()
            array[at] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[at], abs=1e-3)
