"""The building blocks of everything that users write in configuration files."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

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


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1)]
"""A list, for which a single name may stand."""

EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
"""The name of an environment variable."""

Milliseconds = Annotated[float, Field(gt=0, le=600_000)]
