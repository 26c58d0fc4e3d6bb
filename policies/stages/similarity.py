"""Similarity between items, and selection by maximal marginal relevance (MMR)."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from policies.errors import BadRequest
from policies.items.fields import MAX_EMBEDDED_LENGTH, TEXT_FIELDS, as_labels, as_text, lookup
from policies.items.ranking import Item, Ranking
from policies.stages.reordering import StageDeadline
from providers.text.words import words

Vectors = NDArray[np.float32]

NUMBERS_PER_BATCH = 50_000


class Similarity(Protocol):
    known: NDArray[np.bool_]
    """Which items have anything to be compared by."""

    def to(self, position: int) -> Vectors:
        """Every item's similarity, up to 1, to the item at this position."""


class VectorSimilarity:
    """The cosine between vectors, each of length 1 or all zeros."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self.known = np.vecdot(vectors, vectors) > 0

    def to(self, position: int) -> Vectors:
        # Unlike `@`, this never starts threads that would compete with the models for cores.
        cosines: Vectors = np.vecdot(self._vectors, self._vectors[position])
        return cosines

    @classmethod
    async def as_sent(cls, items: Ranking, size: int, deadline: StageDeadline) -> Self:
        nothing = array("d", [0.0] * size)
        vectors = np.empty((len(items), size), np.float32)
        done = 0
        async for batch in deadline.batches(items, NUMBERS_PER_BATCH // size + 1):
            packed = b"".join([item.embedding or nothing for item in batch])
            rows = np.frombuffer(packed).reshape(-1, size)
            with np.errstate(over="ignore"):  # Such a vector comes out as zeros.
                lengths = np.sqrt(np.vecdot(rows, rows))
            vectors[done : done + len(batch)] = rows * (1 / np.maximum(lengths, 1e-150))[:, None]
            done += len(batch)
        return cls(vectors)


def embedding_size(items: Sequence[Item]) -> int:
    """How many numbers the items' own embeddings have; 0 if they have none."""
    sizes = Counter(len(item.embedding) for item in items if item.embedding)
    usual = max(sizes, key=sizes.__getitem__, default=0)
    for item in items if len(sizes) > 1 else ():
        if item.embedding and len(item.embedding) != usual:
            raise BadRequest(
                f'candidates[{item.index}].embedding: that of "{str(item.id)[:80]}" has '
                f"{len(item.embedding)} numbers and others have {usual}; use one model for all"
            )
    return usual


class _Labels:
    """One field's labels for each item, and the items that hold each label."""

    def __init__(self) -> None:
        self.of_item: list[set[str]] = []
        self.holders: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))

    def add(self, labels: set[str]) -> None:
        for label in labels:
            self.holders[label].append(len(self.of_item))
        self.of_item.append(labels)


class FieldSimilarity:
    """The cosine between items' sets of words or labels, averaged over some fields."""

    def __init__(self, fields: Sequence[_Labels]) -> None:
        self._fields = fields
        self._sizes = np.array([list(map(len, field.of_item)) for field in fields], np.float32)
        self.known = self._sizes.sum(axis=0) > 0

    def to(self, position: int) -> Vectors:
        total = np.zeros(len(self.known), np.float32)
        for field, sizes in zip(self._fields, self._sizes, strict=True):
            if labels := field.of_item[position]:
                sharers = np.concatenate([field.holders[label] for label in labels])
                shared = np.bincount(sharers, minlength=len(total))
                total += shared / np.sqrt(np.maximum(sizes, 1) * len(labels))
        total /= len(self._fields)
        return total

    @classmethod
    async def of(cls, items: Ranking, names: Sequence[str], deadline: StageDeadline) -> Self:
        fields = {name: _Labels() for name in names}
        async for batch in deadline.batches(items, 100):
            for name, field in fields.items():
                for item in batch:
                    field.add(_labels(item, name))
        return cls(list(fields.values()))


def _labels(item: Item, name: str) -> set[str]:
    value = lookup(item.fields, name)
    return (
        set(words(as_text(value)[:MAX_EMBEDDED_LENGTH]))
        if name in TEXT_FIELDS
        else as_labels(value)
    )


async def select_by_mmr(
    relevance: Sequence[float],
    measures: Sequence[Similarity],
    weight: float,
    count: int,
    deadline: StageDeadline,
) -> list[int]:
    """Choose positions one by one, trading relevance against likeness to any chosen before."""
    worth = weight * np.array(relevance)
    redundancy = np.zeros(len(relevance), np.float32)
    known = np.any([measure.known for measure in measures], axis=0)
    some_unknown = known.any() and not known.all()
    chosen = [0]
    while len(chosen) < min(count, len(relevance)):
        await deadline.step()
        worth[chosen[-1]] = -np.inf
        for measure in measures:
            np.maximum(redundancy, measure.to(chosen[-1]), out=redundancy)
        if some_unknown:  # Having nothing to compare must not pass for being different.
            redundancy[~known] = redundancy[known].mean()
        # Rounded, so that the last bit of a cosine cannot break a tie.
        chosen.append(int(np.argmax(worth - (1 - weight) * redundancy.round(5))))
    return chosen
