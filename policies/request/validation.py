"""Validate what callers send, with errors that name the field and the fix."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from policies.config.keys import keys_at
from policies.config.references import unknown
from policies.errors import BadRequest

Model = TypeVar("Model", bound=BaseModel)

MAX_ERRORS_SHOWN = 5


def validate(model: type[Model], sent: object, context: object = None) -> Model:
    try:
        return model.model_validate(sent, context=context)
    except ValidationError as error:
        mistakes = error.errors(include_input=False)[:MAX_ERRORS_SHOWN]
        raise BadRequest("; ".join(_describe(mistake, model) for mistake in mistakes)) from None


def _describe(error: ErrorDetails, model: type[BaseModel]) -> str:
    place = error["loc"]
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in place)
    if error["type"] == "missing":
        message = "is required"
    elif error["type"] == "extra_forbidden":
        message = unknown("key", place[-1], keys_at(model, place[:-1]))
    elif error["type"] in ("model_type", "dict_type"):
        message = "should be an object"
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{field.lstrip('.')}: {message}" if field else message
