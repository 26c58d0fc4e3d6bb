"""What all trained models share: a path in a policy, a format version, and their mistakes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

import msgspec
from pydantic import PlainSerializer, PlainValidator

from policies.config.references import current_scope

ModelKind = Literal["ltr", "expansion"]
"""As `train` calls it."""
T = TypeVar("T")

_unread: ContextVar[tuple[ModelKind, ...]] = ContextVar("unread_models", default=())

AS_DIGEST = PlainSerializer(lambda model: model and model.digest)
"""Serialises a model as its digest, so that a policy's version changes with the file."""


class FormatHeader(msgspec.Struct):
    format: int


@contextmanager
def models_unread(*kinds: ModelKind) -> Iterator[None]:
    """Skip reading these kinds of model, so that a policy can name one before it is trained."""
    token = _unread.set(kinds)
    try:
        yield
    finally:
        _unread.reset(token)


def from_path(kind: ModelKind, load: Callable[[bytes], object]) -> PlainValidator:
    """Validate a setting that is written as a path and held as the model in that file."""
    return PlainValidator(
        lambda name, info: None if kind in _unread.get() else current_scope(info).load(name, load),
        json_schema_input_type=str,
    )


def retrain_advice(kind: ModelKind) -> str:
    return f"make it again with `rerank-gateway train {kind}`"


def read_model(
    saved: bytes,
    kind: ModelKind,
    known_format: int,
    decode: Callable[..., FormatHeader],
    parse: Callable[[bytes], T],
) -> T:
    """Check the format version of a model file, and parse it. Raises `ValueError`."""
    try:
        version = decode(saved, type=FormatHeader).format
        if version == known_format:
            return parse(saved)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"the file is damaged or is no model ({error}); {retrain_advice(kind)}"
        ) from None
    raise ValueError(
        f"the file has format {version}, and this release reads {known_format}; "
        f"upgrade rerank-gateway, or {retrain_advice(kind)}"
    )
