"""A tenant's logged searches, as columns of numbers."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy import ndarray as Rows
from sqlalchemy import Connection, func, null, or_, select

from gateway.clicks.reactions import worth_by_item
from gateway.reports.measures import ndcg
from gateway.storage.log_reader import ITS_REQUEST, LoggedEvent, read_ids
from gateway.storage.sql import read_all
from gateway.storage.tables import feedback, requests
from policies.items.fields import lookup
from policies.request.search import normalised, normalised_locale

WINDOW_ROWS = 2000
COLUMNS = ("locale", "pipeline", "provider", "policy_version")

SEARCH = np.dtype(
    [
        ("time", "f8"),
        ("query", "i4"),
        ("group", "i4"),
        ("shopper", "i8"),
        ("first_page", "?"),
        ("empty", "?"),
        ("answered", "?"),  # Whether any event came for it.
        ("ndcg", "f4"),  # 0 without a click.
    ]
)


class _Search(NamedTuple):
    seq: int
    at: float
    query: str
    value: str | None
    shopper: str | None
    offset: int
    shown: int


class _Event(NamedTuple):
    seq: int
    ids: str
    item: str
    kind: str
    dwell_ms: float | None


@dataclass
class Searches:
    rows: Rows
    queries: list[str]
    groups: list[str | None]
    """`rows` refers to these two by position."""


def read_searches(connection: Connection, tenant: str, start: float, by: str | None) -> Searches:
    """Read the searches that a shopper saw, or that had no results."""
    wanted = requests.c.tenant == tenant, requests.c.time >= start
    extent = select(func.min(requests.c.seq), func.max(requests.c.seq))
    first, last = connection.execute(extent.where(*wanted)).one()
    queries: dict[str, int] = {}
    groups: dict[str | None, int] = {}
    read_value = _value_reader(by)
    query_number = lru_cache(2**16)(lambda text: queries.setdefault(normalised(text), len(queries)))
    group_number = lru_cache(2**12)(lambda text: groups.setdefault(read_value(text), len(groups)))

    c = requests.c
    source = null() if by is None else c[by if by in COLUMNS else "attributes"]
    shopper = func.coalesce(c.user_hash, c.session_hash)
    searches = select(
        c.seq, c.time, c.query, source.label("source"), shopper, c.page_offset, c.shown
    )
    events = select(c.seq, c.ids, feedback.c.item_id, feedback.c.type, feedback.c.dwell_ms)
    batches = [np.zeros(0, SEARCH)]
    for low in range(first or 1, (last or 0) + 1, WINDOW_ROWS):
        # `+ ""` and `+ 0` keep the planner off those columns' indexes, so that it scans by `seq`.
        window = c.seq.between(low, low + WINDOW_ROWS - 1), c.tenant + "" == tenant
        kept = c.expires + 0 > time.time(), or_(c.shown > 0, c.ids == "[]")
        events_by_search: defaultdict[int, list[_Event]] = defaultdict(list)
        for event in read_all(connection, events.where(ITS_REQUEST, *window), _Event):
            events_by_search[event.seq].append(event)
        batch = [
            (
                at,
                query_number(query),
                group_number(value),
                hash(who) if who else seq,
                not offset,
                not shown,
                seq in events_by_search,
                _click_ndcg(events_by_search[seq], offset, shown) if seq in events_by_search else 0,
            )
            for seq, at, query, value, who, offset, shown in read_all(
                connection, searches.where(*window, *kept), _Search
            )
            if at >= start and (shown or not offset)
        ]
        batches.append(np.array(batch, SEARCH))
    return Searches(np.concatenate(batches), list(queries), list(groups))


def _value_reader(by: str | None) -> Callable[[str | None], str | None]:
    if by == "locale":
        return lambda locale: normalised_locale(locale) or None
    if by is None or by in COLUMNS:
        return lambda value: value

    def attribute(attributes: str | None) -> str | None:
        value = lookup(msgspec.json.decode(attributes or "{}"), by.removeprefix("attributes."))
        return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()

    return attribute


def _click_ndcg(events: list[_Event], offset: int, shown: int) -> float:
    """Compute nDCG with each item's worth in clicks as its gain."""
    worth = worth_by_item(
        LoggedEvent(item, kind, 0, dwell, None) for *_, item, kind, dwell in events
    )
    ids = read_ids(events[0].ids, shown)
    gains = [0.0] * offset + [worth.pop(item, 0.0) for item in ids]
    return ndcg(gains, gains, k=len(gains))
