"""How well a field's text matches the query."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from math import log
from typing import NamedTuple

from policies.items.fields import as_text
from providers.text.words import words

MAX_QUERY_LENGTH = 300
MAX_TEXT_LENGTH = 1000
MAX_VALUES = 50
MIN_PREFIX_LENGTH = 3

Parts = tuple[str, ...]
"""A field's text, or each of its values if it is a list."""


class FieldMatch(NamedTuple):
    found: frozenset[str]
    """The query's words that the field has."""
    begun: int
    """How many of the query's words begin one of the field's, as a half-typed word does."""
    pairs: int
    """How many of the query's pairs of neighbouring words are neighbours there too."""
    coverage: float
    """The share of the field's words that are in the query; for a list, of its best value's."""
    length: int


def query_terms(query: str) -> tuple[str, ...]:
    return tuple(words(query[:MAX_QUERY_LENGTH]))


def text_parts(value: object) -> Parts:
    if isinstance(value, list):
        return tuple(as_text(one)[:MAX_TEXT_LENGTH] for one in value[:MAX_VALUES])
    return (as_text(value)[:MAX_TEXT_LENGTH],)


def match(terms: tuple[str, ...], parts: Parts) -> FieldMatch:
    own = words(" ".join(parts)[:MAX_TEXT_LENGTH])
    asked, spaced = frozenset(terms), f" {' '.join(own)} "
    found = asked.intersection(own)
    begun = sum(f" {term}" in spaced for term in asked - found if len(term) >= MIN_PREFIX_LENGTH)
    if not found:
        return FieldMatch(found, begun, 0, 0.0, len(own))
    pairs = sum(f" {first} {second} " in spaced for first, second in pairwise(terms))
    values = filter(None, map(words, parts)) if len(parts) > 1 else [own]
    coverage = max((len(found.intersection(one)) / len(set(one)) for one in values), default=0.0)
    return FieldMatch(found, begun + len(found), pairs, coverage, len(own))


def rare_shares(terms: Sequence[str], found: Sequence[frozenset[str]]) -> list[float]:
    """The share of the query that each item has. A word counts more, the fewer items have it."""
    holders = Counter(chain.from_iterable(found))
    worth = {term: log((len(found) + 1) / (holders[term] + 0.5)) for term in terms}
    total = sum(worth.values()) or 1.0
    shares = {one: sum(worth[term] for term in sorted(one)) / total for one in set(found)}
    return [shares[one] for one in found]
