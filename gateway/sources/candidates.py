"""A query's candidates: from the source, else the latest capture, else the demo catalogue."""

import asyncio
import time
import zlib
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, select

import policies
from gateway.sources.search import SourceError, can_search, search_source
from gateway.storage.captures import read_capture
from gateway.storage.database import Database
from gateway.storage.tables import requests
from policies.items.fields import as_labels
from policies.ranker import Tenant
from policies.request.candidates import identify
from policies.request.rank_request import RankRequest, read_request
from policies.request.search import normalised, normalised_locale

DEMO_CATALOGUE = Path(policies.__file__).parent / "examples" / "catalogue.json"
SEARCHED_CAPTURES = 20_000
"""How many of the latest captures are looked through."""

Origin = Literal["source", "capture", "demo"]


class Found(NamedTuple):
    request: RankRequest
    """For the query, locale and category that were asked for, with no user and no paging."""
    origin: Origin
    captured_at: float | None = None
    source_failure: str | None = None
    """Why a capture stands in for the source."""
    captured_locale: str | None = None


async def find_candidates(
    tenant: Tenant,
    database: Database,
    query: str,
    *,
    locale: str | None = None,
    category: str | None = None,
) -> Found:
    """Raises `SourceError` if the source fails and no capture can stand in for it."""
    policy, failure = tenant.policy, None
    if can_search(policy, query, category):
        try:
            request = await search_source(policy, query, locale=locale, category=category)
            return Found(request, "source")
        except SourceError as error:
            failure = error
    search = partial(_latest_capture, tenant.name, query, locale, category)
    if captured := await database.report(search):
        if policy.id_field:
            identify(captured.request.candidates, policy.id_field)
        return captured._replace(source_failure=str(failure) if failure else None)
    if failure:
        raise failure
    return Found(await asyncio.to_thread(demo_request, query, locale, category), "demo")


def demo_request(query: str, locale: str | None = None, category: str | None = None) -> RankRequest:
    """The whole demo catalogue, or its products in a category."""
    products = [
        product
        for product in msgspec.json.decode(DEMO_CATALOGUE.read_bytes())
        if not category or as_labels(category) & as_labels(product["category"])
    ]
    attributes = {"category": category} if category else {}
    sent = {"query": query, "locale": locale, "attributes": attributes, "candidates": products}
    return read_request(sent, None)


def _latest_capture(
    tenant: str, query: str, locale: str | None, category: str | None, connection: Connection
) -> Found | None:
    """The latest in this locale and category, or else in any locale.

    A search within a category has only some of the query's results, so it never stands in for one
    without.
    """
    columns = requests.c.seq, requests.c.time, requests.c.query, requests.c.locale
    captured = (
        select(*columns, requests.c.attributes)
        .where(requests.c.tenant == tenant, requests.c.capture.is_not(None))
        .where(requests.c.expires + 0 > time.time(), ~requests.c.imported)
        .order_by(requests.c.time.desc(), requests.c.seq.desc())
        .limit(SEARCHED_CAPTURES)
    )
    wanted, best = normalised(query), None
    for row in connection.execute(captured):
        if normalised(row.query) != wanted:
            continue
        labels = as_labels(msgspec.json.decode(row.attributes).get("category"))
        if not (as_labels(category) & labels if category else not labels):
            continue
        if not locale or normalised_locale(row.locale) == normalised_locale(locale):
            best = row
            break
        best = best or row
    stored = best and connection.scalar(select(requests.c.capture).filter_by(seq=best.seq))
    if not (best and stored):
        return None
    past, _ = read_capture(zlib.decompress(stored))
    request = RankRequest(
        query=query,
        locale=locale,
        attributes=past.attributes,
        candidates=past.candidates,
    )
    return Found(request, "capture", best.time, captured_locale=past.locale)
