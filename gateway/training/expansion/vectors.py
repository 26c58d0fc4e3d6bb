"""Skip-gram vectors: queries that lead to the same products end up close together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.training.expansion.sessions import Ints

Vectors = NDArray[np.float32]

SEED = 0
DIMENSIONS = 64
TRAINING_PAIRS = 2_000_000
"""Over all epochs: a small log is read many times, and a large one a few."""
EPOCHS = 3, 100
LEARNING_RATE = 0.1
RETRY_WEIGHT = 0.5
CENTRING = 0.9
"""The share of the mean product vector that is removed. A shop of one kind needs the rest."""
CHUNK_PAIRS = 100_000


class Pairs(NamedTuple):
    """Clicks, as the numbers of a `LocalizedQuery` and a product."""

    query: Ints
    product: Ints
    direct: NDArray[np.bool_]


class _Sentences:
    """Each pair as a sentence of two words, in a new order for every epoch."""

    def __init__(self, words: Ints) -> None:
        self._words, self._rng = words, np.random.default_rng(SEED)

    def __iter__(self) -> Iterator[list[int]]:
        shuffled = self._words[self._rng.permutation(len(self._words))]
        for start in range(0, len(shuffled), CHUNK_PAIRS):
            yield from shuffled[start : start + CHUNK_PAIRS].tolist()


def train_vectors(pairs: Pairs, queries: int) -> Vectors:
    """A unit vector for each localized query."""
    from scipy.sparse import csr_array

    product = np.unique(pairs.product, return_inverse=True)[1]
    products = unit(_skip_gram(np.column_stack([pairs.query, product + queries]))[queries:])
    products = unit(products - CENTRING * products.mean(axis=0))

    # Skip-gram hardly moves a rare word from its random start. So each query takes its place from
    # its products, each product from its queries, and each query from its products once more.
    # A product that is clicked after any query then has a short vector, and counts for little.
    weights = np.where(pairs.direct, 1, RETRY_WEIGHT).astype(np.float32)
    clicks = csr_array((weights, (pairs.query, product)), (queries, len(products)))
    products = clicks.T @ unit(clicks @ products) / clicks.sum(axis=0)[:, None]
    return unit(clicks @ products)


def _skip_gram(words: Ints) -> Vectors:
    """Train word2vec on pairs of words, which are numbered from 0 without a gap."""
    from gensim.models import Word2Vec

    model = Word2Vec(
        sg=1,
        vector_size=DIMENSIONS,
        window=1,
        alpha=LEARNING_RATE,
        min_count=1,
        sample=0,
        sorted_vocab=0,
        seed=SEED,
        workers=1,  # With more, the result would depend on how the threads happen to run.
    )
    model.build_vocab_from_freq(dict(enumerate(np.bincount(words.ravel()).tolist())))
    epochs = int(np.clip(TRAINING_PAIRS // len(words), *EPOCHS))
    model.train(_Sentences(words), total_examples=len(words), epochs=epochs)
    learned: Vectors = model.wv.vectors
    return learned


def unit(vectors: Vectors) -> Vectors:
    lengths: Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-9)).astype(np.float32, copy=False)
