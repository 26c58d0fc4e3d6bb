"""What the rating page shows: the queries to rate, and one query's pooled results."""

import asyncio
from functools import partial
from typing import Any

from sqlalchemy import Connection
from xxhash import xxh3_64_intdigest

from gateway.console.playground.ranking import is_free
from gateway.console.products import scored_fields, titles_of
from gateway.judging.candidates import captured_queries
from gateway.judging.pooling import DEPTH
from gateway.judging.ratings import grades_for, rated_queries, rated_topics
from gateway.judging.topics import item_key
from gateway.judging.writing import encode
from gateway.reports.search_quality.sample import sample_queries
from gateway.sources.candidates import find_candidates
from gateway.sources.pictures import picture_of
from gateway.storage.database import Database
from policies.errors import BadRequest
from policies.items.fields import TEXT_FIELDS, as_text, lookup
from policies.items.ranking import Item
from policies.policy import Policy
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import RankRequest
from policies.request.search import normalised
from prompts.grading import TOP_GRADE

SUGGESTED = 12
ROWS_READ = 5000
"""Of the latest queries and captures, so that suggesting takes no longer as the log grows."""
LISTED = 100
MAX_FIELDS = 12
MAX_TEXT_LENGTH = 1200
ALSO_SHOWN = ("brand", "category", "color", "colour", "size", "price")


def rated_so_far(tenant: str, connection: Connection) -> dict[str, Any]:
    rated = rated_queries(tenant, connection)
    return {
        "ratings": sum(one.ratings for one in rated),
        "queries": len(rated),
        "rated": [one._asdict() for one in rated[:LISTED]],
    }


def suggested_queries(tenant: Tenant, connection: Connection) -> list[dict[str, Any]]:
    """Queries of the log that nobody has rated, and whose candidates can be found."""
    begun = {normalised(one.query) for one in rated_queries(tenant.name, connection)}
    captured = (
        None if tenant.policy.source else captured_queries(tenant.name, connection, ROWS_READ)
    )
    drawn = sample_queries(
        connection,
        tenant.name,
        SUGGESTED,
        wanted=lambda query: query not in begun and (captured is None or query in captured),
        max_rows=ROWS_READ,
    )
    return [one.model_dump() for one in drawn]


def as_sheet(tenant: str, connection: Connection) -> bytes:
    return encode(rated_topics(tenant, connection), ".csv", TOP_GRADE)


async def results_to_rate(
    tenant: Tenant, database: Database, query: str, locale: str
) -> dict[str, Any]:
    """In an order that tells nothing of any ranking. The demo catalogue is never offered."""
    found = await find_candidates(tenant, database, query, locale=locale or None)
    if found.origin == "demo":
        return {"origin": None, "items": [], "warnings": []}
    grades = await database.read(partial(grades_for, tenant.name, query, locale))
    pool, warnings = await _pool(tenant, found.request)
    items = {
        item_key(item): item
        for item in reversed(found.request.candidates)
        if item.index in pool or item_key(item) in grades
    }
    keys = sorted(items, key=lambda key: xxh3_64_intdigest(key.encode(errors="replace")))
    shown = await asyncio.to_thread(_describe, [items[key] for key in keys], tenant.policy)
    return {
        "origin": found.origin,
        "items": [
            one | {"id": key, "grade": grades.get(key)}
            for key, one in zip(keys, shown, strict=True)
        ],
        "warnings": [*filter(None, [found.source_failure]), *warnings],
    }


async def _pool(tenant: Tenant, request: RankRequest) -> tuple[set[int], list[str]]:
    """Loading a page never spends, so paid pipelines are left out."""
    pool, warnings = set(range(DEPTH)), []
    for name, pipeline in (
        tenant.policy.pipelines.items() if len(request.candidates) > DEPTH else ()
    ):
        if not is_free(tenant, pipeline):
            warnings.append(f"`{name}` costs money, so its results are pooled only by `judge`.")
            continue
        try:
            run = await run_pipeline(RankCall(tenant, request), name)
        except BadRequest as error:
            warnings.append(f"`{name}` could not rank these. {error}")
        else:
            pool.update(item.index for item in run.ranking[:DEPTH])
    return pool, warnings


def _describe(items: list[Item], policy: Policy) -> list[dict[str, Any]]:
    chosen = [*scored_fields(policy), *TEXT_FIELDS, *ALSO_SHOWN]
    described = []
    for item, title in zip(items, titles_of(items, policy), strict=True):
        own = [name for name, value in item.fields.items() if value == title]
        texts = {name: as_text(lookup(item.fields, name)) for name in (*own, *chosen)}
        filled = [(name, text[:MAX_TEXT_LENGTH]) for name, text in texts.items() if text]
        described.append(
            {
                "title": title[:MAX_TEXT_LENGTH],
                "position": item.index,
                "fields": dict(filled[:MAX_FIELDS]),
                "picture": picture_of(item.fields, policy.pictures),
            }
        )
    return described
