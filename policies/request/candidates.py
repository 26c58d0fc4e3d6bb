"""Candidates as callers send them: strings, flat objects, or objects with `fields`."""

import struct
from array import array
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from policies.errors import BadRequest
from policies.items.fields import lookup
from policies.items.ranking import Item, ItemId

MAX_CANDIDATES = 10_000
MAX_DIMENSIONS = 65_536
MAX_RANKS = 50
TOO_MANY = f"send at most {MAX_CANDIDATES:,}; cut the list in the search engine"
ID_TYPES = "should be a string or a whole number"


class Candidate(BaseModel):
    """Every key but these is a field, as if it were in `fields`."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    id: str | int | None = None
    """Comes back as it was sent. Default: the policy's `id_field`, or else the index."""
    fields: dict[str, Any] | None = None
    score: float | None = None
    """The search engine's own score."""
    ranks: dict[str, Annotated[float, Field(ge=1)] | None] | None = None
    """Its place in each retriever's list, counted from 1."""
    embedding: list[float] | None = None


_number = partial(msgspec.convert, type=float)
_Places = dict[str, Annotated[float, msgspec.Meta(ge=1)] | None]
_ranks = partial(msgspec.convert, type=Annotated[_Places, msgspec.Meta(max_length=MAX_RANKS)])
_RANKS = f'at most {MAX_RANKS} places from 1 up, like {{"bm25": 1}}'
_VECTOR = f"a list of at most {MAX_DIMENSIONS:,} numbers"
_RARE = {"score", "ranks", "embedding"}


def read_candidates(sent: object) -> list[Item]:
    """Turn parsed JSON into items, reusing its objects.

    `Candidate` describes the same in the OpenAPI document. Validating a hundred of those would
    take longer than everything else that the gateway does with a request.
    """
    if not isinstance(sent, list):
        raise BadRequest("candidates: should be a list of strings or objects")
    if len(sent) > MAX_CANDIDATES:
        raise BadRequest(f"candidates: {TOO_MANY}")
    if sent and isinstance(sent[0], Item):  # They were sent in another format, and have been read.
        return sent
    return [_item(index, candidate) for index, candidate in enumerate(sent)]


def _item(index: int, sent: object) -> Item:
    if not isinstance(sent, dict):
        if sent is None or isinstance(sent, str):
            return Item(index, index, {"text": sent}, has_id=False)
        raise BadRequest(f"candidates[{index}]: should be a string or an object")
    item_id, fields = sent.pop("id", None), sent.pop("fields", None)
    if type(item_id) is str or type(item_id) is int:
        item = Item(item_id, index, sent)
    elif item_id is None:
        item = Item(index, index, sent, has_id=False)
    else:
        raise BadRequest(f"candidates[{index}].id: {ID_TYPES}")
    if sent and not _RARE.isdisjoint(sent):
        item.first_score = _take(sent, index, "score", _number, "a number")
        item.embedding = _take(sent, index, "embedding", _vector, _VECTOR) or None
        if ranks := _take(sent, index, "ranks", _ranks, _RANKS):
            item.ranks = {name: rank for name, rank in ranks.items() if rank is not None}
    if fields is not None:
        if not isinstance(fields, dict):
            raise BadRequest(f"candidates[{index}].fields: should be an object")
        item.fields = sent | fields if sent else fields
    return item


def identify(items: list[Item], id_field: str) -> None:
    """Give each item that has no id the value of its `id_field`, if it has that."""
    for item in items:
        if not item.has_id:
            found = id_in(item.fields, id_field, f"candidates[{item.index}]")
            if found is not None:
                item.id, item.has_id = found, True


def id_in(fields: dict[str, Any], id_field: str, place: str) -> ItemId | None:
    value = lookup(fields, id_field)
    if isinstance(value, list) and len(value) == 1:  # Search engines wrap stored values in lists.
        (value,) = value
    if value is None or value == "":
        return None
    if type(value) is str or type(value) is int:
        return value
    raise BadRequest(f"{place}.{id_field}: is the policy's `id_field`, and {ID_TYPES}")


def _vector(sent: Any) -> "array[float]":
    """Pack an embedding. That checks its numbers, and leaves them smaller and ready for numpy."""
    if len(sent) > MAX_DIMENSIONS:
        raise OverflowError
    return array("d", struct.pack(f"{len(sent)}d", *sent))


def _take(
    sent: dict[str, Any], index: int, key: str, read: Callable[[Any], Any], described: str
) -> Any:
    value = sent.pop(key, None)
    try:
        return None if value is None else read(value)
    except (msgspec.ValidationError, OverflowError, TypeError, struct.error):
        raise BadRequest(
            f"candidates[{index}].{key}: should be {described}; "
            f'a field of your own named "{key}" goes inside `fields`'
        ) from None


Candidates = Annotated[
    list[Item],
    PlainValidator(
        read_candidates,
        Annotated[list[Candidate | str | None], Field(max_length=MAX_CANDIDATES)],
    ),
]
