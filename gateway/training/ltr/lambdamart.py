"""LambdaMART, fitted by LightGBM and kept as plain trees."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from gateway.training.ltr.examples import Dataset
from policies.ltr.features import ANY_TEXT, Feature
from policies.ltr.rankers import MAX_LEAVES, Split, Trees

TREES = 200
GAIN_LEVELS = 1000
# Shallow trees, small steps and a share of the features each: few queries are judged, and
# clicks are noisy. The same data always gives the same trees.
SETTINGS = {
    "objective": "lambdarank",
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.05,
    "feature_fraction": 0.7,
    "lambda_l2": 1.0,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    # Its threads spin while they wait for each other, so beside a server several are far slower.
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
}
MONOTONE_FEATURES = {
    "order": ("value", "behind"),
    "stage": ("value", "behind", "place"),
    "clicks": ("lift",),
    "text": ("words", "rare", "behind", "prefixes", "phrase", "coverage"),
}
"""More of these never lowers an item, so the model stays sane on searches unlike its own."""


def fit_trees(data: Dataset, searches: NDArray[np.bool_]) -> Trees:
    rows, sizes = data.select_rows(searches), np.diff(data.starts)[searches]
    weights = np.array([outcome.weight for outcome in data.outcomes])[searches]
    gains = data.gains[rows]
    # LightGBM takes whole labels, and a table of what each one gains.
    step = data.gains.max() / GAIN_LEVELS
    levels, labels = np.unique(np.ceil(gains / step), return_inverse=True)
    settings = SETTINGS | {
        "label_gain": levels.tolist(),
        "min_data_in_leaf": min(max(len(rows) // 500, 20), 500, len(rows) // 8 + 1),
        "monotone_constraints": [
            int(f.aspect in MONOTONE_FEATURES.get(f.kind, ())) for f in data.features
        ],
    }
    table = lightgbm.Dataset(
        data.matrix[rows], labels, group=sizes, weight=np.repeat(weights / weights.mean(), sizes)
    )
    booster = lightgbm.train(settings, table, TREES)
    return Trees([_node(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]])


def _node(dumped: dict[str, Any]) -> Split | float:
    if "leaf_value" in dumped:
        return float(dumped["leaf_value"])
    low, high = _node(dumped["left_child"]), _node(dumped["right_child"])
    return Split(dumped["split_feature"], float(dumped["threshold"]), low, high)


def prune_features(trees: Trees, features: list[Feature]) -> tuple[Trees, list[Feature]]:
    """Drop the features that no tree tests, which serving then need not compute."""
    kept: dict[Feature, int] = {}

    def renumber(node: Split | float) -> Split | float:
        if not isinstance(node, Split):
            return node
        number = kept.setdefault(features[node.feature], len(kept))
        return Split(number, node.threshold, renumber(node.low), renumber(node.high))

    trees = Trees(list(map(renumber, trees.trees)))
    if any(feature.source == ANY_TEXT for feature in kept):  # It sums up every text field.
        for feature in features:
            if (feature.kind, feature.aspect) == ("text", "words"):
                kept.setdefault(feature, len(kept))
    return trees, list(kept) or features[:1]
