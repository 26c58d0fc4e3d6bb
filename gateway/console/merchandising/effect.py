"""What a draft would change in the latest captured searches. No provider is paid."""

import asyncio
import time
from collections.abc import AsyncIterator, Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice, zip_longest
from math import inf, log2
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import Connection

from gateway.console.merchandising.drafts import without_spending
from gateway.console.merchandising.products import Product, describe
from gateway.experiments.exposure import TOP_DEPTH
from gateway.storage.captures import read_capture
from gateway.storage.database import Database
from gateway.storage.log_reader import CAPTURE_PAGE_ROWS, LoggedRequest, read_requests
from policies.errors import BadRequest
from policies.items.fields import as_text
from policies.items.ranking import INDEX, Ranking
from policies.pipeline import Pipeline
from policies.policy import Policy
from policies.ranker import RankCall, Run, Tenant, new_context, run_pipeline
from policies.request.rank_request import RankRequest
from policies.request.search import SearchRequest, normalised
from policies.rules.base import CuratedRule
from policies.run.context import RunOptions
from policies.run.state import RunState

MAX_SEARCHES = 2000
MAX_SECONDS = 10.0
MAX_CHANGES = 20
MAX_DEPTH = 100


class SearchChange(Struct):
    query: str
    category: str | None
    locale: str | None
    searches: int
    """How many of those examined were this search, and changed. The latest is shown."""
    size: float
    """On 0 to 1: how much of the page has another product, with the top counting most."""
    before: list[Product]
    after: list[Product]


class Effect(Struct):
    searches: int = 0
    """How many were examined. None are, if the policy's `log.capture` is 0."""
    changed: int = 0
    share: float | None = None
    emptied: int = 0
    """Searches that had results and would have none."""
    approximate: int = 0
    """Searches whose order was guessed from the page served, as their scores were not free."""
    with_missing_pins: int = 0
    """Searches for which the draft newly pins a product that was not sent. They change too, if the
    backend calls `/v1/prepare`."""
    timed_out: bool = False
    largest: list[SearchChange] = msgspec.field(default_factory=list)


class _Pair(NamedTuple):
    before: Run
    after: Run
    is_approximate: bool


@dataclass
class _Change:
    """The latest of the searches for one query that change."""

    request: SearchRequest
    before: Ranking
    after: Ranking
    searches: int = 0

    @property
    def size(self) -> float:
        pages = zip_longest(map(INDEX, self.before), map(INDEX, self.after))
        weighted = [(1 / log2(place + 2), was != now) for place, (was, now) in enumerate(pages)]
        return sum(weight for weight, moved in weighted if moved) / sum(one for one, _ in weighted)


async def measure_effect(live: Tenant, draft: Tenant, database: Database, now: datetime) -> Effect:
    """Compare what is published with the draft, both at the time `now`."""
    effect, changes = Effect(), dict[Hashable, _Change]()
    tenants = without_spending(live), without_spending(draft)
    stageless = _without_stages(live), _without_stages(draft)
    ends = time.monotonic() + MAX_SECONDS
    async for capture in _latest_captures(database, live.name):
        effect.timed_out = time.monotonic() > ends
        if effect.timed_out or effect.searches == MAX_SEARCHES:
            break
        if capture.page_offset:
            continue
        try:
            pair = await _run_both(tenants, stageless, capture, now)
        except BadRequest:  # The policy has changed since, and would refuse this request.
            continue
        effect.searches += 1
        if pair and (change := _count(pair, effect)):
            asked = change.request
            key = normalised(asked.query), _category(asked), asked.locale
            changes.setdefault(key, change).searches += 1
    effect.share = effect.changed / effect.searches if effect.searches else None
    effect.largest = await asyncio.to_thread(_largest, changes.values(), live.policy)
    return effect


async def _latest_captures(database: Database, tenant: str) -> AsyncIterator[LoggedRequest]:
    def before(end: float, connection: Connection) -> list[LoggedRequest]:
        latest = read_requests(
            connection, tenant, end=end, captured=True, backwards=True, imported=False
        )
        return list(islice(latest, CAPTURE_PAGE_ROWS))

    end = inf
    while page := await database.report(partial(before, end)):
        for capture in page:
            yield capture
        end = page[-1].time


async def _run_both(
    tenants: tuple[Tenant, Tenant],
    stageless: tuple[Tenant, Tenant],
    capture: LoggedRequest,
    now: datetime,
) -> _Pair | None:
    """None if the same rules and curations apply on both sides, as they do to most searches."""
    request, options = await asyncio.to_thread(lambda: read_capture(capture.capture))
    request.explain, request.deadline_ms, policy = False, None, tenants[0].policy
    own = request.pipeline if request.pipeline in policy.pipelines else None
    pipeline = policy.route(request, own, RunState())

    def call(tenant: Tenant, request: RankRequest) -> RankCall:
        fresh = RunOptions(
            now=now,
            background=True,
            fields=options.fields,
            max_tokens_per_doc=options.max_tokens_per_doc,
        )
        return RankCall(tenant, request, fresh)

    before, after = [await _in_force(call(tenant, request), pipeline) for tenant in tenants]
    if before == after:
        return None
    runs = []
    for tenant in tenants:
        if (run := await run_pipeline(call(tenant, request), pipeline)).state.degraded:
            break
        runs.append(run)
    else:
        return _Pair(runs[0], runs[1], is_approximate=False)
    live = await run_pipeline(call(stageless[0], request), pipeline)
    order = _as_served(request.candidates, capture.ids, live)
    served = request.model_copy(update={"candidates": order})
    runs = [await run_pipeline(call(tenant, served), pipeline) for tenant in stageless]
    return _Pair(runs[0], runs[1], is_approximate=True)


async def _in_force(call: RankCall, pipeline: str) -> list[object]:
    rules = await call.tenant.active_rules(new_context(call, pipeline, RunState()))
    return [
        rule.curation if isinstance(rule, CuratedRule) else rule.model_dump(exclude={"name"})
        for rule in rules
    ]


def _without_stages(tenant: Tenant) -> Tenant:
    pipelines = dict.fromkeys(tenant.policy.pipelines, Pipeline())
    return replace(tenant, policy=tenant.policy.model_copy(update={"pipelines": pipelines}))


def _as_served(candidates: Ranking, served: list[str], live: Run) -> Ranking:
    """A guess at the order before the rules: the page that was served, and then the rest.

    What is pinned or hidden says nothing of that order, so it takes its place in the engine's.
    """
    places = {one: place for place, one in enumerate(served)}
    ruled = {item.index for item in (*live.state.pinned, *(item for item, _ in live.hidden))}
    others = [item for item in candidates if item.index not in ruled]
    order = sorted(others, key=lambda item: places.get(str(item.id), inf))
    for index in sorted(ruled):
        order.insert(index, candidates[index])
    return order


def _count(pair: _Pair, effect: Effect) -> _Change | None:
    """Add a search to the effect's counts, and return it if what the shopper sees changes."""
    request = pair.after.call.request
    depth = min(request.shown or request.top_n or TOP_DEPTH, MAX_DEPTH)
    before, after = pair.before.ranking[:depth], pair.after.ranking[:depth]
    new_pins = set(pair.after.state.missing_pins).difference(pair.before.state.missing_pins)
    effect.approximate += pair.is_approximate
    effect.with_missing_pins += bool(new_pins)
    if list(map(INDEX, before)) == list(map(INDEX, after)):
        return None
    effect.changed += 1
    effect.emptied += not after
    return _Change(request.model_copy(update={"candidates": []}), before, after)


def _category(request: SearchRequest) -> str | None:
    return as_text(request.attributes.get("category")) or None


def _largest(changes: Iterable[_Change], policy: Policy) -> list[SearchChange]:
    return [
        SearchChange(
            query=one.request.query[:1000],
            category=_category(one.request),
            locale=one.request.locale,
            searches=one.searches,
            size=round(one.size, 4),
            before=describe(one.before, policy, with_fields=False),
            after=describe(one.after, policy, with_fields=False),
        )
        for one in sorted(changes, key=lambda one: -one.size * one.searches)[:MAX_CHANGES]
    ]
