"""Elasticsearch and OpenSearch: `hits.hits`, with collapsed and inner hits."""

from itertools import islice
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
    nested,
    reasons,
    text_at,
)

MAX_INNER_HITS = 50_000
"""How many are read in one response, in equal shares for its hits. It bounds the work."""
# All that `filter_path` may leave of a response that has no hits.
_ENVELOPE = {
    "took",
    "timed_out",
    "terminated_early",
    "_shards",
    "_clusters",
    "_scroll_id",
    "pit_id",
    "aggregations",
}


class _Hit(msgspec.Struct, gc=False):
    id: ItemId | None = msgspec.field(default=None, name="_id")
    score: float | None = msgspec.field(default=None, name="_score")
    origin: str | None = msgspec.field(default=None, name="_index")
    source: Json | None = msgspec.field(default=None, name="_source")
    place: Json | None = msgspec.field(default=None, name="_nested")
    fields: Json | None = None
    inner_hits: Json | None = None


def _find(response: Json) -> Search | None:
    match response:
        case {"hits": {"hits": list(hits)}}:
            pass
        case {"hits": {"hits": _}}:
            raise Unreadable(".hits.hits", "should be a list")
        case {"hits": {"total": 0 | {"value": 0}}}:  # `filter_path` drops an empty list.
            hits = []
        case _ if response.keys() <= _ENVELOPE:
            hits = []
        case _:
            return None
    clusters = (lookup(response, f"_clusters.{one}") for one in ("skipped", "partial", "failed"))
    signs = {
        "the search timed out": response.get("timed_out") is True,
        "some shards failed": lookup(response, "_shards.failed"),
        "some clusters did not answer in full": "_clusters" in response and any(clusters),
    }
    return Search(".hits.hits", hits, _read, reasons(signs))


def _read(sent: list[Any]) -> list[Hit]:
    hits = []
    for index, hit in enumerate(convert(sent, list[_Hit])):
        fields = nested(hit.source or {}, hit.fields)
        if hit.inner_hits:
            fields = _with_inner_hits(fields, hit, MAX_INNER_HITS // len(sent), f"[{index}]")
        hits.append(Hit(hit.id, hit.score, fields, hit.origin))
    return hits


def _with_inner_hits(fields: Json, hit: _Hit, share: int, path: str) -> Json:
    """Add each list of inner hits as `inner_hits.NAME`, and as `NAME` unless that is a field."""
    named = dict(islice((hit.inner_hits or {}).items(), share))
    lists = {}
    for name, response in named.items():
        match response:
            case {"hits": {"hits": list(sent)}}:
                place = f"{path}.inner_hits.{name[:60]}.hits.hits"
                inner = convert(sent[: share // len(named)], list[_Hit], place)
            case _:
                inner = []
        lists[name] = list(map(_inner_fields, inner))
        for one, its_fields in zip(inner, lists[name], strict=True):
            # A collapsed hit is among its own inner hits, and may have its `_source` only there.
            if one.id and not one.place and (one.id, one.origin) == (hit.id, hit.origin):
                fields = its_fields | fields
    return nested(fields, lists | {"inner_hits": nested(lists)})


def _inner_fields(hit: _Hit) -> Json:
    """A nested hit's `_source` starts at the nested object, but its `fields` at the document."""
    further = nested({}, hit.fields)
    place: object = hit.place
    while isinstance(place, dict) and further:
        match lookup(further, text_at(place, "field") or ""):
            case dict(inner) | [dict(inner)]:
                further = inner
        place = place.get("_nested")
    return nested(hit.source or {}, further)


ELASTICSEARCH = Engine("Elasticsearch, OpenSearch", _find, "responses")
