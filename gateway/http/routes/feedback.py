"""`POST /v1/feedback` and `POST /v1/users/erase`."""

from contextlib import suppress
from typing import Annotated, Any

from litestar.handlers import HTTPRouteHandler
from msgspec import Struct
from pydantic import Field, ValidationError

from gateway.http.auth import AnyRequest, check_rate_limit, require_tenant
from gateway.http.body import read_json
from gateway.http.database_calls import DatabaseCalls
from gateway.http.openapi import json_post
from gateway.quotas.rate_limits import RateLimits
from gateway.storage import erasure
from gateway.storage.database import Database
from gateway.storage.feedback import MAX_EVENTS, FeedbackEvent, FeedbackStore
from policies.errors import BadRequest
from policies.request.search import RequestModel, TextId
from policies.request.validation import validate
from providers.scheduling.yielding import Yielder


class Feedback(RequestModel):
    events: Annotated[list[FeedbackEvent], Field(max_length=MAX_EVENTS, fail_fast=True)]


class Accepted(Struct):
    accepted: int


class Erasure(RequestModel):
    id: TextId | None = None
    """The user's, as it is sent with requests. Their sessions' anonymous requests go too."""
    session_id: TextId | None = None
    """Alone, all of that session's requests go. Beside `id`, it is one more of the user's."""


class Erased(Struct):
    requests: int


EXAMPLE_CLICK = {"request_id": "01a2d558bdba72c0350ad3e19ca6eae3", "id": "sku-2", "type": "click"}
EXAMPLES = {"A click": {"events": [EXAMPLE_CLICK | {"event_id": "e-1"}]}}
ERASURES = {"A user": {"id": "u1"}, "A session": {"session_id": "s1"}}


def feedback_route(store: FeedbackStore, rate_limits: RateLimits) -> HTTPRouteHandler:
    @json_post(
        "/v1/feedback",
        "Report clicks, carts and purchases",
        Feedback,
        EXAMPLES,
        status=202,
    )
    async def feedback(request: AnyRequest) -> Accepted:
        """Answers once the events are stored. Those with an `event_id` are safe to send again."""
        tenant = require_tenant(request)
        await check_rate_limit(rate_limits, tenant, "feedback")
        events = await _read_events(await read_json(request))
        await store.add(tenant.name, events, tenant.policy.log.retention_days)
        return Accepted(len(events))

    return feedback


async def _read_events(body: dict[str, Any]) -> list[FeedbackEvent]:
    """Validate the events one by one, so that other requests run meanwhile."""
    events, yielder = body.get("events"), Yielder()
    if isinstance(events, list) and len(events) <= MAX_EVENTS:
        with suppress(ValidationError):  # `validate` names the mistake.
            for index, event in enumerate(events):
                events[index] = FeedbackEvent.model_validate(event)
                await yielder.maybe_yield()
    return validate(Feedback, body).events


def erase_route(database: Database, erasures: DatabaseCalls) -> HTTPRouteHandler:
    @json_post("/v1/users/erase", "Erase a user or a session", Erasure, ERASURES)
    async def erase(request: AnyRequest) -> Erased:
        """Removes them from the request log, captures, feedback and shadow results."""
        tenant = require_tenant(request)
        who = validate(Erasure, await read_json(request))
        if who.id is None and who.session_id is None:
            raise BadRequest("id: give the user's `id`, a `session_id`, or both")
        async with erasures.one_at_a_time(None if request.user.is_admin else tenant):
            return Erased(await erasure.erase(database, tenant.name, who.id, who.session_id))

    return erase
