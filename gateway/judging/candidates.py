"""Finds candidates for queries that have none: in a file, else from `source`, else in captures."""

import time
from collections.abc import Collection, Sequence
from functools import partial

from sqlalchemy import Connection, select

from gateway.datasets.query_lists import ListedQuery
from gateway.environment.errors import UsageError
from gateway.environment.terminal import printable, quoted, with_progress
from gateway.judging.inputs import warn
from gateway.judging.topics import Topic, by_query, identify_apart
from gateway.sources.search import SourceError, search_source
from gateway.storage.captures import read_capture
from gateway.storage.database import Database
from gateway.storage.log_reader import read_requests
from gateway.storage.tables import requests
from policies.items.fields import as_labels
from policies.policy import Policy
from policies.request.rank_request import RankRequest
from policies.request.search import normalised, normalised_locale

MAX_SOURCE_FAILURES = 3
NO_ORIGIN = "give --candidates, or add `source` or `log: {capture: 0.1}` to the policy"


async def find_requests(
    wanted: Sequence[ListedQuery],
    offered: Sequence[Topic],
    policy: Policy,
    database: Database,
    tenant: str,
) -> dict[ListedQuery, RankRequest]:
    """Queries for which nothing is found are left out, with a warning."""
    found: dict[ListedQuery, RankRequest] = {}
    if offered:
        known = by_query(offered)
        for one in wanted:
            same = (topic for topic in known.get(normalised(one.query), ()))
            if topic := next((topic for topic in same if topic.in_locale(one.locale)), None):
                found[one] = topic.request
    elif wanted:
        found = await _from_source(wanted, policy) if policy.source else {}
        if rest := [one for one in wanted if one not in found]:
            found |= await database.report(partial(_from_captures, tenant, rest), timeout_s=3600)
    found = {one: request for one, request in found.items() if request.candidates}
    for request in found.values():
        identify_apart(request.candidates, policy.id_field)
    if missing := [one.query for one in wanted if one not in found]:
        advice = "" if offered or policy.source else f"; {NO_ORIGIN}"
        count = f"{len(missing):,} of {len(wanted):,} queries"
        warn(f"no candidates were found for {count}, such as {quoted(missing[0])}{advice}")
    return found


async def _from_source(
    wanted: Sequence[ListedQuery], policy: Policy
) -> dict[ListedQuery, RankRequest]:
    """One search at a time, as the engine serves shoppers too."""
    found, failures, in_a_row = {}, [], 0
    for one in with_progress(wanted, "Searching"):
        try:
            found[one], in_a_row = await search_source(policy, one.query, locale=one.locale), 0
        except SourceError as error:
            failures.append(printable(str(error)))
            if (in_a_row := in_a_row + 1) >= MAX_SOURCE_FAILURES and not found:
                raise UsageError(failures[-1]) from None
    if failures:
        warn(f"{len(failures):,} searches failed, and captures stand in for them. {failures[0]}")
    return found


def _from_captures(
    tenant: str, wanted: Collection[ListedQuery], connection: Connection
) -> dict[ListedQuery, RankRequest]:
    """Each query's latest capture, without its shopper, in one pass over the log.

    A later page, or a search within a category, has only some results, so it is a last resort.
    """
    waiting: dict[str, set[ListedQuery]] = {}
    for one in wanted:
        waiting.setdefault(normalised(one.query), set()).add(one)
    found: dict[ListedQuery, RankRequest] = {}
    for logged in read_requests(connection, tenant, captured=True, backwards=True):
        for one in list(waiting.get(query := normalised(logged.query), ())):
            if one.locale and normalised_locale(one.locale) != normalised_locale(logged.locale):
                continue
            narrowed = logged.page_offset or as_labels(logged.attributes.get("category"))
            is_whole = logged.has_results and not narrowed
            if is_whole or one not in found:
                past, _ = read_capture(logged.capture)
                found[one] = RankRequest(
                    query=past.query,
                    locale=past.locale,
                    attributes=past.attributes,
                    candidates=past.candidates,
                )
            if is_whole:
                waiting[query].remove(one)
                if not waiting[query]:
                    del waiting[query]
        if not waiting:
            break
    return found


def captured_queries(tenant: str, connection: Connection, limit: int | None = None) -> set[str]:
    """Those of the latest `limit` captures, or of all, in their normal form."""
    c = requests.c
    kept = select(c.query).where(c.tenant == tenant, c.expires + 0 > time.time())
    latest = kept.where(c.capture.is_not(None)).order_by(c.time.desc()).limit(limit)
    return set(map(normalised, set(connection.scalars(latest))))
