"""Feature extraction: a matrix with a row for each item and a column for each feature."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from policies.items.fields import (
    MAX_EMBEDDED_LENGTH,
    TEXT_FIELDS,
    as_labels,
    field_values,
    lookup,
    text_to_embed,
)
from policies.items.ranking import midranks
from policies.items.values import DAY_S, to_number, to_timestamp
from policies.ltr.inputs import FeatureInputs
from policies.ltr.matching import match, query_terms, rare_shares, text_parts

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Columns = Mapping[str, ArrayLike]
"""By aspect: a value for each item, or one for all. NaN where there is none."""

FeatureKind = Literal[
    "order", "stage", "clicks", "text", "number", "date", "label", "query", "shared"
]

LARGEST = 1e30
MISSING = np.float32(-2 * LARGEST)
"""Stands for no value. It lies below every real one, so a tree needs no special case for it."""
ITEM = "item."
ANY_TEXT = "item.*"
PRIOR_CLICKS = 2.0

ASPECTS: Mapping[FeatureKind, tuple[str, ...]] = {
    "order": ("value", "behind"),
    "stage": ("value", "behind", "place"),
    "clicks": ("looks", "lift", "short"),
    "text": ("words", "rare", "behind", "prefixes", "phrase", "coverage", "length"),
    "number": ("value", "place", "in_query"),
    "date": ("age", "place"),
    "query": ("length",),
    "shared": ("equal",),
}
"""The features that each kind of source gives. For a label, the aspect is the label itself."""


class Feature(NamedTuple):
    kind: FeatureKind
    source: str
    """A stage's name, or a path such as `item.price` or `user.attributes.tier`."""
    aspect: str

    def __str__(self) -> str:
        return f"{self.source} ({self.kind}: {self.aspect})"


def feature_aspects(kind: FeatureKind, source: str) -> Sequence[str]:
    if source == ANY_TEXT:
        return ASPECTS["text"][:3]
    if kind == "number" and not source.startswith(ITEM):
        return ASPECTS["number"][:1]
    return ASPECTS[kind]


def request_values(inputs: FeatureInputs) -> dict[str, Any]:
    search = inputs.search
    user = {"attributes": search.user.attributes}
    return {"locale": search.locale, "attributes": search.attributes, "user": user}


class FeatureExtractor:
    def __init__(self, features: Sequence[Feature], remembered_matches: int = 0) -> None:
        self._width = len(features)
        self._match = lru_cache(remembered_matches)(match) if remembered_matches else match
        self._groups: dict[tuple[FeatureKind, str], dict[str, int]] = {}
        # ANY_TEXT sums up the other text fields, so it comes after them.
        for at, feature in sorted(enumerate(features), key=lambda one: one[1].source == ANY_TEXT):
            self._groups.setdefault((feature.kind, feature.source), {})[feature.aspect] = at
        texts = [source for kind, source in self._groups if kind == "text" and source != ANY_TEXT]
        customary = [ITEM + name for name in TEXT_FIELDS if ITEM + name in texts]
        self._leading_text = next(iter(customary or texts), None)
        """The field for which a plain document's text stands in."""

    def matrix(self, inputs: FeatureInputs) -> Matrix:
        *_, whole = self.steps(inputs)
        return whole

    def steps(self, inputs: FeatureInputs) -> Iterator[Matrix]:
        """Yield the matrix after each field, so that a caller can pause. The last is complete."""
        reader = _Reader(inputs, self._match, self._leading_text)
        table = np.full((self._width, len(inputs.items)), np.nan)
        matrix = np.empty(table.shape, np.float32).T
        for (kind, source), places in self._groups.items():
            columns = reader.columns(kind, source, places)
            for aspect, at in places.items():
                table[at] = columns.get(aspect, np.nan)
            yield matrix
        matrix[:] = np.fmax(table.clip(-LARGEST, LARGEST), MISSING).T
        yield matrix


class _Reader:
    def __init__(
        self, inputs: FeatureInputs, matcher: Callable[..., Any], leading_text: str | None
    ) -> None:
        self._inputs, self._match, self._leading_text = inputs, matcher, leading_text
        self._terms = query_terms(inputs.search.query)
        self._found: list[Sequence[frozenset[str]]] = []

    def columns(self, kind: FeatureKind, source: str, aspects: Mapping[str, int]) -> Columns:
        match kind:
            case "order":
                return self._order(source)
            case "stage":
                return self._stage(source)
            case "clicks":
                return self._clicks()
            case "text":
                return self._any_text() if source == ANY_TEXT else self._text(source)
            case "number":
                return self._number(source)
            case "date":
                dates = np.array(list(map(to_timestamp, self._values(source))), float)
                return {
                    "age": (self._inputs.observed.time - dates) / DAY_S,
                    "place": _percentile_ranks(dates),
                }
            case "label":
                labels = self._labels(source)
                return {label: [label in own for own in labels] for label in aspects}
            case "query":
                return {"length": len(self._terms)}
            case "shared":
                [wanted] = self._labels(source)
                labels = self._labels(ITEM + source.rpartition(".")[2])
                return {"equal": [not wanted.isdisjoint(own) for own in labels]} if wanted else {}

    def _values(self, source: str) -> list[Any]:
        if not source.startswith(ITEM):
            return [lookup(request_values(self._inputs), source)]
        return field_values(self._inputs.items, source.removeprefix(ITEM))

    def _labels(self, source: str) -> list[set[str]]:
        return [
            {value.strip().casefold()} if type(value) is str else as_labels(value)
            for value in self._values(source)
        ]

    def _order(self, source: str) -> Columns:
        """Features of the search engine's own order, in which higher is better."""
        items = self._inputs.items
        if source == "position":
            return {"value": [-item.index for item in items]}
        if source == "score":
            values = np.array([item.first_score for item in items], float).clip(-LARGEST, LARGEST)
        else:
            name = source.removeprefix("ranks.")
            values = -np.array([(item.ranks or {}).get(name) for item in items], float)
        return {"value": values, "behind": values - np.fmax.reduce(values)}

    def _stage(self, source: str) -> Columns:
        if source not in self._inputs.observed.scores:
            return {}
        # Scores crowd together near 0 and 1, where their log odds still differ.
        scores = np.array(self._inputs.observed.scores[source]).clip(1e-7, 1 - 1e-7)
        odds = np.log(scores / (1 - scores))
        return {"value": odds, "behind": odds - odds.max(), "place": _percentile_ranks(odds)}

    def _clicks(self) -> Columns:
        observed = self._inputs.observed
        looks, clicks, short, *_ = np.array(list(zip(*observed.clicks, strict=True)))
        return {
            "looks": looks,
            "lift": np.log((clicks + PRIOR_CLICKS) / (looks * observed.click_rate + PRIOR_CLICKS)),
            "short": short / (short + clicks + PRIOR_CLICKS),
        }

    def _number(self, source: str) -> Columns:
        sent = self._values(source)
        numbers = [one if type(one) is float else to_number(one) for one in sent]
        values = np.array(numbers, float)
        asked = {float(term) for term in self._terms if term.isascii() and term.isdigit()}
        in_query = [number in asked for number in numbers] if asked else 0
        return {"value": values, "place": _percentile_ranks(values), "in_query": in_query}

    def _text(self, source: str) -> Columns:
        values = self._values(source)
        if source == self._leading_text:
            sent = zip(self._inputs.items, values, strict=True)
            values = [item.fields["text"] if item.plain else value for item, value in sent]
        matches = [self._match(self._terms, text_parts(value)) for value in values]
        found, begun, pairs, coverage, length = zip(*matches, strict=True)
        self._found.append(found)
        return {
            **self._shares(found),
            "prefixes": np.divide(begun, len(set(self._terms)) or 1),
            "phrase": np.divide(pairs, max(len(self._terms) - 1, 1)),
            "coverage": coverage,
            "length": length,
        }

    def _any_text(self) -> Columns:
        found = [frozenset().union(*fields) for fields in zip(*self._found, strict=True)]
        return self._shares(found) if found else {}

    def _shares(self, found: Sequence[frozenset[str]]) -> Columns:
        rare, size = np.array(rare_shares(self._terms, found)), len(set(self._terms)) or 1
        words = [len(one) / size for one in found]
        return {"words": words, "rare": rare, "behind": rare - rare.max()}


def _percentile_ranks(values: Floats) -> Floats:
    """Each value's percentile rank, from 0 to 1. Trained models depend on this exact form."""
    ranks, count = midranks(values)
    return ranks / (count or 1)


def embedded_texts(inputs: FeatureInputs, fields: Sequence[str]) -> list[str]:
    """What a neural ranker embeds: the query, then each item."""
    texts = [text_to_embed(item, fields) for item in inputs.items]
    return [inputs.search.query[:MAX_EMBEDDED_LENGTH], *texts]
