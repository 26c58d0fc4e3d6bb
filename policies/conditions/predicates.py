"""Conditions: true, false, or unknown where they read something that is missing."""

from typing import Annotated, Self

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo

from policies.conditions.expressions import Expression
from policies.config.references import current_scope, unknown

Verdict = bool | None
"""None is unknown."""

# What a condition takes for each item, at a slow time. Unscored items are judged one by one.
IN_BATCHES_S = 4e-6
ONE_BY_ONE_S = 15e-6


class Condition(Expression[bool]):
    target = "boolean"
    value_types = frozenset([bool])
    wrong_value = "its value is neither true nor false"

    @classmethod
    def parse(cls, written: object, *, about_items: bool) -> Self:
        if isinstance(written, bool):
            written = str(written).lower()
        if not isinstance(written, str) or not written.strip():
            raise ValueError("write a condition in quotes, like 'item.stock == 0'")
        return cls(written, about_items=about_items)

    @property
    def seconds_per_item(self) -> float:
        return ONE_BY_ONE_S if self.reads_scores else IN_BATCHES_S


def _names_what_exists(condition: Condition, info: ValidationInfo) -> Condition:
    scope = current_scope(info)
    for variable, name in condition.names:
        known = scope.providers if variable == "provider" else scope.pipelines
        if known and name not in known:
            raise ValueError(unknown(variable, name, known))
    return condition


_AS_WRITTEN = PlainSerializer(lambda condition: condition.source, return_type=str)

When = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=False), str | bool),
    AfterValidator(_names_what_exists),
    _AS_WRITTEN,
]
"""A condition on the request."""

Where = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=True), str | bool),
    AfterValidator(_names_what_exists),
    _AS_WRITTEN,
]
"""A condition on each item."""
