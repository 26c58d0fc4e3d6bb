"""A policy's `expansion` key."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from policies.expansion.model import Model
from policies.language.references import scope_of
from policies.model_files import is_unread
from providers.schema import Settings


def _model(name: object, info: ValidationInfo) -> Model | None:
    return None if is_unread("expansion") else scope_of(info).load(name, Model)


class ExpansionSettings(Settings):
    model: Annotated[
        Model | None,
        PlainValidator(_model, json_schema_input_type=str),
        PlainSerializer(lambda model: model and model.digest),
    ]
    """The path of a file from `train expansion`. A new file there is loaded like any edit."""
