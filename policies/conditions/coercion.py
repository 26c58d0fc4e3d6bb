"""Converting what a request sent into the type that an expression uses it as.

Feeds send numbers, booleans and dates as text, and in plain CEL "0" == 0 is silently false.
A value that cannot be converted is left as it is.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from policies.items.values import to_number, to_timestamp
from policies.request.search import folded

KeyPath = tuple[str | None, ...]
"""Keys into a value."""
EACH = None
"""The step of a path that stands for every entry of a list, or every key of an object."""

_MAX_EXACT_FLOAT = 2**53
_BOOLEANS = {"true": True, "false": False}
_TRAILING_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|(\.[0-9]*[1-9])0+)")
_UTC_SECONDS = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|\+00:00)")
# Escapes, classes and group names, which are left alone, and letters that folding may change.
_PATTERN_PARTS = re.compile(
    r"\\Q.*?(?:\\E|$)|\\[pP]\{.*?\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*\]|\(\?P?<\w+>"
    r"|(?P<letter>[_\x80-\U0010ffff][\u0300-\u036f]*|\w[\u0300-\u036f]+)"
)


def to_cel(value: Any) -> Any:
    """JSON as expressions see it: every number a decimal, so 7 / 2 is 3.5, and nulls left out."""
    kind = type(value)
    if kind is int:
        # Larger numbers are ids, which must stay exact.
        exact = abs(value) <= _MAX_EXACT_FLOAT
        return float(value) if exact else value if abs(value) < 2**63 else str(value)
    if kind is str:
        return value.replace("\0", "\ufffd")  # The runtime would end the string there.
    if kind is dict:
        return {key: to_cel(inner) for key, inner in value.items() if inner is not None}
    if kind is list:
        return [
            inner if type(inner) is str and "\0" not in inner else to_cel(inner)
            for inner in value
            if inner is not None
        ]
    return value


def _number(value: Any) -> Any:
    if type(value) is not str or (number := to_number(value)) is None:
        return value
    # As a decimal, a long article number would equal its neighbours.
    return to_cel(int(value)) if 15 < len(value) < 20 and value.isdecimal() else number


def _boolean(value: Any) -> Any:
    return _BOOLEANS.get(value.strip().lower(), value) if type(value) is str else value


def _text(value: Any) -> Any:
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value).lower() if type(value) in (int, float, bool) else value


def _date(value: Any) -> Any:
    """Convert to ISO 8601 in UTC, which sorts as text in the order of time."""
    if type(value) is str and _UTC_SECONDS.fullmatch(value):
        return value[:19] + "+00:00"
    seconds = to_timestamp(value)
    with suppress(ValueError):  # It may lie before the year 1.
        return value if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
    return value


def _equatable(value: Any) -> Any:
    """Convert 39, 39.0 and "39.00" to one text. Codes like "01234" and long ids keep each digit."""
    if type(value) is not str:
        return _text(value)
    if "." in value and (number := _TRAILING_ZEROS.fullmatch(value)):
        return number[1] + (number[2] or "")
    return value.lower() if value in ("True", "TRUE", "False", "FALSE") else value


def _ordered(value: Any) -> Any:
    value = _number(value)
    return _date(value) if type(value) is str else value


def _query(value: Any) -> Any:
    return " ".join(folded(text).split()) if type(text := _text(value)) is str else value


def _query_part(value: Any) -> Any:
    """Normalise a fragment of a query. A space at either end is kept, as it marks a word's edge."""
    if type(text := _text(value)) is not str or not (words := _query(text)):
        return text  # Emptied, it would be found in every query.
    return " " * text[0].isspace() + words + " " * text[-1].isspace()


def _locale(value: Any) -> Any:
    return folded(value).replace("_", "-") if type(value) is str else value


def fold_pattern(pattern: str, target: str) -> str:
    """Rewrite a regular expression to match the normal form of a "query" or a "locale"."""

    def fold(found: re.Match[str]) -> str:
        if not found["letter"] or (new := COERCIONS[target](found[0])) == found[0]:
            return found[0]
        return f"(?:{re.escape(new or ' ' * found[0].isspace())})"

    return "(?i)" + _PATTERN_PARTS.sub(fold, pattern)


COERCIONS: dict[str, Callable[[Any], Any]] = {
    "number": _number,
    "boolean": _boolean,
    "text": _text,
    "id": _text,
    "date": _date,
    "equatable": _equatable,
    "ordered": _ordered,
    "query": _query,
    "query_part": _query_part,
    "locale": _locale,
    "present": lambda _: True,
    "single": lambda value: value,
}
"""By the name of the target type. `single` only takes a value out of a list of one."""

normal_query = lru_cache(4)(_query)
"""Cached, because every condition of a policy reads the same query."""


def coerce(value: Any, path: KeyPath, target: str | None) -> Any:
    """Convert what the path leads to into the target type, and drop the rest of the value."""
    if path and path[0] is EACH:
        if type(value) is list:
            if len(path) == 1 and target and {list, dict}.isdisjoint(map(type, value)):
                return list(map(COERCIONS[target], value))
            return [coerce(one, path[1:], target) for one in value]
        if type(value) is dict and target and len(path) == 1:
            keys = map(COERCIONS[target], value)
            pairs = zip(keys, value.items(), strict=True)
            return {new if type(new) is str else old: one for new, (old, one) in pairs}
        return value
    if type(value) is list and len(value) == 1 and (path or target):
        value = value[0]  # Search engines wrap single values in lists.
    if not path:
        return COERCIONS[target](value) if target else value
    if type(value) is not dict:
        return value
    return {path[0]: coerce(value[path[0]], path[1:], target)} if path[0] in value else {}


def coerce_column(values: list[Any], path: KeyPath, target: str | None) -> list[Any]:
    """Apply `to_cel` and `coerce` to each value, with fast paths for the common columns."""
    if target == "present" and not path:
        return [None if value is None else True for value in values]
    kinds = set(map(type, values))
    if not path and kinds <= {int, float} and max(map(abs, values)) <= _MAX_EXACT_FLOAT:
        values, kinds = list(map(float, values)), {float}
    if not path and _is_ready(values, kinds, target):
        return values
    if path == (EACH,) and kinds == {list}:
        entries = list(chain.from_iterable(values))
        if (inner := set(map(type, entries))) == {str} and _is_ready(entries, inner, target):
            return values
    if not path and target and kinds == {str} and "\0" not in "".join(values):
        return list(map(COERCIONS[target], values))
    return [None if value is None else coerce(to_cel(value), path, target) for value in values]


def _is_ready(values: list[Any], kinds: set[type], target: str | None) -> bool:
    if kinds != {str}:
        return kinds <= {float, bool, type(None)} and target in ("number", "ordered", "boolean")
    joined = "".join(values)
    if target == "equatable":
        return not any(part in joined.lower() for part in ("\0", ".", "true", "false"))
    return target in ("text", "id", "single", None) and "\0" not in joined


def coerce_in_runtime(value: Any, arguments: str) -> Any:
    """`coerce` for a value that only the runtime knows. The path and target come as JSON."""
    return coerce(value, *_decoded(arguments))


@cache
def _decoded(arguments: str) -> tuple[KeyPath, str]:
    path, target = json.loads(arguments)
    return tuple(path), target


def add(left: Any, right: Any) -> Any:
    """Add numbers or join text, for a `+` whose types are known only at run time."""
    if list in (type(left), type(right)):  # The other may have been a list of one.
        return [one for side in (left, right) for one in (side if type(side) is list else [side])]
    numbers = _number(left), _number(right)
    if {int, float}.issuperset(map(type, numbers)):
        return float(sum(numbers))
    return _text(left) + _text(right)
