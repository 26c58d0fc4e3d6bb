"""The plainest conditions, judged a column at a time, which is many times quicker than CEL.

They are tests of one field each, joined by && and ||. Any other form is left to the CEL runtime,
as is any value of an unexpected type, so the runtime alone says what a mistake is.
"""

import json
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

Verdict = bool | None
"""None is unknown."""

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "in": operator.contains,
    "among": lambda value, choices: value in choices,
}
_DECODER = json.JSONDecoder(parse_int=float, strict=False)
_FIELD = r"item\.(?P<field>\w+)"
_LITERAL = r'-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|"[^"\\\0]*"|true|false'
_OPERAND = rf"(?:(?P<literal>{_LITERAL})|(?P<path>(?:query|locale|attributes|user)(?:\.\w+)*))"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_FIELD}\s*(?P<sign>[=!]=|[<>]=?)\s*{_OPERAND}",
        rf"{_FIELD}\.(?P<sign>contains|startsWith|endsWith)\({_OPERAND}\)",
        rf"{_OPERAND}\s+(?P<sign>in)\s+{_FIELD}",
        rf"{_FIELD}\s+in\s*\[(?P<choices>\s*(?:{_LITERAL})\s*(?:,\s*(?:{_LITERAL})\s*)*)\]",
        rf"(?P<sign>has)\({_FIELD}\)",
    )
]


class Test(NamedTuple):
    field: str
    sign: str
    literal: Any = None
    path: str = ""
    """Where the request has the operand, if that is no literal."""

    def verdicts(self, column: list[Any], variables: Mapping[str, Any]) -> list[Verdict] | None:
        if self.sign == "has":
            return [value is not None for value in column]
        operand = _at(variables, self.path) if self.path else self.literal
        kinds = set(map(type, column))
        if not kinds <= {self._kind_wanted(operand), type(None)} or operand is None:
            return None
        holds = _OPERATORS[self.sign]
        if type(None) in kinds:
            return [None if value is None else holds(value, operand) for value in column]
        return list(map(holds, column, repeat(operand)))

    def _kind_wanted(self, operand: object) -> type | None:
        if isinstance(operand, frozenset):
            return type(next(iter(operand)))
        if type(operand) is str:
            return list if self.sign == "in" else str
        return type(operand) if type(operand) in (float, bool) and not self.sign.isalpha() else None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


class Plain:
    def __init__(self, alternatives: list[list[Test]]) -> None:
        self._alternatives = alternatives

    def verdicts(
        self, columns: Mapping[str, list[Any]], variables: Mapping[str, Any]
    ) -> list[Verdict] | None:
        """None if the runtime must judge these items."""
        found = []
        for tests in self._alternatives:
            parts = [test.verdicts(columns[test.field], variables) for test in tests]
            if None in parts:
                return None
            found.append(reduce(_both, filter(None, parts)))
        return reduce(_either, found)


def plain(source: str) -> Plain | None:
    alternatives = [[_test(part) for part in one.split("&&")] for one in source.split("||")]
    if any(None in tests for tests in alternatives):
        return None
    return Plain([list(filter(None, tests)) for tests in alternatives])


def _test(written: str) -> Test | None:
    written = written.strip()
    if flag := re.fullmatch(rf"(!?){_FIELD}", written):
        return Test(flag["field"], "==", not flag[1])
    found = next(filter(None, (form.fullmatch(written) for form in _FORMS)), None)
    if found is None:
        return None
    parts = found.groupdict("")
    values = _DECODER.decode(f"[{parts.get('choices') or parts.get('literal', '')}]")
    if "choices" not in parts:
        return Test(parts["field"], parts["sign"], next(iter(values), None), parts.get("path", ""))
    alike = len(set(map(type, values))) == 1
    return Test(parts["field"], "among", frozenset(values)) if alike else None


def _both(ones: list[Verdict], others: list[Verdict]) -> list[Verdict]:
    return [other is not False and one and other for one, other in zip(ones, others, strict=True)]


def _either(ones: list[Verdict], others: list[Verdict]) -> list[Verdict]:
    return [
        other if one is False else one or other or None
        for one, other in zip(ones, others, strict=True)
    ]
