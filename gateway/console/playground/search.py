"""Turns the playground's form into the request that a shop's backend would send."""

import asyncio
from dataclasses import replace
from math import inf
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from gateway.console.playground.attributes import attributes_read, read_attributes
from gateway.console.products import as_candidate, scored_fields, titles_of
from gateway.sources.candidates import Found, demo_request, find_candidates
from gateway.sources.search import SourceError, fetch_by_ids
from gateway.storage.database import Database
from policies.errors import BadRequest
from policies.items.fields import TEXT_FIELDS, as_text, build_documents
from policies.items.identifiers import IDENTIFIER_FIELDS
from policies.items.ranking import Item
from policies.policy import Policy
from policies.preparation import prepare
from policies.ranker import Tenant
from policies.request.rank_request import read_request
from policies.request.search import SearchRequest
from policies.request.validation import validate
from policies.run.context import RunOptions
from providers.base import Job
from providers.lexical.provider import Lexical, LexicalSettings
from providers.lexical.term_matching import STOP_WORDS
from providers.scheduling.yielding import Yielder

MIN_RETRIEVED = 100
ALSO_SEARCHED = ("brand", "category", *IDENTIFIER_FIELDS)


class Search(BaseModel):
    query: str = ""
    locale: str = ""
    context: str = ""
    shopper: str = ""
    """The shopper's attributes as typed. `attributes` are the request's."""
    attributes: str = ""
    products: Literal["source", "capture", "demo", "upload"] = "demo"
    candidates: list[Any] = []
    """With the next two, what the upload was read as."""
    title_field: str | None = None
    retrieve: bool = True


class Retrieved(NamedTuple):
    items: list[Item]
    matching: int
    """How many of the whole catalogue have a word of the query."""


async def prepare_search(tenant: Tenant, database: Database, search: Search) -> dict[str, Any]:
    """The body for `/v1/rank`, with its candidates' titles and an account of their origin."""
    policy, locale = tenant.policy, search.locale.strip() or None
    of_shopper, of_request = await asyncio.to_thread(attributes_read, tenant)
    shopper, attributes = await asyncio.gather(
        asyncio.to_thread(read_attributes, search.shopper, of_shopper, "Shopper's attributes"),
        asyncio.to_thread(read_attributes, search.attributes, of_request, "Request's attributes"),
    )
    unread = [*sorted(shopper.keys() - of_shopper), *sorted(attributes.keys() - of_request)]

    category = as_text(attributes.get("category")) or None
    found = await _find(tenant, database, search, locale, category)
    asked = {
        "query": search.query,
        "locale": locale or found.captured_locale,
        "attributes": found.request.attributes | attributes,
        "user": {"context": search.context, "attributes": shopper},
    }
    items = found.request.candidates
    warnings = [found.source_failure, *(warning.message for warning in found.request.warnings)]
    origin: dict[str, Any] = {
        "kind": "upload" if search.products == "upload" else found.origin,
        "total": len(items),
        "captured_at": found.captured_at,
    }
    if found.origin == "demo" and search.retrieve:
        items, origin["matching"] = await retrieve(search.query, items, policy, search.title_field)
    try:
        pinned = await _missing_pins(tenant, validate(SearchRequest, asked), found, items)
    except SourceError as error:
        pinned, warnings = [], [*warnings, f"Pinned products could not be fetched. {error}"]
    items = [*items, *pinned]
    return {
        "request": asked | {"candidates": list(map(as_candidate, items))},
        "titles": await asyncio.to_thread(titles_of, items, policy, search.title_field),
        "origin": origin | {"pinned": len(pinned), "warnings": list(filter(None, warnings))},
        "unread_attributes": unread,
    }


async def _missing_pins(
    tenant: Tenant, search: SearchRequest, found: Found, items: list[Item]
) -> list[Item]:
    """The pinned products that the search missed, which a backend adds after `/v1/prepare`."""
    sent = {str(item.id) for item in items}
    pinned = (await prepare(tenant, search, RunOptions())).pinned_ids
    missing, available = [one for one in pinned if one not in sent], found.request.candidates
    if missing and found.origin == "source":
        fetched = await fetch_by_ids(tenant.policy, missing, locale=search.locale)
        available = fetched.candidates if fetched else []
    by_id = {str(item.id): item for item in available if item.has_id}
    return [by_id[one] for one in missing if one in by_id]


async def _find(
    tenant: Tenant, database: Database, search: Search, locale: str | None, category: str | None
) -> Found:
    """An upload takes the demo catalogue's place."""
    match search.products:
        case "upload":
            sent = {"query": search.query, "candidates": search.candidates}
            return Found(await asyncio.to_thread(read_request, sent, None), "demo")
        case "demo":
            return Found(await asyncio.to_thread(demo_request, search.query), "demo")
        case "capture":
            tenant = replace(tenant, policy=tenant.policy.model_copy(update={"source": None}))
        case "source" if not tenant.policy.source:
            raise BadRequest("The policy has no `source`; add one, or choose other products.")
    return await find_candidates(tenant, database, search.query, locale=locale, category=category)


async def retrieve(
    query: str, catalogue: list[Item], policy: Policy, title_field: str | None
) -> Retrieved:
    """Stand in for a search engine: the best by BM25, as many as the deepest stage takes.

    Products with no word of the query fill the places left, so that a model can still find them.
    """
    depths = (getattr(stage, "depth", None) or 0 for stage in policy.all_stages())
    most = max([MIN_RETRIEVED, *depths])
    if not (query.strip() and catalogue):
        return Retrieved(catalogue[:most], 0)
    searched = [*filter(None, [title_field]), *scored_fields(policy), *TEXT_FIELDS, *ALSO_SEARCHED]
    names = list(dict.fromkeys(searched))
    documents = await build_documents(catalogue, names, Yielder().maybe_yield)
    settings = LexicalSettings(type="lexical", mode="bm25", weights={names[0]: 2})
    keywords = " ".join(word for word in query.split() if word.lower() not in STOP_WORDS)
    scores = await Lexical(settings).score(Job(keywords or query, documents, deadline=inf))
    values = [value or 0.0 for value in scores.values]
    best = sorted(range(len(catalogue)), key=lambda at: -values[at])[:most]
    return Retrieved([catalogue[at] for at in best], sum(map(bool, values)))
