"""Typesense: `hits` or `grouped_hits`, each hit with its `document`."""

from functools import partial
from typing import Annotated, Any

import msgspec

from policies.items.ranking import ItemId
from policies.request.engines.base import (
    Engine,
    Hit,
    Json,
    Search,
    convert,
    joined,
    nested,
    read_groups,
    reasons,
    text_at,
)


class _Match(msgspec.Struct, gc=False):
    score: Annotated[str, msgspec.Meta(max_length=20)] | int = ""
    """`text_match` as a string, which JavaScript does not round."""


class _Fusion(msgspec.Struct, gc=False):
    rank_fusion_score: float | None = None


class _Hit(msgspec.Struct, gc=False):
    document: Json
    text_match: int | float | None = None
    text_match_info: _Match | None = None
    vector_distance: float | None = None
    hybrid_search_info: _Fusion | None = None
    curated: bool = False
    collection: str | None = None
    """In a union of searches."""


class _Keys(msgspec.Struct, gc=False):
    id: ItemId | None = None


class _Group(msgspec.Struct, gc=False):
    hits: list[Any]


def _find(response: Json) -> Search | None:
    match response:
        case {"grouped_hits": list(sent)} if sent or not response.get("hits"):
            groups, path = read_groups(sent, _Group, ".grouped_hits"), ".grouped_hits[*].hits"
            hits = joined((group.hits for group in groups), path)
        case {"hits": list(), "found": _} | {"hits": [{"document": dict(), "text_match": _}, *_]}:
            path, hits = ".hits", response["hits"]
        case _:
            return None
    read = partial(_read, collection=text_at(response.get("request_params"), "collection_name"))
    signs = {"the search was cut off at `search_cutoff_ms`": response.get("search_cutoff")}
    return Search(path, hits, read, reasons(signs))


def _read(sent: list[Any], collection: str | None) -> list[Hit]:
    hits = convert(sent, list[_Hit])
    keys = convert([hit.document for hit in hits], list[_Keys])
    return [
        Hit(key.id, score, nested(hit.document), hit.collection or collection)
        for hit, key, score in zip(hits, keys, _scores(hits), strict=True)
    ]


def _scores(hits: list[_Hit]) -> list[float | None]:
    """One kind of score for the whole list: the fused one, else the text's, else the vector's."""
    if any(hit.hybrid_search_info for hit in hits):
        return [(hit.hybrid_search_info or _Fusion()).rank_fusion_score for hit in hits]
    matches = list(map(_text_match, hits))
    # `text_match` packs several criteria into 64 bits. Only its order means anything, and a float
    # would lose the last criteria.
    if levels := sorted(set(matches) - {0}, reverse=True):
        scores = {match: 1 / place for place, match in enumerate(levels, 1)}
        return list(map(scores.get, matches))
    return [None if hit.vector_distance is None else 1 - hit.vector_distance for hit in hits]


def _text_match(hit: _Hit) -> float:
    """0 for a hit that no text matched, or that a curation placed."""
    if hit.curated:
        return 0
    exact = hit.text_match_info.score if hit.text_match_info else ""
    return int(exact) if isinstance(exact, str) and exact.isdecimal() else hit.text_match or 0


TYPESENSE = Engine("Typesense", _find, "results")
