"""Reading candidates' fields, and choosing the text that a provider gets to see."""

import gc
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice, repeat
from typing import Any

from policies.errors import BadRequest
from policies.items.ranking import Item
from providers.base import Document

TEXT_FIELDS = ("title", "name", "text", "description")
"""What is read when a stage names no fields."""

MAX_VALUES = 1000
"""How much of a list or object is read. No model takes more, and millions would hold the loop."""

MAX_EMBEDDED_LENGTH = 400
"""In characters. The start of a description says what an item is, and embeds quickly."""

ABSENT: Any = object()
_CONTAINERS = {list, dict}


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
        found = [lookup(one, rest, ABSENT) for one in inner[:MAX_VALUES] if isinstance(one, dict)]
        return [value for value in found if value is not ABSENT] or default
    return default


def field_values(items: Iterable[Item], name: str) -> list[Any]:
    """Each item's value of a field. An undotted name skips `lookup`, which is slower."""
    if "." in name:
        return [lookup(item.fields, name) for item in items]
    return [item.fields.get(name) for item in items]


def as_text(value: object) -> str:
    """A field's value as text. Empty if it has nothing to say."""
    if isinstance(value, str):
        return "" if value.isspace() else value
    if isinstance(value, list | dict):
        nested = islice(_values_in(value), MAX_VALUES)
        plain = (one for one in nested if not isinstance(one, list | dict))
        return ", ".join(filter(None, map(as_text, plain)))
    return "" if value is None else str(value)


def _values_in(value: list[Any] | dict[str, Any]) -> Iterator[object]:
    """Yield the nested values, depth first."""
    for one in value.values() if isinstance(value, dict) else value:
        yield one
        if isinstance(one, list | dict):
            yield from _values_in(one)


def levels_in(values: Iterable[object]) -> Iterator[list[Any]]:
    """Walk JSON values breadth first, yielding each level's lists and objects."""
    while level := [value for value in values if type(value) in _CONTAINERS]:
        yield level
        values = gc.get_referents(*level)  # Their contents, twice as fast as a Python loop.


def holds_more_than(values: Iterable[object], most: int) -> bool:
    """Whether the values hold more than `most` nested values. It stops as soon as it knows."""
    sizes = (sum(map(len, level)) for level in levels_in(values))
    return any(total > most for total in accumulate(sizes))


def text_to_embed(item: Item, names: Sequence[str]) -> str:
    """Join the item's text in these fields. Trained `ltr` models depend on this exact form."""
    texts = (as_text(lookup(item.fields, name)) for name in (["text"] if item.plain else names))
    return ". ".join(text[:MAX_EMBEDDED_LENGTH] for text in texts if text)[:MAX_EMBEDDED_LENGTH]


def as_labels(value: object) -> set[str]:
    """A field's value as categories, such as brands or tags, whatever their letter case."""
    values = value[:MAX_VALUES] if isinstance(value, list) else [value]
    return {text.strip().casefold() for text in map(as_text, values) if text}


def present_fields(items: Sequence[Item], names: Sequence[str]) -> list[str]:
    """The names of the fields that at least one item has."""
    return [name for name in names if _any_has(items, name)]


def _any_has(items: Sequence[Item], name: str) -> bool:
    if "." in name:
        return any(lookup(item.fields, name, ABSENT) is not ABSENT for item in items)
    return any(name in item.fields for item in items)


def any_plain(items: Iterable[Item]) -> bool:
    return any(item.plain for item in items)


def require_any(items: Sequence[Item], names: Sequence[str], stage: str) -> None:
    """Raise `BadRequest` if no item has any of the fields that a stage reads."""
    # Checking the first item nearly always settles it.
    if present_fields(items[:1], names) or any_plain(items) or present_fields(items, names):
        return
    sent = list(dict.fromkeys(name[:40] for item in items[:20] for name in item.fields))[:12]
    raise BadRequest(
        f'No candidate has a field that stage "{stage}" reads ({", ".join(names)}); '
        f"they have {', '.join(sent) or 'none'}. "
        "Send one of those fields, or name yours under `fields` in the policy."
    )


async def build_documents(
    items: Sequence[Item], names: Sequence[str], maybe_yield: Callable[[], Awaitable[None]]
) -> list[Document]:
    """Each item's text in these fields, or its plain text. With neither, its document is empty."""
    columns = {}
    for name in names:
        # The fast path, for a string under an undotted name. The loop below reads the rest.
        texts = columns[name] = [
            value if type(value := item.fields.get(name)) is str and not value.isspace() else ""
            for item in items
        ]
        for position in [at for at, text in enumerate(texts) if not text]:
            texts[position] = as_text(lookup(items[position].fields, name))
            await maybe_yield()
    if "text" not in columns and any_plain(items):
        columns["text"] = [as_text(item.fields["text"]) if item.plain else "" for item in items]
    rows = zip(*(zip(repeat(name), texts) for name, texts in columns.items()), strict=True)
    if all(map(all, columns.values())):
        return list(rows) or [()] * len(items)
    return [tuple([(name, text) for name, text in row if text]) for row in rows]
