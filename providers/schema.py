"""The building blocks of everything that users write in configuration files."""

import re
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

T = TypeVar("T")


class Settings(BaseModel):
    """Frozen, strict about unknown keys, and described in the JSON Schema by its docstrings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_are_unset(cls, written: object) -> object:
        """`rules:` with every line beneath it commented out means no rules."""
        if not isinstance(written, dict):
            return written
        fields = cls.model_fields
        return {
            key: value
            for key, value in written.items()
            if value is not None or key not in fields or not _is_section(fields[key].default)
        }


def _is_section(default: object) -> bool:
    return default in ((), {}) or isinstance(default, Settings)


def listed(value: object) -> object:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Several = Annotated[tuple[T, ...], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
"""A list of names, whose brackets may be left out."""

OneOrMore = Annotated[Several[T], Field(min_length=1)]


def _env_name(name: str) -> str:
    # Capitals only, so that a key pasted here by mistake is refused instead of logged as a name.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError(
            "give the name of an environment variable, in capitals, such as SHOP_API_KEY; "
            "the secret itself is never written here"
        )
    return name


EnvName = Annotated[str, AfterValidator(_env_name)]
"""The name of an environment variable."""

ModelName = Annotated[str, Field(min_length=1)]
Milliseconds = Annotated[float, Field(gt=0, le=600_000)]
