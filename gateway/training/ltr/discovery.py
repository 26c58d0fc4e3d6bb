"""Chooses features from a sample of searches. It looks at fields, and never at judgments."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gateway.datasets.sheet_dates import heading_words
from policies.items.fields import as_labels, as_text, lookup
from policies.items.values import to_number, to_timestamp
from policies.ltr.features import (
    ANY_TEXT,
    ITEM,
    Feature,
    FeatureKind,
    feature_aspects,
    request_values,
)
from policies.ltr.inputs import FeatureInputs
from policies.ltr.matching import match, query_terms, text_parts

MAX_FIELDS = 40
MAX_LABELS = 12
MAX_LABEL_LENGTH = 60
MAX_FIELD_DEPTH = 3
MIN_COVERAGE = 0.02
"""A field or a label is worth a feature if this share of the items has it."""
MIN_WITH_LABEL = 5
MIN_MATCH_SHARE = 0.005
"""A field is searchable if this share of its values has a word of the query."""
MIN_TYPED_SHARE = 0.9


class FieldChoice(NamedTuple):
    """Which of the items' fields a model may read. An object's name covers what is in it."""

    only: Collection[str] = ()
    """Default: all."""
    without: Collection[str] = ()

    def allows(self, name: str) -> bool:
        def among(names: Collection[str]) -> bool:
            return any(f"{name}.".startswith(f"{one}.") for one in names)

        return (not self.only or among(self.only)) and not among(self.without)


ALL_FIELDS = FieldChoice()


def discover_features(
    all_inputs: Sequence[FeatureInputs],
    *,
    trust_order: bool = True,
    fields: FieldChoice = ALL_FIELDS,
) -> list[Feature]:
    sources: list[tuple[FeatureKind, str]] = [("query", "query")]
    sources += [
        ("stage", name) for name in sorted({n for s in all_inputs for n in s.observed.scores})
    ]
    if any(evidence.clicks for inputs in all_inputs for evidence in inputs.observed.clicks):
        sources.append(("clicks", "clicks"))

    items = [item for inputs in all_inputs for item in inputs.items]
    retrievers = Counter(name for item in items for name in item.ranks or ())
    sources += [("order", f"ranks.{name}") for name in _common(retrievers, len(items))]
    if any(item.first_score is not None for item in items):
        sources.append(("order", "score"))

    features = [Feature("order", "position", "value")] if trust_order else []
    of_items = _values([item.fields for item in items], fields.allows)
    of_requests = _values([request_values(inputs) for inputs in all_inputs])
    for prefix, total, found in ((ITEM, len(items), of_items), ("", len(all_inputs), of_requests)):
        for name, values in found.items():
            if not is_id(name) and (kind := _numeric_kind(prefix + name, values)):
                sources.append((kind, prefix + name))
                continue
            features += [Feature("label", prefix + name, one) for one in _labels(values, total)]
            if prefix and _is_searchable(name, all_inputs):
                sources.append(("text", prefix + name))
    sources += [("shared", name) for name in of_requests if name.rpartition(".")[2] in of_items]
    if sum(kind == "text" for kind, _ in sources) > 1:
        sources.append(("text", ANY_TEXT))
    return features + [
        Feature(kind, source, aspect)
        for kind, source in sources
        for aspect in feature_aspects(kind, source)
    ]


def _common(counts: Counter[str], total: int, limit: int = MAX_FIELDS) -> list[str]:
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    return [name for name in ranked[:limit] if counts[name] >= MIN_COVERAGE * total]


def _values(
    objects: Sequence[Mapping[str, Any]], allows: Callable[[str], bool] = ALL_FIELDS.allows
) -> dict[str, list[Any]]:
    """The values of each field that is common, by its dotted name."""
    found = defaultdict(list)
    for one in objects:
        for name, value in flatten(one):
            if as_text(value) and name != "*":
                found[name].append(value)
    counts = Counter({name: len(values) for name, values in found.items() if allows(name)})
    return {name: found[name] for name in sorted(_common(counts, len(objects)))}


def flatten(fields: Mapping[str, Any], depth: int = 1) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and depth < MAX_FIELD_DEPTH:
            yield from ((f"{name}.{rest}", inner) for rest, inner in flatten(value, depth + 1))
        else:
            yield name, value


def is_id(name: str) -> bool:
    """An id such as `brand_id` can be a category, but its size means nothing."""
    return heading_words(name)[-1:] in (["id"], ["uid"], ["sku"], ["gtin"], ["ean"], ["upc"])


def _numeric_kind(name: str, values: list[Any]) -> FeatureKind | None:
    sample = values[:: len(values) // 200 + 1]
    if sum(to_number(value) is not None for value in sample) >= MIN_TYPED_SHARE * len(sample):
        return "number"
    others = [value for value in sample if to_timestamp(value) is None]
    if len(others) <= (1 - MIN_TYPED_SHARE) * len(sample):
        return "date"
    if len(others) < len(sample) * 2 / 3:  # Two dates in five are ambiguous as 01/02/2027.
        print(
            f'warning: {name} is not used as a date, as it has "{str(others[0])[:40]}"; '
            "write dates like 2027-03-25, in requests too",
            file=sys.stderr,
        )
    return None


def _labels(values: list[Any], total: int) -> list[str]:
    """The commonest values. One that every item has tells nothing."""
    counts = Counter(label for value in values for label in as_labels(value))
    useful = {
        label: count
        for label, count in counts.items()
        if MIN_WITH_LABEL <= count < total and len(label) <= MAX_LABEL_LENGTH
    }
    return _common(Counter(useful), total, MAX_LABELS)


def _is_searchable(name: str, all_inputs: Sequence[FeatureInputs]) -> bool:
    """Tell whether queries ever match a field. Image URLs and the like are text, but never do."""
    tried = matched = 0
    for inputs in all_inputs:
        terms = query_terms(inputs.search.query)
        for item in inputs.items[:10]:
            if (value := lookup(item.fields, name)) is not None:
                tried += 1
                matched += bool(match(terms, text_parts(value)).found)
    return matched > MIN_MATCH_SHARE * tried
