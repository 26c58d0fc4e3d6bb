"""A policy's `expansion` key."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from policies.config.model_files import is_unread
from policies.config.references import current_scope
from policies.expansion.model import ExpansionModel
from providers.schema import Settings


def _model(name: object, info: ValidationInfo) -> ExpansionModel | None:
    return None if is_unread("expansion") else current_scope(info).load(name, ExpansionModel)


class ExpansionSettings(Settings):
    model: Annotated[
        ExpansionModel | None,
        PlainValidator(_model, json_schema_input_type=str),
        PlainSerializer(lambda model: model and model.digest),
    ]
    """The path of a file from `train expansion`. A new file there is loaded like any edit."""
