"""Decodes and validates an upstream's reply."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from providers.billing.pricing import Usage
from providers.errors import InvalidProviderResponse

T = TypeVar("T")

# Reported usage is ignored if it exceeds both these and the call's own upper bound.
MAX_PLAUSIBLE_TOKENS = 1_000_000
MAX_PLAUSIBLE_SEARCHES = 100
_EDGE = 1e-6


class IndexedScore(msgspec.Struct, gc=False):
    index: int
    relevance_score: float


class Results(msgspec.Struct):
    """The reply that most rerank APIs give. Faulty usage does not spoil its scores."""

    results: list[IndexedScore]
    usage: Any = None


def decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        problem = "the reply does not have the expected form"
    except (ValueError, RecursionError):
        problem = "the reply is not JSON"
    raise InvalidProviderResponse(problem, billed=True)


def amount(report: object, *path: str, at_most: float) -> float | None:
    """The number at a path in a usage report. None if it is missing, not positive or too large."""
    for key in path:
        report = report.get(key) if isinstance(report, dict) else None
    if isinstance(report, int | float) and not isinstance(report, bool) and 0 < report <= at_most:
        return report
    return None


def in_input_order(results: Sequence[IndexedScore], count: int, usage: Usage | None) -> list[float]:
    scores = {result.index: result.relevance_score for result in results}
    try:
        if len(results) == count:
            return [scores[index] for index in range(count)]
    except KeyError:
        pass
    raise InvalidProviderResponse(
        f"the reply does not score each of the {count} documents once", billed=True, usage=usage
    )


def soft_clamp(scores: list[float]) -> list[float]:
    """Clamp scores to 0 to 1, keeping their order: outliers go into a millionth at either end."""
    top = 1 - _EDGE
    if min(scores) >= _EDGE and max(scores) <= top:
        return scores
    return [
        _EDGE / (1 + _EDGE - score)
        if score < _EDGE
        else 1 - _EDGE / (1 + score - top)
        if score > top
        else score
        for score in scores
    ]
