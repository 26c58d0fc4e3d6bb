"""Meilisearch: `hits`, each a document. The response does not name the primary key."""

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

_OWN_KEYS = ("processingTimeMs", "estimatedTotalHits", "totalHits")
_ADDED = (
    "_formatted",
    "_matchesPosition",
    "_rankingScore",
    "_rankingScoreDetails",
    "_federation",
    "_vectors",
)


class _Federation(msgspec.Struct, gc=False):
    index: str | None = msgspec.field(default=None, name="indexUid")
    score: float | None = msgspec.field(default=None, name="weightedRankingScore")


class _Keys(msgspec.Struct, gc=False):
    id: ItemId | None = None
    score: float | None = msgspec.field(default=None, name="_rankingScore")
    federation: _Federation | None = msgspec.field(default=None, name="_federation")


def _find(response: Json) -> Search | None:
    hits = response.get("hits")
    if not isinstance(hits, list) or response.keys().isdisjoint(_OWN_KEYS):
        return None
    read = partial(_read, index=text_at(response, "indexUid"))
    signs = {"some remote instances failed": response.get("remoteErrors")}
    return Search(".hits", hits, read, reasons(signs))


def _read(documents: list[Any], index: str | None) -> list[Hit]:
    hits = []
    for keys, document in zip(convert(documents, list[_Keys]), documents, strict=True):
        hit = Hit(keys.id, keys.score, fields_of(document, _ADDED), index)
        if keys.federation:  # A federated search is ordered by its weighted scores.
            hit.score, hit.origin = keys.federation.score, keys.federation.index
        hits.append(hit)
    return hits


MEILISEARCH = Engine("Meilisearch", _find, "results")
