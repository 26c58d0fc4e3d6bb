"""The keys that a pydantic model allows, for the message about an unknown one."""

from typing import get_args

from pydantic import BaseModel

from policies.config.references import Place

TAGS = ("type", "action")
"""The keys by which a stage, a provider or a rule says what kind it is."""


def keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """The keys that are allowed at a place below a model."""
    models = [model]
    for step in place:
        tagged = [one for one in models if step in _tags(one)]
        below = [
            inner
            for one in models
            for name, field in one.model_fields.items()
            if step == (field.alias or name)
            for inner in _models_in(field.annotation)
        ]
        models = (tagged if len(models) > 1 else []) or below or models
    keys = (field.alias or name for one in models for name, field in one.model_fields.items())
    return list(dict.fromkeys(keys))


def _tags(model: type[BaseModel]) -> list[object]:
    fields = model.model_fields
    return [value for tag in TAGS if tag in fields for value in get_args(fields[tag].annotation)]


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
