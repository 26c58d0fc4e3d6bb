"""Captures: whole requests kept in the log, for `replay` and `train ltr`."""

import time
from math import inf
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from gateway.storage.log_reader import LoggedRequest, read_requests
from gateway.storage.tables import requests
from policies.items.ranking import Item
from policies.request.rank_request import RankRequest
from policies.run.context import RunOptions


class TrafficVolume(NamedTuple):
    requests: int
    first: float | None
    last: float | None


def latest_captures(
    connection: Connection, tenant: str, since: float, limit: int
) -> list[LoggedRequest]:
    """Read the latest `limit` captured requests, oldest first. Imported ones are left out."""
    times = select(requests.c.time).where(
        requests.c.tenant == tenant, requests.c.capture.is_not(None), ~requests.c.imported
    )
    oldest = connection.scalar(times.order_by(requests.c.time.desc()).offset(limit - 1).limit(1))
    start = max(since, oldest or -inf)
    found = read_requests(
        connection, tenant, start=start, end=time.time(), captured=True, imported=False
    )
    return list(found)[-limit:]


def volume(connection: Connection, tenant: str, since: float) -> TrafficVolume:
    """Count the served requests, captured or not, and find the times of the first and last."""
    figures = select(func.count(), func.min(requests.c.time), func.max(requests.c.time))
    logged = figures.where(
        requests.c.tenant == tenant, requests.c.time >= since, ~requests.c.imported
    )
    return TrafficVolume(*connection.execute(logged).one())


def read_capture(capture: bytes | None) -> tuple[RankRequest, RunOptions]:
    body = msgspec.json.decode(capture or b"")
    options = RunOptions(**body.pop("occasion", {}))
    plain = body.pop("plain", ())
    request = RankRequest.model_validate(body)
    for index in plain:
        request.candidates[index].plain = True
    return request, options


def write_capture(request: RankRequest, options: RunOptions) -> bytes:
    """Encode the request without the user's ids. A drop-in route's options go under `occasion`."""
    body = request.model_dump(
        exclude={"candidates": True, "user": {"id", "session_id"}}, exclude_defaults=True
    )
    if options.fields or options.max_tokens_per_doc:
        body["occasion"] = {key: getattr(options, key) for key in ("fields", "max_tokens_per_doc")}
    if plain := [item.index for item in request.candidates if item.plain]:
        body["plain"] = plain
    return msgspec.json.encode(body | {"candidates": list(map(_as_sent, request.candidates))})


def _as_sent(item: Item) -> dict[str, Any]:
    embedding = item.embedding and item.embedding.tolist()
    extras = {"score": item.first_score, "ranks": item.ranks, "embedding": embedding}
    sent = {key: value for key, value in extras.items() if value is not None}
    return {"id": item.id if item.has_id else None, "fields": item.fields, **sent}
