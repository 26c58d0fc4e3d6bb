"""Finds the captured requests for a replay, and the traffic that they stand for."""

import time
from math import inf
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from gateway.storage.log_reader import LoggedRequest, read_requests
from gateway.storage.tables import requests


class Volume(NamedTuple):
    requests: int
    first: float | None
    last: float | None


def latest_captures(
    connection: Connection, tenant: str, since: float, limit: int
) -> list[LoggedRequest]:
    """Oldest first."""
    times = select(requests.c.time).where(
        requests.c.tenant == tenant, requests.c.capture.is_not(None)
    )
    oldest = connection.scalar(times.order_by(requests.c.time.desc()).offset(limit - 1).limit(1))
    start = max(since, oldest or -inf)
    found = read_requests(connection, tenant, start=start, end=time.time(), captured=True)
    return list(found)[-limit:]


def volume(connection: Connection, tenant: str, since: float) -> Volume:
    """Of all logged requests, captured or not."""
    figures = select(func.count(), func.min(requests.c.time), func.max(requests.c.time))
    logged = figures.where(requests.c.tenant == tenant, requests.c.time >= since)
    return Volume(*connection.execute(logged).one())
