"""Each campaign's impressions and clicks, and the pins whose product did not arrive."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date

from sqlalchemy import Connection, func, select

from gateway.clicks.reactions import worth_by_item
from gateway.reports.breakdowns import day_of
from gateway.reports.models import Figures
from gateway.storage.aggregates.batch import Batch
from gateway.storage.clock import DAY_S, date_of
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import read_all, storable
from gateway.storage.tables import campaign_days, missing_pins

COUNTERS = ("searches", "impressions", "clicks", "carts", "purchases")
MAX_LISTED = 500
MAX_NAME_LENGTH = 256
PINS_KEPT_DAYS = 30


class CampaignFigures(Figures):
    searches: int
    """Those that showed any of its items."""
    impressions: int
    """How often one of its items was shown."""
    clicks: int
    """Impressions with a click that was not short, a cart or a purchase."""
    carts: int
    purchases: int


class CampaignDay(CampaignFigures):
    day: date


class Campaign(CampaignFigures):
    name: str
    first_day: date
    last_day: date


class MissingPin(Figures):
    id: str
    searches: int
    """Those for which it was pinned, and not among the candidates."""
    last_day: date


class CampaignReport(Figures):
    campaigns: list[Campaign]
    """The most shown first."""
    missing_pins: list[MissingPin]
    """The most missed first. They go back 30 days at most."""


def aggregate_campaigns(batch: Batch) -> None:
    counts: defaultdict[tuple[str, int, str], Counter[str]] = defaultdict(Counter)
    missed: Counter[tuple[str, int, str]] = Counter()
    for change in batch.changes:
        search = change.search
        if not (placed := search.merchandising):
            continue
        tenant, day = search.tenant, day_of(search)
        for sign, side in zip((-1, 1), change, strict=True):
            if side is None:
                continue
            for campaign, counter in _counted(side, placed.campaigns):
                counts[tenant, day, _name(campaign)][counter] += sign
            for item in () if side.page_offset else placed.missing_pins:
                missed[tenant, day, _name(item)] += sign
    days = [
        {"tenant": tenant, "day": day, "campaign": campaign} | {one: sums[one] for one in COUNTERS}
        for (tenant, day, campaign), sums in counts.items()
        if any(sums.values())
    ]
    pins = [
        {"tenant": tenant, "day": day, "item_id": item, "searches": searches}
        | {"expires": (day + PINS_KEPT_DAYS) * DAY_S}
        for (tenant, day, item), searches in missed.items()
        if searches
    ]
    batch.add(campaign_days, days)
    batch.add(missing_pins, pins)


def campaign_report(connection: Connection, tenant: str, *, start: float = 0) -> CampaignReport:
    """Sum a tenant's campaigns and missing pins from the day of `start`."""
    first_day, c = int(start // DAY_S), campaign_days.c
    sums = [func.sum(c[name]).label(name) for name in COUNTERS]
    campaigns = (
        select(c.campaign, func.min(c.day), func.max(c.day), *sums)
        .where(c.tenant == tenant, c.day >= first_day, c.searches > 0)
        .group_by(c.campaign)
        .order_by(func.sum(c.impressions).desc(), c.campaign)
    )
    c = missing_pins.c
    pins = (
        select(c.item_id, func.sum(c.searches), func.max(c.day))
        .where(c.tenant == tenant, c.day >= first_day, c.searches > 0, c.expires + 0 > time.time())
        .group_by(c.item_id)
        .order_by(func.sum(c.searches).desc(), c.item_id)
    )
    return CampaignReport(
        campaigns=[
            Campaign(name=name, first_day=date_of(first), last_day=date_of(last), **_named(counts))
            for name, first, last, *counts in connection.execute(campaigns.limit(MAX_LISTED))
        ],
        missing_pins=[
            MissingPin(id=item, searches=searches, last_day=date_of(last))
            for item, searches, last in connection.execute(pins.limit(MAX_LISTED))
        ],
    )


def campaign_trend(
    connection: Connection, tenant: str, name: str, *, start: float = 0
) -> list[CampaignDay]:
    """One campaign's figures on each day that it was shown."""
    c = campaign_days.c
    days = select(c.day, *(c[one] for one in COUNTERS)).where(
        c.tenant == tenant, c.day >= int(start // DAY_S), c.campaign == _name(name), c.searches > 0
    )
    return [
        CampaignDay(day=date_of(day), **_named(counts))
        for day, *counts in sorted(read_all(connection, days, tuple[int, ...]))
    ]


def _counted(search: LoggedRequest, campaigns: Mapping[str, str]) -> list[tuple[str, str]]:
    """A campaign and one of `COUNTERS`, for each count that the search adds."""
    shown = {item: campaigns[item] for item in search.ids[: search.shown] if item in campaigns}
    worth, events = worth_by_item(search.events), {(one.id, one.type) for one in search.events}
    return [
        *((campaign, "searches") for campaign in set(shown.values())),
        *((campaign, "impressions") for campaign in shown.values()),
        *((campaign, "clicks") for item, campaign in shown.items() if worth.get(item)),
        *((shown[item], f"{kind}s") for item, kind in events if kind != "click" and item in shown),
    ]


def _name(text: str) -> str:
    """Cut to what an index of PostgreSQL can hold."""
    return storable(text[:MAX_NAME_LENGTH])


def _named(counts: list[int]) -> dict[str, int]:
    return dict(zip(COUNTERS, counts, strict=True))
