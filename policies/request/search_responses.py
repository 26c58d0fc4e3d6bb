"""Search engines' responses, as they come, turned into candidates."""

from typing import Any

from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.request.candidates import MAX_CANDIDATES, MAX_RANKS, TOO_MANY, id_in
from policies.request.engines.base import Hit, Search, Unreadable
from policies.request.engines.registry import find_search
from providers.base import RankWarning

SOURCES = ("candidates", "search_response", "search_responses")
_ID_ADVICE = "ask the engine for ids, or name their field as the policy's `id_field`"
MISSING_ID = RankWarning(
    "missing_id",
    f"some hits have no id, so their positions stand in, which pins cannot name; {_ID_ADVICE}",
)


def with_candidates(
    body: dict[str, Any], id_field: str | None
) -> tuple[dict[str, Any], list[RankWarning]]:
    """A request's body with its search responses replaced by their hits, and their warnings."""
    one, several = body.get("search_response"), body.get("search_responses")
    if one is None and several is None:
        return body, []
    if len(given := [key for key in SOURCES if body.get(key) is not None]) > 1:
        raise BadRequest(f"{given[1]}: send only one of {' and '.join(given)}")
    items, warnings = _read_several(several, id_field) if one is None else _read_one(one, id_field)
    rest = {key: value for key, value in body.items() if key not in SOURCES}
    return rest | {"candidates": items}, warnings


def _read_one(response: object, id_field: str | None) -> tuple[list[Item], list[RankWarning]]:
    search = find_search(response, "search_response")
    if len(search.hits) > MAX_CANDIDATES:
        raise BadRequest(f"{search.path}: {TOO_MANY}")
    items = [
        Item(index, index, hit.fields, hit.score, has_id=False)
        if hit.id is None
        else Item(hit.id, index, hit.fields, hit.score)
        for index, hit in enumerate(_read_hits(search, id_field))
    ]
    warnings = _partial_search(search, "search_response")
    return items, warnings if all(item.has_id for item in items) else [*warnings, MISSING_ID]


def _read_several(responses: object, id_field: str | None) -> tuple[list[Item], list[RankWarning]]:
    if not isinstance(responses, dict) or not responses:
        raise BadRequest('search_responses: name each response, like {"bm25": …, "knn": …}')
    if len(responses) > MAX_RANKS:
        raise BadRequest(f"search_responses: send at most {MAX_RANKS} responses")
    searches, warnings, count = {}, [], 0
    for name, response in responses.items():
        place = f"search_responses.{name[:60]}"
        search = searches[name] = find_search(response, place)
        warnings += _partial_search(search, place)
        count += len(search.hits)
        if count > MAX_CANDIDATES:
            raise BadRequest(f"search_responses: too many hits in all; {TOO_MANY}")
    return _merge(searches, id_field), warnings


def _partial_search(search: Search, place: str) -> list[RankWarning]:
    return [
        RankWarning("partial_search", f"{place}: {shortfall}, so some hits may be missing")
        for shortfall in search.shortfalls
    ]


def _read_hits(search: Search, id_field: str | None) -> list[Hit]:
    try:
        hits = search.read(search.hits)
    except Unreadable as error:
        raise error.under(search.path) from None
    if id_field:
        for index, hit in enumerate(hits):
            if hit.id is None:
                hit.id = id_in(hit.fields, id_field, f"{search.path}[{index}]")
    return hits


def _merge(searches: dict[str, Search], id_field: str | None) -> list[Item]:
    """Merge the hits: each document once, in order of first appearance, with its rank in each."""
    items: list[Item] = []
    by_origin: dict[tuple[str | None, str], Item] = {}
    by_id: dict[str, Item] = {}
    for number, (name, search) in enumerate(searches.items()):
        for rank, hit in enumerate(_read_hits(search, id_field), 1):
            if hit.id is None:
                place = f"{search.path}[{rank - 1}]"
                raise BadRequest(f"{place}: has no id to match it by; {_ID_ADVICE}")
            key = str(hit.id)
            item = by_origin.get((hit.origin, key)) or _if_agreeing(by_id.get(key), hit.fields)
            if item is None or name in (item.ranks or ()):
                # The scores of different retrievers cannot be compared, so only the first's stay.
                item = Item(hit.id, len(items), hit.fields, None if number else hit.score)
                items.append(item)
            else:
                _fill_missing(item.fields, hit.fields)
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


def _fill_missing(fields: dict[str, Any], further: dict[str, Any]) -> None:
    """Add what `fields` lacks, at any depth."""
    for name, value in further.items():
        known = fields.setdefault(name, value)
        if known is not value and isinstance(known, dict) and isinstance(value, dict):
            _fill_missing(known, value)
