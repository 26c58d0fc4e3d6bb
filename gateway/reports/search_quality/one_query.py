"""One query's figures: its trend, its breakdown, and what was shown and chosen."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import Connection

from gateway.clicks.reactions import worth_by_item
from gateway.reports.breakdowns import dimension_named, values_of
from gateway.reports.models import Figures
from gateway.reports.search_quality.hours import (
    click_rate,
    days_of_outage,
    days_with_feedback,
    read_hours,
)
from gateway.reports.search_quality.stored import StoredSums, no_sums
from gateway.reports.search_quality.sums import CLICKED, NDCG_UNIT, SEARCHES, Matrix, query_key
from gateway.storage.aggregates.changes import read_searches
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.clock import DAY_S, date_of
from gateway.storage.log_entries import GAP
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import among, storable
from gateway.storage.tables import requests
from policies.request.search import normalised

MAX_SEARCHES_READ = 500
MAX_ITEMS = 100


class QueryFigures(Figures):
    """Of first pages, without a shopper's repeats within a day."""

    searches: int
    empty: int
    clicked: int
    ndcg: float | None
    """The mean over the clicked searches."""


class QueryTotals(QueryFigures):
    measured: int
    """Searches on days with no outage in feedback."""
    click_rate: float | None
    """The share of those that were clicked."""


class QueryDay(QueryFigures):
    day: date
    has_feedback: bool
    """False if the tenant's feedback was missing for all or a part of the day."""


class QueryGroup(QueryTotals):
    value: str | None


class ShownItem(Figures):
    id: str
    impressions: int
    position: float
    """The mean, from 1."""
    clicks: int
    """Impressions with a click that was not short, a cart or a purchase."""
    carts: int
    purchases: int


class QueryReport(QueryTotals):
    tenant: str
    query: str
    """In its normal form."""
    days: list[QueryDay]
    """Every day on which the tenant had searches."""
    dimensions: list[str]
    """What it can be broken down by."""
    by: str | None
    groups: list[QueryGroup]
    items: list[ShownItem]
    """The most shown first."""
    items_from: int
    """How many of the latest searches `items` was counted from."""


def query_report(
    connection: Connection,
    tenant: str,
    query: str,
    *,
    start: float = 0,
    by: str | None = None,
    value: str | None = None,
) -> QueryReport:
    """Report on a query from the day of `start`.

    With `value`, all but `groups` cover only the searches that have this value of `by`.
    """
    query, first_day = normalised(storable(query)), int(start // DAY_S)
    stored, key = StoredSums(connection, tenant, time.time()), query_key(tenant, query)
    hours = read_hours(connection, tenant, first_day)
    days, judged = stored.unexpired({hour.day for hour in hours}), days_with_feedback(hours)
    chosen = (dimension_named(by), value) if by and value is not None else None
    groups = stored.groups(dimension_named(by), first_day, first=value) if by else None
    sums = {day: stored.read(day, [key], groups)[0] for day in days}
    totals = sum(sums.values(), no_sums(1, groups)[0])
    measured = sum(
        (sums[day] for day in sums.keys() - days_of_outage(hours)), no_sums(1, groups)[0]
    )
    column = 1 if chosen else 0

    seqs = stored.latest(days, key)[:MAX_SEARCHES_READ]
    latest = read_searches(
        connection, among(connection, requests.c.seq, seqs), read_progress(connection).end
    )
    latest = [one for one in latest if not chosen or chosen in values_of(one)]
    each = zip(groups.labels, totals[1:], measured[1:], strict=True) if groups else ()
    found = [QueryGroup(value=label, **_totals(whole, part)) for label, whole, part in each]
    return QueryReport(
        tenant=tenant,
        query=query,
        days=[
            QueryDay(day=date_of(day), has_feedback=day in judged, **_figures(sums[day][column]))
            for day in days
        ],
        dimensions=[one.name for one in stored.dimensions(first_day)],
        by=by,
        groups=sorted((one for one in found if one.searches), key=lambda one: -one.searches),
        items=_items(latest),
        items_from=len(latest),
        **_totals(totals[column], measured[column]),
    )


def _figures(sums: Matrix) -> dict[str, Any]:
    searches, empty, clicked, ndcg, _ = sums.tolist()
    mean = round(ndcg / NDCG_UNIT / clicked, 4) if clicked else None
    return {"searches": searches, "empty": empty, "clicked": clicked, "ndcg": mean}


def _totals(sums: Matrix, measured: Matrix) -> dict[str, Any]:
    searches, clicked = measured[[SEARCHES, CLICKED]].tolist()
    return _figures(sums) | {"measured": searches, "click_rate": click_rate(clicked, searches)}


def _items(searches: Sequence[LoggedRequest]) -> list[ShownItem]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for search in searches:
        shown = search.ids[: min(search.shown, MAX_ITEMS)]
        for position, item in enumerate(shown, 1):
            counts[item]["impressions"] += 1
            counts[item]["positions"] += position
        chosen = [(item, "chosen") for item, worth in worth_by_item(search.events).items() if worth]
        for item, kind in {*chosen, *((event.id, event.type) for event in search.events)}:
            if item in shown:
                counts[item][kind] += 1
    items = [
        ShownItem(
            id=item,
            impressions=count["impressions"],
            position=round(count["positions"] / count["impressions"], 1),
            clicks=count["chosen"],
            carts=count["cart"],
            purchases=count["purchase"],
        )
        for item, count in counts.items()
        if item != GAP
    ]
    return sorted(items, key=lambda one: (-one.impressions, one.position, one.id))[:MAX_ITEMS]
