"""Vespa: `root.children`, or the hits inside its groups."""

from typing import Any

import msgspec

from policies.items.fields import lookup
from policies.items.ranking import ItemId
from policies.request.candidates import MAX_CANDIDATES, TOO_MANY
from policies.request.engines.base import (
    ENGINE_ERROR,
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

MAX_NODES = 3 * MAX_CANDIDATES
"""A grouped hit may come with a group and a list of its own."""
_GROUPING = ("group:", "grouplist:", "hitlist:")
_PATH = ".root.children"


class _Hit(msgspec.Struct, gc=False):
    id: str = ""
    relevance: float | str | None = None
    """A string if it is "NaN" or "-Infinity"."""
    fields: Json = {}


def _find(response: Json) -> Search | None:
    if not isinstance(root := response.get("root"), dict):
        return None
    children = root.get("children", [])
    if not isinstance(children, list):
        raise Unreadable(_PATH, "should be a list")
    hits = _hits_under(children)
    if root.get("errors") and not hits:
        raise Unreadable(".root.errors", ENGINE_ERROR)
    # `match-phase` is left out: it is a limit that the rank profile sets on purpose.
    degraded = lookup(root, "coverage.degraded")
    causes = degraded if isinstance(degraded, dict) else {}
    timed_out = any(map(causes.get, ("timeout", "adaptive-timeout", "anntimeout")))
    incomplete = lookup(root, "coverage.full") is False and not any(causes.values())
    signs = {
        "the search timed out": timed_out,
        "some documents were not searched": incomplete or causes.get("non-ideal-state"),
        "Vespa reported errors": root.get("errors"),
    }
    return Search(_PATH, hits, _read, reasons(signs))


def _hits_under(nodes: list[Any]) -> list[Any]:
    """The hits at the shallowest level that has any. Groups beside hits are only facets."""
    allowed = MAX_NODES - len(nodes)
    while nodes and allowed >= 0:
        if hits := [node for node in nodes if not _is_group(node)]:
            return hits
        lists = [inner for node in nodes if isinstance(inner := node.get("children"), list)]
        allowed -= sum(map(len, lists))
        nodes = [node for inner in lists for node in inner] if allowed >= 0 else []
    if allowed < 0:
        raise Unreadable(_PATH, TOO_MANY)
    return []


def _is_group(node: Any) -> bool:
    return isinstance(node, dict) and (
        "children" in node or (type(name := node.get("id")) is str and name.startswith(_GROUPING))
    )


def _read(sent: list[Any]) -> list[Hit]:
    hits = []
    for hit in convert(sent, list[_Hit]):
        own_id, origin = _identity(hit)
        score = None if isinstance(hit.relevance, str) else hit.relevance
        hits.append(Hit(own_id, score, nested(hit.fields), origin))
    return hits


def _identity(hit: _Hit) -> tuple[ItemId | None, str | None]:
    """The shop's own part of `id:namespace:type::own`, and the document's type.

    If the summary lacks `documentid`, a hit's id is `index:…`, which changes with the node.
    """
    name = hit.id if hit.id.startswith("id:") else text_at(hit.fields, "documentid") or ""
    if len(parts := name.split(":", 4)) == 5:
        return parts[4], parts[2]
    own = hit.fields.get("id")
    if type(own) is str or type(own) is int:
        return own, None
    return None if hit.id.startswith("index:") else hit.id or None, None


VESPA = Engine("Vespa", _find)
