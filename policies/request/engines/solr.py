"""Solr: `response.docs`, or the documents of `grouped`."""

from functools import partial
from typing import Any

import msgspec

from policies.items.fields import lookup
from policies.items.ranking import ItemId
from policies.request.engines.base import (
    Engine,
    Hit,
    Json,
    Search,
    Unreadable,
    convert,
    fields_of,
    joined,
    nested,
    read_groups,
    reasons,
)


class _Keys(msgspec.Struct, gc=False):
    id: ItemId | None = None
    score: Any = None
    """Unless the query asked for Solr's own, it is an ordinary field."""


class _DocList(msgspec.Struct, gc=False):
    docs: list[Any]
    max_score: Any = msgspec.field(default=None, name="maxScore")
    """Solr gives it when the query asked for scores."""


class _Group(msgspec.Struct, gc=False):
    doclist: _DocList


def _find(response: Json) -> Search | None:
    match response:
        case {"response": {"docs": list(docs)} as found}:
            path, scored = ".response.docs", "maxScore" in found
        case {"grouped": dict(groupings)}:
            path, lists = _grouped(groupings)
            docs = joined((one.docs for one in lists), path)
            scored = any(one.max_score is not None for one in lists)
        case _:
            return None
    cut_short = lookup(response, "responseHeader.partialResults")
    signs = {"Solr ran out of time or lost shards": cut_short}
    return Search(path, docs, partial(_read, scored=scored), reasons(signs))


def _grouped(groupings: Json) -> tuple[str, list[_DocList]]:
    if len(groupings) != 1:
        advice = "group by one field or query, or ask Solr for one list with group.main=true"
        raise Unreadable(".grouped", f"holds {len(groupings)} groupings; {advice}")
    ((name, grouping),) = groupings.items()
    path = f".grouped.{name[:60]}"
    match grouping:
        case {"groups": list(sent)}:
            groups = read_groups(sent, _Group, f"{path}.groups")
            path += ".groups[*]"
        case _:  # As with group.format=simple, or group.query.
            groups = [convert(grouping, _Group, path)]
    return f"{path}.doclist.docs", [group.doclist for group in groups]


def _read(docs: list[Any], *, scored: bool) -> list[Hit]:
    """Read Solr's documents, telling its own `score` from a field of that name.

    Solr writes its score as a decimal, but JavaScript passes `1.0` on as `1`. Whole numbers with no
    other sign of being Solr's may be a field, such as a rating. They stay among the fields, and
    count as scores only if the list is sorted by them.
    """
    keys = convert(docs, list[_Keys])
    numbers: list[Any] = [key.score if type(key.score) in (int, float) else None for key in keys]
    scores = convert(numbers, list[float | None])
    certain = scored or float in map(type, numbers)
    usable = certain or (None not in numbers and numbers == sorted(numbers, reverse=True))
    return [
        Hit(
            key.id,
            score if usable else None,
            fields_of(doc, ("score",)) if certain and score is not None else nested(doc),
        )
        for key, score, doc in zip(keys, scores, docs, strict=True)
    ]


SOLR = Engine("Solr", _find)
