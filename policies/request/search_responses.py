"""Elasticsearch, OpenSearch and Solr responses, as they come, turned into candidates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from policies.errors import BadRequest
from policies.items.fields import lookup
from policies.items.ranking import Item, ItemId
from policies.request.candidates import MAX_CANDIDATES, MAX_RANKS, TOO_MANY, id_in
from providers.base import RankWarning

SOURCES = ("candidates", "search_response", "search_responses")
MAX_DOTS = 20
# All that `filter_path` may leave of a response that has no hits.
_ENVELOPE = {"took", "timed_out", "terminated_early", "_shards", "_clusters", "pit_id"}
MISSING_ID = RankWarning(
    "missing_id",
    "some hits have no id, so pins and feedback take their positions for ids; "
    "ask the engine for ids, or set the policy's `id_field`",
)


class _Hit(msgspec.Struct, gc=False):
    """A search hit, as Elasticsearch and OpenSearch write it."""

    id: ItemId | None = msgspec.field(default=None, name="_id")
    score: float | None = msgspec.field(default=None, name="_score")
    origin: str | None = msgspec.field(default=None, name="_index")
    source: dict[str, Any] | None = msgspec.field(default=None, name="_source")
    fields: dict[str, Any] | None = None


class _SolrKeys(msgspec.Struct, gc=False):
    id: ItemId | None = None
    score: Any = None
    """Unless the query asked for Solr's own, it is an ordinary field."""


class _RawHits(NamedTuple):
    """A response's hits before they are read."""

    place: str
    hits: list[Any]
    from_solr: bool
    has_max_score: bool = False
    """Solr gives `maxScore` when the query asked for its scores."""


def with_candidates(body: dict[str, Any], id_field: str | None = None) -> dict[str, Any]:
    """A request's body, with its search responses, if it has any, replaced by their hits."""
    one, several = body.get("search_response"), body.get("search_responses")
    if one is None and several is None:
        return body
    if len(given := [key for key in SOURCES if body.get(key) is not None]) > 1:
        raise BadRequest(f"{given[1]}: send only one of {' and '.join(given)}")
    rest = {key: value for key, value in body.items() if key not in SOURCES}
    return rest | {
        "candidates": _merge_responses(several, id_field) if one is None else _read_response(one)
    }


def warnings_for(
    body: dict[str, Any], items: list[Item], id_field: str | None
) -> list[RankWarning]:
    """Warnings about a valid body's search responses, from which these items were read."""
    one, several = body.get("search_response"), body.get("search_responses") or {}
    named = {f"search_responses.{name[:60]}": response for name, response in several.items()}
    warnings = [
        RankWarning("partial_search", f"{place}: {shortfall}, so some hits may be missing")
        for place, response in ({"search_response": one} if one else named).items()
        for shortfall in _shortfalls(response)
    ]
    if one and not id_field and not all(item.has_id for item in items):
        warnings.append(MISSING_ID)
    return warnings


def _shortfalls(response: dict[str, Any]) -> Iterator[str]:
    if response.get("timed_out") is True:
        yield "the search timed out"
    if lookup(response, "_shards.failed"):
        yield "some shards failed"
    if any(lookup(response, f"_clusters.{state}") for state in ("skipped", "partial", "failed")):
        yield "some clusters did not answer in full"
    if lookup(response, "responseHeader.partialResults"):
        yield "Solr ran out of time or lost shards"


def _read_response(response: object) -> list[Item]:
    raw = _find_hits("search_response", response)
    if len(raw.hits) > MAX_CANDIDATES:
        raise BadRequest(f"{raw.place}: {TOO_MANY}")
    return [
        Item(
            index if hit.id is None else hit.id,
            index,
            _hit_fields(hit),
            hit.score,
            has_id=hit.id is not None,
        )
        for index, hit in enumerate(_read_hits(raw))
    ]


def _merge_responses(responses: object, id_field: str | None) -> list[Item]:
    """Merge the hits: each document once, in order of first appearance, with its rank in each."""
    if not isinstance(responses, dict) or not responses:
        raise BadRequest('search_responses: name each response, like {"bm25": …, "knn": …}')
    if len(responses) > MAX_RANKS:
        raise BadRequest(f"search_responses: send at most {MAX_RANKS} responses")
    lists = {
        name: _find_hits(f"search_responses.{name[:60]}", one) for name, one in responses.items()
    }
    if sum(len(raw.hits) for raw in lists.values()) > MAX_CANDIDATES:
        raise BadRequest(f"search_responses: too many hits in all; {TOO_MANY}")

    items: list[Item] = []
    by_origin: dict[tuple[str | None, str], Item] = {}
    by_id: dict[str, Item] = {}
    for number, (name, raw) in enumerate(lists.items()):
        for rank, hit in enumerate(_read_hits(raw), 1):
            if hit.id is None:
                place = f"{raw.place}[{rank - 1}]"
                hit.id = id_in(_hit_fields(hit), id_field, place) if id_field else None
                if hit.id is None:
                    advice = "ask the engine for ids, or set the policy's `id_field`"
                    raise BadRequest(f"{place}: has no id to match it by; {advice}")
            key, fields = str(hit.id), _hit_fields(hit)
            item = by_origin.get((hit.origin, key)) or _if_agreeing(by_id.get(key), fields)
            if item is None or name in (item.ranks or ()):
                # The scores of different retrievers cannot be compared, so only the first's stay.
                item = Item(hit.id, len(items), fields, None if number else hit.score)
                items.append(item)
            else:
                _fill_missing(item.fields, fields)
            item.ranks = item.ranks or {}
            item.ranks[name] = rank
            by_origin.setdefault((hit.origin, key), item)
            by_id.setdefault(key, item)
    return items


def _if_agreeing(item: Item | None, fields: dict[str, Any]) -> Item | None:
    """Return the item if the fields agree with its own, and so describe the same document.

    Another index may hold the same document's vector, or use its id for something else.
    """
    if item and all(
        (known := item.fields.get(name, value)) in (value, [value]) or [known] == value
        for name, value in fields.items()
        if not name.startswith("_")
    ):
        return item
    return None


def _find_hits(place: str, response: object) -> _RawHits:
    match response:
        case {"hits": {"hits": list(hits)}}:
            return _RawHits(f"{place}.hits.hits", hits, from_solr=False)
        case {"response": {"docs": list(docs)} as found}:
            return _RawHits(f"{place}.response.docs", docs, True, "maxScore" in found)
        case {"hits": {"hits": _}}:
            raise BadRequest(f"{place}.hits.hits: should be a list")
        case {"hits": {"total": 0 | {"value": 0}}}:  # `filter_path` drops an empty list.
            return _RawHits(place, [], from_solr=False)
        case dict() if response.keys() <= _ENVELOPE:
            return _RawHits(place, [], from_solr=False)
        case {"error": _}:
            raise BadRequest(f"{place}: holds the search engine's error, and no hits")
        case {"grouped": _}:
            raise BadRequest(f"{place}.grouped: ask Solr for one list, with group.main=true")
        case {"responses": _}:
            raise BadRequest(f"{place}.responses: name each of these under `search_responses`")
    raise BadRequest(
        f"{place}: should be a whole response, with hits.hits (Elasticsearch, OpenSearch) "
        "or response.docs (Solr)"
    )


def _read_hits(raw: _RawHits) -> list[_Hit]:
    try:
        if not raw.from_solr:
            return msgspec.convert(raw.hits, list[_Hit])
        return _solr_hits(raw)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        raise BadRequest(f"{raw.place}{where.rstrip('`')}: {problem.lower()}") from None


def _solr_hits(raw: _RawHits) -> list[_Hit]:
    """Read Solr's documents, telling its own `score` from a field of that name.

    Solr writes its score as a decimal, but JavaScript passes `1.0` on as `1`. Whole numbers with no
    other sign of being Solr's may be a field, such as a rating. They stay among the fields, and
    count as scores only if the list is sorted by them.
    """
    keys = msgspec.convert(raw.hits, list[_SolrKeys])
    numbers: list[Any] = [key.score if type(key.score) in (int, float) else None for key in keys]
    scores = msgspec.convert(numbers, list[float | None])
    certain = raw.has_max_score or float in map(type, numbers)
    usable = certain or (None not in numbers and numbers == sorted(numbers, reverse=True))
    hits = []
    for key, score, doc in zip(keys, scores, raw.hits, strict=True):
        if certain and score is not None:
            doc = {name: value for name, value in doc.items() if name != "score"}
        hits.append(_Hit(key.id, score if usable else None, source=doc))
    return hits


def _hit_fields(hit: _Hit) -> dict[str, Any]:
    """`_source`, and whatever `fields` adds to it."""
    source = hit.source or {}
    if not hit.fields and "." not in "".join(source):
        return source
    fields = {name: value for name, value in source.items() if "." not in name}
    further = (hit.fields or {}) | {name: source[name] for name in source if "." in name}
    for name in sorted(further):  # So `title` comes before `title.keyword`.
        _set_nested(fields, name, further[name])
    return fields


def _set_nested(fields: dict[str, Any], name: str, value: object) -> None:
    """Put `brand.name` inside `brand`, or beside it if that is not an object."""
    *parents, last = name.split(".", MAX_DOTS)
    holder = fields
    for parent in parents:
        holder = holder.setdefault(parent, {})
        if not isinstance(holder, dict):
            holder, last = fields, name
            break
    holder.setdefault(last, value)


def _fill_missing(fields: dict[str, Any], further: dict[str, Any]) -> None:
    """Add what `fields` lacks, at any depth."""
    for name, value in further.items():
        known = fields.setdefault(name, value)
        if known is not value and isinstance(known, dict) and isinstance(value, dict):
            _fill_missing(known, value)
