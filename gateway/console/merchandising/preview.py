"""One search as a draft would serve it, through the code that serves. It is not logged."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from pydantic import Field

from gateway.console.merchandising.drafts import WithDraft
from gateway.console.merchandising.products import Product, ProductField, describe, fields_of
from gateway.console.playground.attributes import attributes_read, read_attributes
from gateway.sources.candidates import Found, Origin, find_candidates
from gateway.sources.search import SourceError, fetch_by_ids
from gateway.storage.database import Database
from policies.curations.curation import period
from policies.curations.validation import YEARS
from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.ranker import RankCall, Run, Tenant, new_context, run_pipeline
from policies.request.candidates import MAX_CANDIDATES, Candidates
from policies.request.rank_request import RankRequest
from policies.request.search import User
from policies.rules.base import CuratedRule
from policies.rules.by_id import report_missing_pins
from policies.run.context import RunOptions
from policies.run.explanation import StagePosition
from policies.run.response import Meta
from policies.run.state import RunState
from providers.resilience.managed import NOT_CACHED

MAX_FETCHED = 100
MAX_HIDDEN = 500

Text = Annotated[str, Field(max_length=1000)]


class AtATime(WithDraft):
    at: Text | None = None
    """ISO 8601. Without an offset, it is in the tenant's `time_zone`. Default: now."""

    def moment(self, tenant: Tenant) -> datetime:
        try:
            moment = period(self.at, None, tenant.policy.zone)[0] if self.at else datetime.now(UTC)
        except ValueError:
            moment = None
        if moment is None or moment.year not in YEARS:
            raise BadRequest("at: write a date like 2027-12-24, or 2027-12-24T09:00")
        return moment


class PreviewRequest(AtATime):
    query: Text = ""
    category: Text | None = None
    locale: Text | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)
    user: User = Field(default_factory=User)
    shopper: Text = ""
    """More of the user's attributes, as typed: `tier: gold, age: 30`."""
    context: Text = ""
    """More of `attributes`, likewise."""
    pipeline: str | None = None
    """Default: the one that the routes choose."""
    products: Candidates = Field(default_factory=list)
    """Products that the page has found, as `{id, fields}`, for pins that the search missed."""
    top_n: Annotated[int, Field(ge=1, le=1000)] = 100
    spend: bool = False
    """Whether providers that cost money may be called. Otherwise only their cache is read."""


class Reason(Struct):
    """A rule or a curation that acted on a product."""

    name: str
    action: str
    campaign: str | None
    displaced: bool
    """True if it pinned another product, and so moved this one."""
    origin: Literal["curations", "rules", "files"]
    """Which list of the draft it is in. Editors cannot change the tenant's files."""
    written: Any
    """The curation or the rule, if it is in the draft."""


class Result(Struct):
    product: Product
    position: int | None
    """From 1. Null if it is hidden."""
    engine_position: int | None
    """Null if the search missed it. It then shows only if the backend calls `/v1/prepare`."""
    pinned: bool
    relevance: float | None
    stages: list[StagePosition]
    reasons: list[Reason]
    variants: list[Product]


class Preview(Struct):
    origin: Origin
    captured_at: datetime | None
    source_failure: str | None
    at: datetime
    attributes: dict[str, Any]
    """As conditions saw them. A capture brings its own."""
    shopper: dict[str, Any]
    needs_spending: bool
    """True if a paid provider was passed over, so that shoppers get another order. Pins and hides
    hold all the same. Ask again with `spend`."""
    results: list[Result]
    hidden: list[Result]
    missing: list[str]
    """Pinned ids that could not be found."""
    fields: list[ProductField]
    """Those of these products, for building a condition."""
    meta: Meta


async def run_preview(
    tenant: Tenant, rules: Sequence[Any], database: Database, sent: PreviewRequest
) -> Preview:
    """`tenant` has the draft in place of what is published, and `rules` are the draft's."""
    now = sent.moment(tenant)
    found = await find_candidates(
        tenant, database, sent.query, locale=sent.locale, category=sent.category
    )
    shopper, context = await asyncio.to_thread(_typed_attributes, tenant, sent)
    attributes = found.request.attributes | sent.attributes | context
    user = sent.user.model_copy(update={"attributes": sent.user.attributes | shopper})
    request = found.request.model_copy(
        update={"attributes": attributes, "user": user, "explain": True, "top_n": sent.top_n}
    )
    state, from_engine = RunState(), len(request.candidates)
    pipeline = tenant.policy.route(request, sent.pipeline, state)
    found = await _add_missed_pins(tenant, found._replace(request=request), pipeline, now, sent)
    run = await run_pipeline(RankCall(tenant, request, RunOptions(now=now)), pipeline, state)

    results = await asyncio.to_thread(_Results, run, rules, from_engine)
    return Preview(
        origin=found.origin,
        captured_at=datetime.fromtimestamp(found.captured_at, UTC) if found.captured_at else None,
        source_failure=found.source_failure,
        at=now,
        attributes=attributes,
        shopper=user.attributes,
        needs_spending=any(attempt.detail == NOT_CACHED for _, attempt in state.attempts),
        results=[results.of(item, position) for position, item in enumerate(run.page, 1)],
        hidden=[results.of(item, None) for item, _ in run.hidden[:MAX_HIDDEN]],
        missing=list(state.missing_pins),
        fields=await asyncio.to_thread(fields_of, request.candidates),
        meta=run.response([]).meta,
    )


def _typed_attributes(tenant: Tenant, sent: PreviewRequest) -> tuple[dict[str, Any], ...]:
    if not (sent.shopper or sent.context):
        return {}, {}
    of_user, of_request = attributes_read(tenant)
    return (
        read_attributes(sent.shopper, of_user, "Shopper"),
        read_attributes(sent.context, of_request, "Page or device"),
    )


async def _add_missed_pins(
    tenant: Tenant, found: Found, pipeline: str, now: datetime, sent: PreviewRequest
) -> Found:
    """Add to the candidates what a backend would fetch after `/v1/prepare`."""
    request: RankRequest = found.request
    context = new_context(RankCall(tenant, request, RunOptions(now=now)), pipeline, RunState())
    await report_missing_pins(await tenant.active_rules(context), context)
    missing = context.state.missing_pins
    offered: Sequence[Item] = sent.products
    if missing and not found.source_failure:
        try:
            fetched = await fetch_by_ids(tenant.policy, missing[:MAX_FETCHED], locale=sent.locale)
            offered = fetched.candidates if fetched else offered
        except SourceError as error:
            found = found._replace(source_failure=str(error))
    by_id, candidates = {str(item.id): item for item in offered if item.has_id}, request.candidates
    for one in missing:
        if one in by_id and len(candidates) < MAX_CANDIDATES:
            # A lookup's score says nothing about the query.
            added = msgspec.structs.replace(by_id[one], index=len(candidates), first_score=None)
            candidates.append(added)
    return found


class _Results:
    """Describes the items of a run."""

    def __init__(self, run: Run, rules: Sequence[Any], from_engine: int) -> None:
        self._run, self._from_engine = run, from_engine
        self._products = describe(run.context.candidates, run.call.tenant.policy)
        drafted = run.call.tenant.merchandising.rule_set
        self._drafted: dict[str, tuple[Literal["curations", "rules", "files"], Any]] = {
            str(rule.name): ("rules", written)
            for rule, written in zip(drafted.rules, rules, strict=True)
        }
        prefixes = tuple(f"{sheet.source}:" for sheet in drafted.sheets)
        for rule in run.rules:
            if isinstance(rule, CuratedRule) and rule.name.startswith(prefixes):
                self._drafted[rule.name] = "curations", rule.curation

    def of(self, item: Item, position: int | None) -> Result:
        state = self._run.state
        assert state.explanation
        explained, reasons = state.explanation.by_index[item.index], []
        for one in explained.rules:
            origin, written = self._drafted.get(one.name, ("files", None))
            reasons.append(
                Reason(one.name, one.action, one.campaign, one.displaced, origin, written)
            )
        return Result(
            product=self._products[item.index],
            position=position,
            engine_position=item.index + 1 if item.index < self._from_engine else None,
            pinned=item in state.pinned,
            relevance=item.relevance,
            stages=explained.stages,
            reasons=reasons,
            variants=[self._products[one.index] for one in state.variants.get(item, ())],
        )
