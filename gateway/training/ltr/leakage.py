"""Finds the columns of a file of judgments that give its labels away, or only number its rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.sheet_dates import heading_words
from gateway.training.ltr.discovery import flatten
from policies.items.fields import TEXT_FIELDS, as_text
from policies.items.values import to_number

OUTCOME_WORDS = {
    *("click", "clicks", "clicked", "ctr", "impression", "impressions", "dwell"),
    *("cart", "carts", "carted", "atc", "purchase", "purchases", "purchased", "bought"),
    *("orders", "ordered", "booked", "bookings", "revenue"),
    *("conversion", "conversions", "converted", "cvr"),
}
LABEL_WORDS = {"judgment", "judgement", "relevance", "relevant", "annotator", "rater", "esci"}
ROW_NUMBERS = {"", "unnamed", "row", "index", "example", "search", "session", "request", "query"}
MIN_REPEATS = 10
MIN_PAIRS = 30
MIN_AGREEMENT = 0.97

_Values = dict[tuple[int, int], object]
"""A field's values, by the query's position and the candidate's `index`."""


def leaking_fields(queries: Sequence[JudgedQuery]) -> dict[str, str]:
    """Name each field that a request could not send before the search, with the reason."""
    columns: dict[str, _Values] = defaultdict(dict)
    for at, query in enumerate(queries):
        for item in query.request.candidates:
            for name, value in flatten(item.fields):
                columns[name][at, item.index] = value
    repeats = _repeated_items(queries)
    reasons = {name: _reason(name, values, repeats, queries) for name, values in columns.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(
    name: str, values: _Values, repeats: list[list[tuple[int, int]]], queries: Sequence[JudgedQuery]
) -> str | None:
    words = heading_words(name)
    if name.isascii() and "".join(words).removesuffix("id") in ROW_NUMBERS:
        return "it numbers rows or searches"
    seen = [{as_text(values.get(place)) for place in places} for places in repeats]
    seen = [texts for texts in seen if texts != {""}]
    varies = sum(len(texts) > 1 for texts in seen)
    # Rare events are 0 under every query, which shows nothing.
    if not varies and sum(bool(to_number(min(texts))) for texts in seen) >= MIN_REPEATS:
        return None  # It is the item's own, as a count of last month's orders is.
    if LABEL_WORDS.intersection(words):
        return "it is named like a label"
    if OUTCOME_WORDS.intersection(words) or (words == ["value"] and varies):
        return "it is named like an outcome of the search"
    if varies >= MIN_REPEATS and _follows_labels(values, queries):
        return "it changes with the query, and follows the labels"
    return None


def _repeated_items(queries: Sequence[JudgedQuery]) -> list[list[tuple[int, int]]]:
    """The places of each item that is a candidate more than once."""
    places = defaultdict(list)
    for at, query in enumerate(queries):
        for item in query.request.candidates:
            texts = tuple(as_text(item.fields.get(name)) for name in TEXT_FIELDS)
            places[item.id if item.has_id else None, texts].append((at, item.index))
    return [found for found in places.values() if len(found) > 1]


def _follows_labels(values: _Values, queries: Sequence[JudgedQuery]) -> bool:
    """Whether the field orders nearly all pairs of a query's items as the labels do, or none."""
    signs = np.concatenate(list(_pair_signs(values, queries)))
    return len(signs) >= MIN_PAIRS and abs(float(signs.mean())) >= 2 * MIN_AGREEMENT - 1


def _pair_signs(values: _Values, queries: Sequence[JudgedQuery]) -> Iterator[np.ndarray]:
    for at, query in enumerate(queries[:2000]):
        labels = np.array(query.labels[:200])
        numbers = np.array([to_number(values.get((at, i))) for i in range(len(labels))], float)
        signs = np.sign(np.subtract.outer(numbers, numbers))[np.greater.outer(labels, labels)]
        yield signs[abs(signs) == 1]
