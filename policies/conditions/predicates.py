"""`when` and `where` conditions: true, false, or unknown if they read something missing."""

from functools import partial
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from policies.conditions.expressions import Expression
from policies.config.references import current_scope, unknown

Verdict = bool | None
"""None is unknown."""

# A condition's time for each item, on a busy machine. Unscored items are evaluated one by one.
IN_BATCHES_S = 4e-6
ONE_BY_ONE_S = 15e-6


class Condition(Expression[bool]):
    target = "boolean"
    value_types = frozenset([bool])
    wrong_value = "its value is neither true nor false"

    @property
    def seconds_per_item(self) -> float:
        return ONE_BY_ONE_S if self.reads_scores else IN_BATCHES_S


def _parse(written: object, info: ValidationInfo, *, about_items: bool) -> Condition:
    """Compile a condition, and check that the providers and pipelines that it names exist."""
    if isinstance(written, bool):
        written = str(written).lower()
    if not isinstance(written, str) or not written.strip():
        raise ValueError("write a condition in quotes, like 'item.stock == 0'")
    condition, scope = Condition(written, about_items=about_items), current_scope(info)
    for variable, name in condition.names:
        known = scope.providers if variable == "provider" else scope.pipelines
        if known and name not in known:
            raise ValueError(unknown(variable, name, known))
    return condition


_AS_WRITTEN = PlainSerializer(lambda condition: condition.source, return_type=str)

When = Annotated[
    Condition, PlainValidator(partial(_parse, about_items=False), str | bool), _AS_WRITTEN
]
"""A condition on the request."""

Where = Annotated[
    Condition, PlainValidator(partial(_parse, about_items=True), str | bool), _AS_WRITTEN
]
"""A condition on each item."""
