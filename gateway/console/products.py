"""Products as the pages show them. Feeds differ, so a title's field is guessed from the values."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from gateway.datasets.sheet_fields import ITEM_COLUMNS
from gateway.datasets.spreadsheets import heading_key
from policies.items.fields import as_text, lookup
from policies.items.ranking import Item
from policies.policy import Policy

SAMPLED = 100
MAX_FIELDS = 200
MAX_NUMERIC_ID_DIGITS = 15  # JavaScript would round a longer id.
TITLES = [prefix + name for name in ("title", "name") for prefix in ("", "product_", "item_")]
OTHER_TEXTS = ["product", "item", "text", "description", "product_description", "item_description"]
IDS = ["id", *ITEM_COLUMNS["id"]]

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and its first values as text."""


def scored_fields(policy: Policy) -> list[str]:
    """The fields that the policy's stages name for scoring."""
    return list(dict.fromkeys(name for one in policy.all_stages() for name in one.scored_fields()))


def known_headings(fields_read: Collection[str]) -> list[str]:
    return [*TITLES, *OTHER_TEXTS, *IDS, "price", "brand", *fields_read]


def guess_title(columns: Columns, policy: Policy) -> str | None:
    """The column with a title's heading, else the first whose values read like titles."""
    worded = {name: texts for name, texts in columns.items() if any(map(_has_letter, texts))}
    if named := _first_named(worded, [*TITLES, *scored_fields(policy), *OTHER_TEXTS]):
        return named

    def likeness(name: str) -> tuple[bool, ...]:
        texts = [text for text in worded[name] if text]
        return (
            fmean(not _is_code(text) and _has_letter(text) for text in texts) > 0.5,
            2 * len(set(texts)) > len(worded[name]),
            heading_key(name).endswith(("name", "title")),
            fmean(" " in text for text in texts) > 0.3,
            fmean(map(len, texts)) > 2,
        )

    return max(worded, key=likeness, default=None)


def guess_id(columns: Columns) -> str | None:
    """The column with an id's heading, else the first column if it holds distinct codes."""
    if named := _first_named(columns, IDS):
        return named
    name, texts = next(iter(columns.items()), (None, []))
    return name if texts and len(set(texts)) == len(texts) and all(map(_is_code, texts)) else None


def _first_named(columns: Columns, headings: Sequence[str]) -> str | None:
    by_key = {heading_key(name): name for name in reversed(list(columns))}
    return next(filter(None, (by_key.get(heading_key(heading)) for heading in headings)), None)


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def _is_code(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]+", text) and re.search(r"\d|://", text))


def columns_of(items: Sequence[Item]) -> dict[str, list[str]]:
    """The first items' fields as columns. What is nested goes by its dotted name."""
    sample = items[:SAMPLED]
    names = list(dict.fromkeys(name for item in sample for name in _names_in(item.fields)))
    return {
        name: [as_text(lookup(item.fields, name)) for item in sample] for name in names[:MAX_FIELDS]
    }


def _names_in(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict):
            yield from (f"{name}.{below}" for below in _names_in(inner))
        else:
            yield name


def titles_of(items: Sequence[Item], policy: Policy, field: str | None = None) -> list[str]:
    """Each item's title: its text in `field`, or in the field that looks most like one."""
    columns = columns_of(items)
    # Of a title in several languages, such as `title.en` and `title.de`, the first is shown.
    nested = [name for name in columns if name.partition(".")[0] in TITLES]
    names = [
        *filter(None, [field, *nested[:1], guess_title(columns, policy)]),
        *TITLES,
        *OTHER_TEXTS,
    ]
    return [
        next(filter(None, (as_text(lookup(item.fields, name)) for name in names)), str(item.id))
        for item in items
    ]


def as_candidate(item: Item) -> dict[str, Any]:
    """An item as `/v1/rank` takes it, fit to pass through a browser."""
    exact_id = str(item.id) if len(str(item.id)) > MAX_NUMERIC_ID_DIGITS else item.id
    return {
        "id": exact_id if item.has_id else None,
        "fields": item.fields,
        "score": item.first_score,
        "ranks": item.ranks,
        "embedding": item.embedding and item.embedding.tolist(),
    }
