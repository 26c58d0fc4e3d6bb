"""Compiles and runs CEL, extended so that integers and decimals mix freely."""

import math
import operator
import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings
from google.protobuf.message import DecodeError

from policies.conditions import syntax
from policies.conditions.coercion import add, coerce_in_runtime
from policies.conditions.syntax import Node
from policies.config.references import unknown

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
# Names for rewritten expressions. No policy can spell them.
REQUEST, COERCE, ADD = "@request", "@coerce", "@add"

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
}
_MIXED = [(_Type.INT, _Type.DOUBLE), (_Type.DOUBLE, _Type.INT)]
_GROUP_SIZE = 10
"""The runtime's `map` slows with the square of its list's length, so items go in groups."""
_TOO_DEEP = "it is nested too deeply; split it up"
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
    helpers = [
        cel.FunctionDecl(name, [cel.Overload(name, _Type.DYN, [_Type.DYN] * 2, impl=function)])
        for name, function in ((COERCE, coerce_in_runtime), (ADD, add))
    ]
    return cel.NewEnv(
        variables=REQUEST_VARIABLES | {REQUEST: _OBJECT} | (ITEM_VARIABLES if about_items else {}),
        extensions=[
            cel.CelExtension("gateway", [*arithmetic, *helpers]),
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


def parse(source: str, *, about_items: bool) -> tuple[Node, bool]:
    """Return the syntax tree, and whether its value can be a boolean. Raises `ValueError`."""
    try:
        expression = _compile(source, about_items)
        tree = syntax.decode(expression.serialize())
    except RuntimeError as error:
        names = REQUEST_VARIABLES | (ITEM_VARIABLES if about_items else {})
        raise ValueError(_explain(str(error), source, names)) from None
    except DecodeError:
        raise ValueError(_TOO_DEEP) from None
    return tree, expression.return_type() in (_Type.BOOL, _Type.DYN)


class Program:
    def __init__(self, tree: Node, *, about_items: bool = False) -> None:
        if (expression := _load(tree)) is None:
            raise ValueError(_TOO_DEEP)
        self._expression = expression
        self._over_items = _load(_over_items(tree)) if about_items else None

    def run(self, variables: dict[str, Any]) -> Any:
        """Return the value, or a `Failure`."""
        try:
            result = self._expression.eval(data=variables)
        except RuntimeError as error:
            too_long = "Iteration budget" in str(error)
            return Failure(": it loops 10,000 times or more; use `in`" if too_long else error)
        value = result.plain_value()
        return Failure(value) if type(value) is str and result.type() == _Type.ERROR else value

    def run_on_each(self, items: list[Any], variables: dict[str, Any]) -> list[Any]:
        """Evaluate for many items in one call. Returns an empty list if any of them fails."""
        if self._over_items is None:
            return []
        groups = [items[start : start + _GROUP_SIZE] for start in range(0, len(items), _GROUP_SIZE)]
        try:
            answer = self._over_items.eval(data=variables | {"item": {"all": groups}}).plain_value()
        except RuntimeError:  # The items' loops together ran past the runtime's limit.
            return []
        return list(chain.from_iterable(answer)) if isinstance(answer, list) else []


def _load(tree: Node) -> cel.Expression | None:
    """Load a tree into the runtime. Returns None if it is nested too deeply for protobuf."""
    try:
        return _environment(True).deserialize(syntax.encode(tree))
    except RuntimeError:
        return None


@cache
def _loops_over_items() -> bytes:
    return bytes(_compile("item.all.map(item, item.map(item, 0))", True).serialize())


def _over_items(body: Node) -> Node:
    tree = syntax.decode(_loops_over_items())
    inner = tree.loop.step.call.args[1].list.elements[0]
    inner.loop.step.call.args[1].list.elements[0].CopyFrom(body)
    return tree


_SYNTAX_ADVICE = {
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
    habits = [advice for habit, advice in _SYNTAX_ADVICE.items() if re.search(habit, source, re.I)]
    advice = f"; use {' and '.join(habits)}" if habits and reason.startswith("Syntax") else ""
    return f"{reason.removesuffix(' [INVALID_ARGUMENT]')} at character {column}{advice}"
