"""The two kinds of ranker, as they are stored, and how each scores. Both need only numpy."""

from functools import cached_property

import msgspec
import numpy as np

from policies.ltr.features import MISSING, Floats, Matrix

MAX_LEAVES = 16


class Split(msgspec.Struct, array_like=True):
    feature: int
    threshold: float
    """A value up to this goes to `low`."""
    low: "Split | float"
    high: "Split | float"


class Trees(msgspec.Struct, tag="lambdamart", dict=True):
    """An item's score is the sum of the leaves that it reaches."""

    trees: list[Split | float]

    def check(self, features: int) -> None:
        tested, _, _, leaves = self._tables
        if not self.trees or not np.isfinite(leaves.sum()):
            raise ValueError("its trees have no usable leaves")
        if tested.min() < 0 or tested.max() >= features:
            raise ValueError("a tree tests a feature that it does not list")

    def score(self, matrix: Matrix) -> Floats:
        """Score by QuickScorer (Lucchese et al., SIGIR 2015), which suits numpy.

        Every test of every tree is made at once. A test that sends an item high rules out the
        leaves on its low side, and the first leaf that none rules out is the one reached.
        """
        tested, thresholds, low_leaves, leaves = self._tables
        goes_high = np.ascontiguousarray(matrix.T)[tested] > thresholds
        ruled_out = np.bitwise_or.reduce(goes_high * low_leaves, axis=0)
        reached = np.bitwise_count(ruled_out & ~(ruled_out + 1))
        first = np.arange(0, leaves.size, MAX_LEAVES)[:, None]
        return np.asarray(leaves.take(first + reached).sum(axis=0))

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, Floats]:
        shape = MAX_LEAVES - 1, len(self.trees)
        tested, thresholds = np.zeros(shape, np.intp), np.zeros(shape)
        low_leaves = np.zeros(shape, np.uint16)
        leaves = np.zeros((len(self.trees), MAX_LEAVES))

        def add(tree: int, node: Split | float, first: int) -> int:
            """Number the node's leaves from `first`, and return the next number."""
            if not isinstance(node, Split):
                leaves[tree, first] = node
                return first + 1
            middle = add(tree, node.low, first)
            at = middle - 1, tree
            tested[at], thresholds[at] = node.feature, node.threshold
            low_leaves[at] = (1 << middle) - (1 << first)
            return add(tree, node.high, middle)

        try:
            for tree, root in enumerate(self.trees):
                add(tree, root, 0)
        except (IndexError, OverflowError):
            raise ValueError(f"a tree has more than {MAX_LEAVES} leaves") from None
        # Rounded down, so that comparing in single precision decides as the trainer did.
        single = thresholds.clip(-3e38, 3e38).astype(np.float32)
        single = np.where(single > thresholds, np.nextafter(single, np.float32(-np.inf)), single)
        return tested, single[..., None], low_leaves[..., None], leaves


class EmbeddingSource(msgspec.Struct):
    provider: str
    model: str
    fields: list[str]


class Network(msgspec.Struct, tag="neural", dict=True):
    """One hidden layer over the features and the product of the query's and the item's vectors."""

    embeddings: EmbeddingSource
    centres: list[float]
    spreads: list[float]
    """With `centres`, these standardise each feature's `signed_log`."""
    hidden: list[list[float]]
    biases: list[float]
    output: list[float]
    offset: float

    def check(self, features: int) -> None:
        centres, spreads, hidden, biases, output = self._arrays
        if not (
            len(centres) == len(spreads) == features < len(hidden) - 1
            and hidden.shape[1:] == biases.shape == output.shape
            and spreads.all()
            and all(np.isfinite(array).all() for array in self._arrays)
        ):
            raise ValueError("its weights do not fit together")

    def score(self, matrix: Matrix, queries: Matrix, items: Matrix) -> Floats:
        centres, spreads, hidden, biases, output = self._arrays
        inputs = network_inputs(standardise(matrix, centres, spreads), queries, items)
        # `einsum` keeps so small a product off BLAS, whose threads would spin on after it.
        layer = np.maximum(np.einsum("ri,ih->rh", inputs, hidden) + biases, 0)
        return np.asarray((layer * output).sum(axis=1, dtype=float) + self.offset)

    @cached_property
    def _arrays(self) -> tuple[Matrix, ...]:
        stored = self.centres, self.spreads, self.hidden, self.biases, self.output
        return tuple(np.array(values, np.float32) for values in stored)


def signed_log(matrix: Matrix) -> Matrix:
    """Compress to a logarithmic scale, as counts and prices vary widely. NaN where missing."""
    return np.where(matrix == MISSING, np.nan, np.sign(matrix) * np.log1p(abs(matrix)))


def standardise(matrix: Matrix, centres: Matrix, spreads: Matrix) -> Matrix:
    return np.nan_to_num((signed_log(matrix) - centres) / spreads).clip(-5, 5)


def network_inputs(standard: Matrix, queries: Matrix, items: Matrix) -> Matrix:
    """The features, the cosine, and its terms, scaled to matter about as much as a few features."""
    terms = queries * items
    cosine = terms.sum(axis=1, keepdims=True)
    return np.hstack([standard, 5 * cosine, terms * terms.shape[1] ** 0.5 * 2], dtype=np.float32)


def sigmoid(values: Floats) -> Floats:
    return 0.5 + np.tanh(values / 2) / 2
