"""The CEL runtime, with numbers that behave as they do on a calculator."""

import math
import operator
import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings

from policies.language.references import unknown

_Type = cel.Type
_OBJECT = _Type.Map(_Type.STRING, _Type.DYN)

REQUEST_VARIABLES = {
    "query": _Type.STRING,
    "locale": _Type.STRING,
    "attributes": _OBJECT,
    "user": _OBJECT,
    "pipeline": _Type.STRING,
}
ITEM_VARIABLES = {"item": _OBJECT, "relevance": _Type.DYN, "provider": _Type.STRING}

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
}
_MIXED = [(_Type.INT, _Type.DOUBLE), (_Type.DOUBLE, _Type.INT)]
_LARGEST_EXACT_FLOAT = 2**53
_GROUP = 10
"""The runtime's `map` slows with the square of its list's length, so items go in groups."""
_MIXED_NUMBERS = re.compile(
    r"no matching overload .* '\((bool, )?(int, (list\()?double|double, (list\()?int)\)"
)


@cache
def _environment(about_items: bool) -> cel.Env:
    # Plain CEL refuses to multiply 39.5 by 2.
    arithmetic = [
        cel.FunctionDecl(
            f"_{sign}_",
            [
                cel.Overload(f"{function.__name__}_{number}", _Type.DOUBLE, pair, impl=function)
                for number, pair in enumerate(
                    [*_MIXED, (_Type.DOUBLE, _Type.DOUBLE)] if sign == "%" else _MIXED
                )
            ],
        )
        for sign, function in _ARITHMETIC.items()
    ]
    return cel.NewEnv(
        variables=REQUEST_VARIABLES | (ITEM_VARIABLES if about_items else {}),
        extensions=[
            cel.CelExtension("mixed_numbers", arithmetic),
            ext_strings.ExtStrings(),
            ext_math.ExtMath(),
        ],
    )


def _compile(source: str, about_items: bool) -> cel.Expression:
    environment = _environment(about_items)
    try:
        return environment.compile(source)
    except RuntimeError as error:
        # The type checker refuses to compare 39.5 with 2, though the runtime does it well.
        complaints = re.findall(r"<input>:.*", str(error)) or [str(error)]
        if others := [one for one in complaints if not _MIXED_NUMBERS.search(one)]:
            raise RuntimeError(others[0]) from None
        return environment.compile(source, disable_check=True)


class Failure(str):
    """Why an expression has no value."""

    @property
    def is_missing_data(self) -> bool:
        return self.startswith("NOT_FOUND: Key") or "No value with name" in self

    def __str__(self) -> str:
        return self.partition(": ")[2][:200]


class Program:
    def __init__(self, source: str, *, about_items: bool) -> None:
        """Raises ValueError, saying what to change."""
        try:
            self._expression = _compile(source, about_items)
        except RuntimeError as error:
            names = REQUEST_VARIABLES | (ITEM_VARIABLES if about_items else {})
            raise ValueError(_explain(str(error), source, names)) from None
        if self._expression.return_type() not in (_Type.BOOL, _Type.DYN):
            raise ValueError("a condition must be true or false; compare this with something")
        self._over_items = _over_items(source) if about_items else None

    def run(self, variables: dict[str, Any]) -> bool | Failure:
        try:
            result = self._expression.eval(data=variables)
        except RuntimeError as error:
            too_long = "Iteration budget" in str(error)
            return Failure(": it loops 10,000 times or more; use `in`" if too_long else error)
        value = result.value()
        if value is True or value is False:
            return value
        if result.type() == _Type.ERROR:
            return Failure(value)
        return Failure(": its value is neither true nor false")

    def run_on_each(self, items: list[Any], variables: dict[str, Any]) -> list[bool] | None:
        """The result for each value of `item`, or None unless all are true or false."""
        if self._over_items is None:
            return None
        groups = [items[start : start + _GROUP] for start in range(0, len(items), _GROUP)]
        try:
            answer = self._over_items.eval(data=variables | {"item": {"all": groups}}).plain_value()
        except RuntimeError:  # The items' loops together ran past the runtime's limit.
            return None
        values = list(chain.from_iterable(answer)) if isinstance(answer, list) else []
        return values if set(map(type, values)) == {bool} else None


def _over_items(source: str) -> cel.Expression | None:
    try:
        return _compile(f"item.all.map(item, item.map(item, {source}\n))", about_items=True)
    except RuntimeError:  # It was already nested as deeply as the parser allows.
        return None


def to_cel(value: Any) -> Any:
    """JSON as conditions see it: every number a decimal, so 7 / 2 is 3.5, and nulls left out."""
    kind = type(value)
    if kind is int:
        # Larger numbers are ids, which must stay exact.
        exact = abs(value) <= _LARGEST_EXACT_FLOAT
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


def each_to_cel(values: list[Any]) -> list[Any]:
    """`to_cel` of each. Values of one plain kind are spared a call apiece."""
    kinds = set(map(type, values))
    if kinds <= {float, bool, type(None)} or (kinds == {str} and "\0" not in "".join(values)):
        return values
    if kinds <= {int, float} and max(map(abs, values)) <= _LARGEST_EXACT_FLOAT:
        return list(map(float, values))
    return list(map(to_cel, values))


_HABITS = {
    r"\band\b": "&& for and",
    r"\bor\b": "|| for or",
    r"\bnot\b": "! for not",
    r"(?<![=!<>])=(?!=)": "== to compare",
    r"[“”‘’]": "straight quotes",
}


def _explain(error: str, source: str, variables: Iterable[str]) -> str:
    found = re.search(r"<input>:-?\d+:(-?\d+): (.*)", error)
    column, reason = found.groups() if found else ("1", error)
    if undeclared := re.match(r"undeclared reference to '(\w+)", reason):
        name = undeclared[1]
        if name in ITEM_VARIABLES:
            return f'"{name}" can be read only in `where`'
        if re.search(rf"\b{name}\s*\(", source):
            return f'unknown function "{name}"; see the list in docs/rules.md'
        if hyphenated := re.search(rf"\.(\w+(-\w+)*-{name})\b", source):
            return f'a name with a hyphen goes in brackets, like item["{hyphenated[1]}"]'
        owner = "item" if "item" in variables else "attributes"
        hint = f' (a field is {owner}.{name}; text goes in quotes, "{name}")'
        stands_alone = not re.search(rf"\b{name}\.\w+\b(?!\()", source)
        return unknown("name", name, [*variables, "true", "false"]) + hint * stands_alone
    habits = [advice for habit, advice in _HABITS.items() if re.search(habit, source, re.I)]
    advice = f"; use {' and '.join(habits)}" if habits and reason.startswith("Syntax") else ""
    return f"{reason.removesuffix(' [INVALID_ARGUMENT]')} at character {column}{advice}"
