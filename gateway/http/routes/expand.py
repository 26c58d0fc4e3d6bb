"""`POST /v1/expand`."""

from typing import Annotated

from litestar.handlers import HTTPRouteHandler
from msgspec import Struct
from pydantic import Field

from gateway.http.auth import AnyRequest, check_rate_limit, require_tenant
from gateway.http.body import read_json
from gateway.http.openapi import json_post
from gateway.quotas.rate_limits import RateLimits
from policies.expansion.model import Expansion
from policies.request.search import RequestModel
from policies.request.validation import validate

EXAMPLES = {"Slang": {"query": "tekkies", "locale": "en-ZA"}}


class ExpandRequest(RequestModel):
    query: str
    locale: str | None = None
    """Chooses between a query's meanings, and favours expansions in that language."""
    top_n: Annotated[int, Field(ge=1)] = 10
    """How many to return. A model holds at most 20 for a query."""


class Expansions(Struct):
    expansions: list[Expansion]


def expand_route(rate_limits: RateLimits) -> HTTPRouteHandler:
    @json_post("/v1/expand", "Expand a query", ExpandRequest, EXAMPLES)
    async def expand(request: AnyRequest) -> Expansions:
        """Queries that led shoppers to the same products, best first. None without a model."""
        tenant = require_tenant(request)
        await check_rate_limit(rate_limits, tenant)
        model = tenant.policy.expansion_model
        sent = validate(ExpandRequest, await read_json(request))
        return Expansions(model.expand(sent.query, sent.locale)[: sent.top_n] if model else [])

    return expand
