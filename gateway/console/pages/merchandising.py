"""The Merchandising page's calls. Versions and rollback are those of `/v1/merchandising`."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from litestar import Response, get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Struct

from gateway.console.context import Console
from gateway.console.merchandising import sheets
from gateway.console.merchandising.conditions import BuiltCondition, as_cel
from gateway.console.merchandising.drafts import WithDraft, with_content, without_spending
from gateway.console.merchandising.effect import Effect, measure_effect
from gateway.console.merchandising.listing import (
    Listing,
    ListRequest,
    all_curations,
    list_curations,
)
from gateway.console.merchandising.merge import Merged, MergeRequest, merge
from gateway.console.merchandising.preview import AtATime, Preview, PreviewRequest, run_preview
from gateway.console.merchandising.products import FoundProducts, find_products
from gateway.console.merchandising.setup import Setup, describe_setup
from gateway.http.auth import AnyRequest
from gateway.http.body import cancel_on_disconnect, read_json
from gateway.http.database_calls import DatabaseCalls
from gateway.http.routes.merchandising import ADMIN, LOCAL, ROWS, Note, Number, Published
from gateway.merchandising.content import Content
from gateway.merchandising.difference import Difference, compare
from gateway.reports.campaigns import (
    CampaignDay,
    CampaignReport,
    MissingPin,
    campaign_report,
    campaign_trend,
)
from gateway.storage.clock import DAY_S
from gateway.storage.errors import StorageUnavailable
from policies.curations.curation import Curation
from policies.ranker import Tenant
from policies.request.json_body import MAX_BODY_BYTES
from policies.request.validation import validate

MAX_ROWS_SHOWN = 200
MISSING_DAYS = 7
"""How long a pin stays flagged after its product last failed to arrive."""
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

Words = Annotated[str, QueryParameter(min_length=1, max_length=200)]
Encoding = Annotated[Literal["utf-8", "utf-16", "cp1252"], QueryParameter()]
Days = Annotated[int, QueryParameter(ge=1, le=3660)]
Name = Annotated[str, QueryParameter(name="campaign")]


class PublishRequest(WithDraft):
    base_version: Number
    note: Note = ""


class ExportRequest(WithDraft):
    format: Literal["csv", "xlsx"] = "csv"
    with_files: bool = False
    """Also the curations of the tenant's files. Importing those would repeat them."""


class Cel(Struct):
    cel: str


class DraftChanges(Struct):
    """From the draft's base version to the draft."""

    curations: Difference
    rules: Difference


def routes(console: Console) -> list[HTTPRouteHandler]:
    database, publisher = console.gateway.database, console.gateway.publisher
    # A slow call must not hold up the previews that follow each drag.
    quick, slow = DatabaseCalls("previews", None), DatabaseCalls("imports and effects", None)
    publishing = DatabaseCalls("publications", None)

    @get("/merchandising/setup")
    async def setup(request: AnyRequest) -> Setup:
        async with quick.one_at_a_time(tenant := console.tenant(request)):
            return await describe_setup(tenant, database)

    @post("/merchandising/preview", status_code=200)
    async def preview(request: AnyRequest) -> Preview:
        tenant = console.tenant(request)
        sent = validate(PreviewRequest, await read_json(request, ROWS))
        with cancel_on_disconnect(request):
            async with quick.one_at_a_time(tenant):
                content = await sent.content(tenant, publisher)
                draft = await with_content(tenant, content)
                draft = draft if sent.spend else without_spending(draft)
                return await run_preview(draft, content.rules, database, sent)

    @get("/merchandising/products")
    async def products(request: AnyRequest, text: Words) -> FoundProducts:
        async with quick.one_at_a_time(tenant := console.tenant(request)):
            return await find_products(tenant, database, text)

    @post("/merchandising/condition", status_code=200)
    async def condition(request: AnyRequest) -> Cel:
        return Cel(await asyncio.to_thread(_as_cel, await read_json(request)))

    @post("/merchandising/curations", status_code=200)
    async def curations(request: AnyRequest) -> Listing:
        tenant = console.tenant(request)
        sent = validate(ListRequest, await read_json(request, ROWS))
        async with quick.one_at_a_time(tenant):
            content, now = await sent.content(tenant, publisher), sent.moment(tenant)
            missing: list[MissingPin] = []
            with suppress(StorageUnavailable):
                report = partial(campaign_report, tenant=tenant.name, start=_since(MISSING_DAYS))
                missing = (await database.report(report, timeout_s=5)).missing_pins
            return await asyncio.to_thread(
                list_curations, tenant.policy, content, now, sent, missing
            )

    @post("/merchandising/check", status_code=200)
    async def check(request: AnyRequest) -> list[Curation]:
        """Refuses an edit before it enters the draft, and gives its curations as stored."""
        tenant = console.tenant(request)
        sent = validate(WithDraft, await read_json(request, ROWS))
        async with quick.one_at_a_time(tenant):
            checked = await asyncio.to_thread(
                Content.checked, sent.curations or (), sent.rules or (), tenant
            )
        return list(checked.curations)

    @post("/merchandising/publish", status_code=200)
    async def publish(request: AnyRequest) -> Published:
        tenant, caller = console.tenant(request), request.user
        editor = caller.editor.label if caller.editor else ADMIN if caller.is_admin else LOCAL
        sent = validate(PublishRequest, await read_json(request, ROWS))
        async with publishing.one_at_a_time(tenant):
            content = await asyncio.to_thread(
                _checked, await sent.content(tenant, publisher), tenant
            )
            return Published(
                await publisher.publish(tenant, sent.base_version, content, editor, sent.note)
            )

    @post("/merchandising/merge", status_code=200)
    async def merged(request: AnyRequest) -> Merged:
        """Nothing is stored: the page takes the answer as its draft."""
        tenant = console.tenant(request)
        sent = validate(MergeRequest, await read_json(request, ROWS))
        async with publishing.one_at_a_time(tenant):
            onto, _ = await publisher.read(tenant, sent.onto)
            base, theirs = [
                await publisher.content(tenant, one) for one in (sent.base_version, onto)
            ]
            mine = await sent.content(tenant, publisher)
            return await asyncio.to_thread(merge, base, mine, theirs, onto, sent)

    @get("/merchandising/campaigns")
    async def campaigns(request: AnyRequest, days: Days = 30) -> CampaignReport:
        tenant = console.tenant(request).name
        return await database.report(partial(campaign_report, tenant=tenant, start=_since(days)))

    @get("/merchandising/campaign")
    async def campaign(request: AnyRequest, name: Name, days: Days = 30) -> list[CampaignDay]:
        trend = partial(campaign_trend, tenant=console.tenant(request).name, name=name)
        return await database.report(partial(trend, start=_since(days)))

    @post("/merchandising/changes", status_code=200)
    async def changes(request: AnyRequest) -> DraftChanges:
        tenant = console.tenant(request)
        sent = validate(WithDraft, await read_json(request, ROWS))
        async with quick.one_at_a_time(tenant):
            sides = WithDraft(base_version=sent.base_version), sent
            base, draft = [await one.content(tenant, publisher) for one in sides]
            return DraftChanges(*await asyncio.to_thread(compare, base, draft, MAX_ROWS_SHOWN))

    @post("/merchandising/effect", status_code=200)
    async def effect(request: AnyRequest) -> Effect:
        tenant = console.tenant(request)
        sent = validate(AtATime, await read_json(request, ROWS))
        with cancel_on_disconnect(request):
            async with slow.one_at_a_time(tenant):
                draft = await with_content(tenant, await sent.content(tenant, publisher))
                return await measure_effect(tenant, draft, database, sent.moment(tenant))

    @post("/merchandising/import", status_code=200, request_max_body_size=MAX_BODY_BYTES)
    async def import_sheet(request: AnyRequest, encoding: Encoding = "utf-8") -> sheets.Imported:
        """The body is the file. Nothing is stored: the page adds the rows to its draft."""
        async with slow.one_at_a_time(console.tenant(request)):
            return await asyncio.to_thread(sheets.import_sheet, await request.body(), encoding)

    @post("/merchandising/export", status_code=200)
    async def export(request: AnyRequest) -> Response[bytes]:
        tenant = console.tenant(request)
        sent = validate(ExportRequest, await read_json(request, ROWS))
        async with slow.one_at_a_time(tenant):
            content = await sent.content(tenant, publisher)
            rows = all_curations(tenant.policy, content) if sent.with_files else content.curations
            if sent.format == "csv":
                return Response(await asyncio.to_thread(sheets.as_csv, rows), media_type="text/csv")
            return Response(await asyncio.to_thread(sheets.as_workbook, rows), media_type=XLSX)

    editing = [setup, preview, products, condition, curations, check, import_sheet, export]
    return [*editing, changes, effect, publish, merged, campaigns, campaign]


def _since(days: int) -> float:
    """A time on the first of so many days that end with today."""
    return time.time() - (days - 1) * DAY_S


def _checked(content: Content, tenant: Tenant) -> Content:
    """A draft's parts are each within the limits, but their sum may not be."""
    return Content.checked([row.as_json() for row in content.curations], content.rules, tenant)


def _as_cel(sent: object) -> str:
    return as_cel(validate(BuiltCondition, sent))
