"""Reading candidates' fields, and choosing the text that a provider gets to see."""

import operator
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

from policies.errors import BadRequest
from policies.ranking import Item
from providers.base import Document

TEXT_FIELDS = ("title", "name", "text", "description")
"""What is read when a stage names no fields."""

ABSENT: Any = object()
_FIELDS = operator.attrgetter("fields")


def lookup(fields: Mapping[str, Any], name: str, default: Any = None) -> Any:
    """A field's value. A dotted name reaches into objects, and into lists of them."""
    value = fields.get(name, ABSENT)
    if value is not ABSENT:
        return value
    head, dot, rest = name.partition(".")
    inner = fields.get(head) if dot else None
    if isinstance(inner, dict):
        return lookup(inner, rest, default)
    if isinstance(inner, list):
        found = [lookup(one, rest, ABSENT) for one in inner if isinstance(one, dict)]
        return [value for value in found if value is not ABSENT] or default
    return default


def text_of(value: object) -> str:
    """A field's value as text. Empty if it has nothing to say."""
    if isinstance(value, str):
        return "" if value.isspace() else value
    if isinstance(value, list | dict):
        values = value.values() if isinstance(value, dict) else value
        return ", ".join(filter(None, map(text_of, values)))
    return "" if value is None else str(value)


def labels_of(value: object) -> set[str]:
    """A field's value as categories, such as brands or tags, whatever their letter case."""
    values = value if isinstance(value, list) else [value]
    return {text.strip().casefold() for text in map(text_of, values) if text}


def present(items: Sequence[Item], names: Sequence[str]) -> list[str]:
    """Those of the names that at least one item has."""
    return [name for name in names if _any_has(items, name)]


def _any_has(items: Sequence[Item], name: str) -> bool:
    if "." in name:
        return any(lookup(item.fields, name, ABSENT) is not ABSENT for item in items)
    return any(map(operator.contains, map(_FIELDS, items), repeat(name)))


def readable(items: Sequence[Item], names: Sequence[str], stage: str) -> list[str]:
    """Like `present`, and a bad request if that leaves a stage nothing to read."""
    if found := present(items, names):
        return found
    sent = list(dict.fromkeys(name[:40] for item in items[:20] for name in item.fields))[:12]
    raise BadRequest(
        f'No candidate has a field that stage "{stage}" reads ({", ".join(names)}); '
        f"they have {', '.join(sent) or 'none'}. "
        "Send one of those fields, or name yours under `fields` in the policy."
    )


def documents_of(items: Sequence[Item], names: Sequence[str]) -> list[Document]:
    """Each item's text in these fields. An item with none gets an empty document."""
    documents: list[Document] = [()] * len(items)
    for name in names:
        parts: list[Document] = [((name, text),) if text else () for text in _texts(items, name)]
        documents = list(map(operator.add, documents, parts)) if any(documents) else parts
    return documents


def _texts(items: Sequence[Item], name: str) -> list[str]:
    # Nearly always a plain string under a plain name, which is spared two calls.
    return [
        value
        if type(value := item.fields.get(name)) is str and not value.isspace()
        else text_of(lookup(item.fields, name))
        for item in items
    ]
