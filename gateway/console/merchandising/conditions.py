"""Writes a condition that was built from fields and values as CEL. What was typed stays text."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from policies.conditions.coercion import to_cel
from policies.conditions.predicates import Condition
from policies.errors import BadRequest
from policies.items.values import DAY_S, to_timestamp
from policies.request.search import RequestModel

Subject = Literal["item", "query", "locale", "attributes", "user.attributes"]
Operator = Literal[
    "is", "is_not", "one_of", "none_of", "contains", "includes", "excludes", "less_than",
    "at_most", "more_than", "at_least", "before", "after", "is_set", "is_not_set",
]  # fmt: skip
Value = bool | int | float | Annotated[str, Field(max_length=1000)]

_COMPARISONS = {
    "is": "==",
    "is_not": "!=",
    "less_than": "<",
    "at_most": "<=",
    "more_than": ">",
    "at_least": ">=",
}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_RESERVED = re.compile(
    "as|break|const|continue|else|false|for|function|if|import|in|let|loop|namespace|null|"
    "package|return|true|var|void|while"
)


class Clause(RequestModel):
    of: Subject = "item"
    path: list[str] = Field(default_factory=list, max_length=10)
    """The field, such as `["brand", "name"]`. `query` and `locale` have none."""
    operator: Operator
    value: Value | Annotated[list[Value], Field(min_length=1, max_length=1000)] | None = None


class BuiltCondition(RequestModel):
    match: Literal["all", "any"] = "all"
    clauses: Annotated[list[Clause], Field(min_length=1, max_length=20)]


def as_cel(built: BuiltCondition) -> str:
    """Raises `BadRequest`. It is fit for `when` if no clause is about the item."""
    parts = []
    for position, clause in enumerate(built.clauses):
        try:
            parts.append(Condition(_clause(clause), about_items=True).source)
        except ValueError as error:
            raise BadRequest(f"clauses[{position}]: {error}") from None
    cel = (" && " if built.match == "all" else " || ").join(parts)
    try:
        return Condition(cel, about_items=True).source
    except ValueError as error:
        raise BadRequest(f"clauses: {error}") from None


def _clause(clause: Clause) -> str:
    if bool(clause.path) == (clause.of in ("query", "locale")):
        raise ValueError(f"{clause.of} has no fields" if clause.path else "choose a field")
    subject, operator, value = _reach(clause.of, clause.path), clause.operator, clause.value
    if operator in ("is_set", "is_not_set"):
        is_set = _is_set(clause.of, clause.path) if clause.path else f'{subject} != ""'
        return is_set if operator == "is_set" else f"!({is_set})"
    if value is None:
        raise ValueError("choose a value")
    if operator in ("one_of", "none_of"):
        values = ", ".join(map(_literal, value if isinstance(value, list) else [value]))
        return f"{subject} in [{values}]" if operator == "one_of" else f"!({subject} in [{values}])"
    if isinstance(value, list):
        raise ValueError(f"{operator} takes one value")
    if operator in ("includes", "excludes"):
        test = f"{_literal(value)} in {subject}"
        return test if operator == "includes" else f"!({test})"
    if operator == "contains":
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", str(value))
        return f"{subject}.matches({_literal(f'(?i){pattern}')})"
    if operator in ("before", "after"):
        return _dated(subject, operator, value)
    if operator not in ("is", "is_not") and (isinstance(value, bool | str)):
        raise ValueError(f"{operator} takes a number")
    return f"{subject} {_COMPARISONS[operator]} {_literal(value)}"


def _dated(subject: str, operator: str, value: Value) -> str:
    """After a day means after all of it."""
    if (seconds := to_timestamp(value)) is None:
        raise ValueError("give a date, like 2027-03-01")
    sign = "<" if operator == "before" else ">"
    if operator == "after" and re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        sign, seconds = ">=", seconds + DAY_S
    moment = datetime.fromtimestamp(seconds, UTC).isoformat()
    return f"timestamp({subject}) {sign} timestamp({_literal(moment)})"


def _is_name(key: str) -> bool:
    return bool(_NAME.fullmatch(key) and not _RESERVED.fullmatch(key))


def _reach(subject: str, path: list[str]) -> str:
    return subject + "".join(f".{key}" if _is_name(key) else f"[{_literal(key)}]" for key in path)


def _is_set(subject: str, path: list[str]) -> str:
    tests = [
        f"has({_reach(subject, path[: depth + 1])})"
        if _is_name(key)
        else f"{_literal(key)} in {_reach(subject, path[:depth])}"
        for depth, key in enumerate(path)
    ]
    return " && ".join(tests)


def _literal(value: Value) -> str:
    """CEL reads JSON's strings, numbers and booleans."""
    return json.dumps(to_cel(value) if isinstance(value, str) else value, ensure_ascii=False)
