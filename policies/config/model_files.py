"""What all trained models share: a path in a policy, a format version, and their mistakes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

import msgspec

ModelKind = Literal["ltr", "expansion"]
"""As `train` calls it."""
T = TypeVar("T")

_unread: ContextVar[tuple[ModelKind, ...]] = ContextVar("unread_models", default=())


class Versioned(msgspec.Struct):
    format: int


@contextmanager
def models_unread(*kinds: ModelKind) -> Iterator[None]:
    """Policies that are loaded meanwhile may name such models before they are trained."""
    token = _unread.set(kinds)
    try:
        yield
    finally:
        _unread.reset(token)


def is_unread(kind: ModelKind) -> bool:
    return kind in _unread.get()


def retrain_advice(kind: ModelKind) -> str:
    return f"make it again with `rerank-gateway train {kind}`"


def read_model(
    saved: bytes,
    kind: ModelKind,
    known_format: int,
    decode: Callable[..., Versioned],
    checked: Callable[[bytes], T],
) -> T:
    """What `checked` makes of a file in the known format. Raises `ValueError`."""
    try:
        version = decode(saved, type=Versioned).format
        if version == known_format:
            return checked(saved)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"the file is damaged or is no model ({error}); {retrain_advice(kind)}"
        ) from None
    raise ValueError(
        f"the file has format {version}, and this release reads {known_format}; "
        f"upgrade rerank-gateway, or {retrain_advice(kind)}"
    )
