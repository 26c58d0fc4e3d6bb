"""The figures of one query's page."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, Field

from gateway.console.merchandising.products import describe
from gateway.console.quality import first_week
from gateway.reports.runner import ReportRunner
from gateway.reports.search_quality.one_query import query_report
from gateway.reports.search_quality.related import queries_sharing_a_word
from gateway.sources.candidates import find_candidates
from gateway.sources.search import SourceError, fetch_by_ids
from gateway.storage.database import Database
from policies.curations.queries import query_key
from policies.items.ranking import Item
from policies.ranker import Tenant

MAX_CURATIONS = 200


class QueryRequest(BaseModel):
    query: Annotated[str, Field(max_length=10_000)]
    by: Annotated[str, Field(max_length=200)] = ""
    value: Annotated[str, Field(max_length=200)] = ""


class TitlesRequest(QueryRequest):
    ids: Annotated[list[str], Field(max_length=500)]


async def query_figures(
    reports: ReportRunner, tenant: Tenant, sent: QueryRequest
) -> dict[str, Any]:
    about: dict[str, Any] = {"tenant": tenant.name, "query": sent.query}
    chosen: dict[str, Any] = {"by": sent.by or None, "value": sent.value or None}
    report, sharing = await asyncio.gather(
        reports.read(partial(query_report, start=first_week(), **about, **chosen)),
        reports.read(partial(queries_sharing_a_word, **about)),
    )
    model = tenant.policy.expansion_model
    return {
        "report": report,
        "curations": list(islice(_curations(tenant, sent.query), MAX_CURATIONS)),
        "learned": [one.query for one in model.expand(sent.query, _locale(sent))] if model else [],
        "sharing_a_word": sharing,
    }


def _locale(sent: QueryRequest) -> str | None:
    return sent.value or None if sent.by == "locale" else None


def _curations(tenant: Tenant, query: str) -> Iterator[dict[str, Any]]:
    """The files' and then the published ones, in the order in which they apply."""
    now, policy = datetime.now(UTC), tenant.policy
    for sheet in (*policy.rule_set.sheets, *tenant.merchandising.rule_set.sheets):
        for place in sheet.for_query(query, query_key(query)):
            row = sheet.curations[place]
            start, end = row.period(policy.zone)
            status = "scheduled" if now < start else "live" if now < end else "ended"
            yield row.as_json() | {"source": sheet.name(place), "status": status}


async def product_titles(tenant: Tenant, database: Database, sent: TitlesRequest) -> dict[str, Any]:
    """The log holds only ids. Titles come from the source, or from the query's latest capture."""
    try:
        items, failure = await _products(tenant, database, sent), None
    except SourceError as error:
        items, failure = [], str(error)
    products = await asyncio.to_thread(describe, items, tenant.policy, with_fields=False)
    wanted = set(sent.ids)
    titles = [(one.id, one.title) for one in products if one.id in wanted]
    return {"titles": titles, "failure": failure}


async def _products(tenant: Tenant, database: Database, sent: TitlesRequest) -> Sequence[Item]:
    if fetched := await fetch_by_ids(tenant.policy, sent.ids, locale=_locale(sent)):
        return fetched.candidates
    found = await find_candidates(tenant, database, sent.query, locale=_locale(sent))
    return [] if found.origin == "demo" else found.request.candidates
