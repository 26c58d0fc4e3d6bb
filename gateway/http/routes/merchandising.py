"""`/v1/merchandising`: read, publish, compare and roll back a tenant's curations and rules."""

import asyncio
from typing import Annotated, Any

from litestar import MediaType, Response, get, put
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter
from msgspec import Struct
from pydantic import Field, PlainValidator

from gateway.http.auth import (
    AnyRequest,
    Caller,
    choose_tenant,
    has_no_keys,
    refuse_other_sites,
    require_tenant,
    unauthorized,
)
from gateway.http.body import read_json
from gateway.http.database_calls import DatabaseCalls
from gateway.http.openapi import NEEDS_KEY, documented_errors, json_post
from gateway.merchandising.content import Content, as_json
from gateway.merchandising.publisher import Publisher, VersionDifference, VersionEntry
from gateway.tenants.directory import TenantDirectory
from policies.curations.validation import MAX_CURATIONS, TOO_MANY
from policies.ranker import Tenant
from policies.request.json_body import ListLimit
from policies.request.search import RequestModel
from policies.request.validation import validate

PATH = "/v1/merchandising"
ROWS = ListLimit(MAX_CURATIONS, f"curations: {TOO_MANY}")
ADMIN, LOCAL = "admin", "local"
"""What stands for an editor's label with the admin key, and on a gateway that has no keys."""

Owner = Annotated[str | None, QueryParameter(name="tenant", description="With the admin key.")]
Number = Annotated[int, Field(ge=0, lt=2**62)]
NumberParameter = Annotated[int | None, QueryParameter(ge=0, lt=2**62)]
FromParameter = Annotated[int | None, QueryParameter(name="from", ge=0, lt=2**62)]
Limit = Annotated[int, QueryParameter(ge=1, le=10_000)]
Note = Annotated[str, Field(max_length=2000)]


def _rows(sent: object) -> list[Any]:
    if not isinstance(sent, list):
        raise ValueError("should be a list")
    return sent


Rows = Annotated[list[Any], PlainValidator(_rows, list[dict[str, Any]])]
"""They are checked later, in a thread."""


class Publication(RequestModel):
    base_version: Number
    """The version that these were made from."""
    curations: Rows
    """All of them: they replace the base version's, as do `rules`."""
    rules: Rows
    note: Note = ""


class Rollback(RequestModel):
    version: Number
    base_version: Number | None = None
    """Refuse the rollback unless this is the latest version."""
    note: Note | None = None


class Published(Struct):
    version: int


class PublishedContent(Published):
    curations: list[dict[str, Any]]
    rules: list[dict[str, Any]]


class History(Struct):
    versions: list[VersionEntry]


PUBLICATION = {
    "base_version": 0,
    "curations": [{"query": "boots", "id": "sku-1", "position": 1, "campaign": "winter"}],
    "rules": [{"name": "clearance-last", "action": "bury", "where": "item.clearance"}],
    "note": "Winter campaign",
}


def merchandising_routes(
    publisher: Publisher, tenants: TenantDirectory, host: str, calls: DatabaseCalls
) -> list[HTTPRouteHandler]:
    def readable(request: AnyRequest, asked_for: str | None) -> Tenant:
        """A search key may read, as `explain` shows it the same."""
        caller: Caller = request.user
        if caller.is_admin:
            return choose_tenant(tenants.by_name, asked_for)
        own = tenants.by_name.get(caller.editor.tenant) if caller.editor else None
        own = own or require_tenant(request)
        return choose_tenant({own.name: own}, asked_for)

    def editor_of(request: AnyRequest) -> str:
        """The label of a caller who may publish."""
        caller: Caller = request.user
        if caller.is_admin or caller.editor:
            return caller.editor.label if caller.editor else ADMIN
        if has_no_keys(tenants, host):
            refuse_other_sites(request)
            return LOCAL
        advice = "send an editor's key (see `editor_keys_env`) or the admin key"
        if caller.tenant and not caller.keyless:
            raise PermissionDeniedException(f"A search key cannot publish; {advice}.")
        raise unauthorized(f"Publishing needs a key; {advice}, as `Authorization: Bearer KEY`.")

    errors = documented_errors(400, 401, 403, 404, 429, 503)
    whole = ResponseSpec(PublishedContent, description="In their order.", generate_examples=False)

    @get(PATH, summary="What is published", responses=errors | {200: whole}, security=NEEDS_KEY)
    async def read(
        request: AnyRequest, owner: Owner = None, version: NumberParameter = None
    ) -> Response[bytes]:
        """The latest version, or the one named. It applies after the tenant's files."""
        tenant = readable(request, owner)
        async with calls.one_at_a_time(tenant):
            body = await asyncio.to_thread(as_json, *await publisher.read(tenant, version))
        return Response(body, media_type=MediaType.JSON)

    @json_post(PATH, "Publish", Publication, {"campaign": PUBLICATION}, verb=put, errors=[404, 409])
    async def publish(request: AnyRequest, owner: Owner = None) -> Published:
        """Needs an editor's key or the admin key. A 400 lists every mistake under `mistakes`."""
        editor, tenant = editor_of(request), readable(request, owner)
        sent = validate(Publication, await read_json(request, ROWS))
        async with calls.one_at_a_time(tenant):
            content = await asyncio.to_thread(Content.checked, sent.curations, sent.rules, tenant)
            number = await publisher.publish(tenant, sent.base_version, content, editor, sent.note)
        return Published(number)

    @get(f"{PATH}/versions", summary="Published versions", responses=errors, security=NEEDS_KEY)
    async def versions(
        request: AnyRequest,
        owner: Owner = None,
        before: NumberParameter = None,
        limit: Limit = 1000,
    ) -> History:
        """The latest first. Version 0 is empty, and is not listed."""
        tenant = readable(request, owner)
        async with calls.one_at_a_time(tenant):
            return History(await publisher.history(tenant, before, limit))

    @get(f"{PATH}/difference", summary="Compare versions", responses=errors, security=NEEDS_KEY)
    async def difference(
        request: AnyRequest,
        owner: Owner = None,
        start: FromParameter = None,
        to: NumberParameter = None,
        limit: Limit = 1000,
    ) -> VersionDifference:
        """`to` is by default the latest version, and `from` the one before `to`."""
        tenant = readable(request, owner)
        async with calls.one_at_a_time(tenant):
            return await publisher.difference(tenant, start, to, limit)

    @json_post(
        f"{PATH}/rollback", "Roll back", Rollback, {"to nothing": {"version": 0}}, errors=[404, 409]
    )
    async def rollback(request: AnyRequest, owner: Owner = None) -> Published:
        """Publishes an earlier version's content anew. Needs an editor's key or the admin key."""
        editor, tenant = editor_of(request), readable(request, owner)
        sent = validate(Rollback, await read_json(request))
        async with calls.one_at_a_time(tenant):
            return Published(
                await publisher.roll_back(
                    tenant, sent.version, sent.base_version, editor, sent.note
                )
            )

    return [read, publish, versions, difference, rollback]
