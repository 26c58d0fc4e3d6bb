"""Algolia: `hits`, each a record with its `objectID`. It ranks by tie-breaks, and has no score."""

from functools import partial
from typing import Any

import msgspec

from policies.items.ranking import ItemId
from policies.request.engines.base import (
    Engine,
    Hit,
    Json,
    Search,
    convert,
    fields_of,
    reasons,
    text_at,
)

_ADDED = ("_highlightResult", "_snippetResult", "_rankingInfo", "_distinctSeqID")


class _Keys(msgspec.Struct, gc=False):
    id: ItemId | None = msgspec.field(default=None, name="objectID")


def _find(response: Json) -> Search | None:
    match response:
        # `responseFields` may leave only the hits.
        case {"hits": list(), "nbHits": _} | {"hits": [] | [{"objectID": _}, *_]}:
            read = partial(_read, index=text_at(response, "index"))
            signs = {"the search timed out": response.get("timeoutHits")}
            return Search(".hits", response["hits"], read, reasons(signs))
    return None


def _read(records: list[Any], index: str | None) -> list[Hit]:
    return [
        Hit(keys.id, None, fields_of(record, _ADDED), index)
        for keys, record in zip(convert(records, list[_Keys]), records, strict=True)
    ]


ALGOLIA = Engine("Algolia", _find, "results")
