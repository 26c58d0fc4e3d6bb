"""Qdrant: points or groups of them, under `result` or as its clients return them."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from policies.items.ranking import ItemId
from policies.request.engines.base import (
    ENGINE_ERROR,
    Engine,
    Hit,
    Json,
    Search,
    Unreadable,
    convert,
    joined,
    nested,
    only_search,
    read_groups,
)


class _Point(msgspec.Struct, gc=False):
    id: ItemId
    score: float | None = None
    payload: Json | None = None


class _Group(msgspec.Struct, gc=False):
    hits: list[Any]


def _find(response: Json) -> Search | None:
    match response:
        case {"status": {"error": _}}:
            raise Unreadable("", ENGINE_ERROR)
        case {"result": [list() | {"points": _}, *_] as batch}:
            return _points_in(only_search(list(batch), ".result"), ".result[0]")
        case {"result": result}:
            return _points_in(result, ".result")
    return _points_in(response, "")


def _points_in(result: object, path: str) -> Search | None:
    match result:
        case list(points):
            sizes = [len(points)]
        case {"points": list(points)}:
            path, sizes = f"{path}.points", [len(points)]
        case {"groups": list(sent)}:
            groups = [group.hits for group in read_groups(sent, _Group, f"{path}.groups")]
            path += ".groups[*].hits"
            points, sizes = joined(groups, path), list(map(len, groups))
        case _:
            return None
    return Search(path, points, partial(_read, sizes=sizes))


def _read(sent: list[Any], sizes: list[int]) -> list[Hit]:
    points = convert(sent, list[_Point])
    scores = _similarities([point.score for point in points], sizes)
    return [
        Hit(point.id, score, nested(point.payload or {}))
        for point, score in zip(points, scores, strict=True)
    ]


def _similarities(scores: list[Any], sizes: list[int]) -> list[float | None]:
    """Turn Euclidean and Manhattan distances into scores for which higher is better.

    The response does not name its metric, but the best comes first, among the groups and within
    each. Scores in neither order, as after MMR, could be either, and are dropped.
    """
    if None not in scores:
        bounds = pairwise(accumulate(filter(None, sizes), initial=0))
        groups = [scores[start:end] for start, end in bounds]
        runs = [[group[0] for group in groups], *groups]
        if all(run == sorted(run, reverse=True) for run in runs):
            return scores
        if min(scores) >= 0 and all(run == sorted(run) for run in runs):
            return [1 / (1 + distance) for distance in scores]
    return [None] * len(scores)


QDRANT = Engine("Qdrant", _find)
