"""`POST /v1/prepare`."""

from litestar.handlers import HTTPRouteHandler

from gateway.http.auth import AnyRequest, check_rate_limit, require_tenant
from gateway.http.body import read_json
from gateway.http.openapi import json_post
from gateway.quotas.rate_limits import RateLimits
from policies import preparation
from policies.preparation import Preparation
from policies.request.search import SearchRequest
from policies.request.validation import validate
from policies.run.context import RunOptions

EXAMPLES = {"A search": {"query": "winter boots", "locale": "en-GB"}}


def prepare_route(rate_limits: RateLimits) -> HTTPRouteHandler:
    @json_post("/v1/prepare", "Prepare a search", SearchRequest, EXAMPLES)
    async def prepare(request: AnyRequest) -> Preparation:
        """The pinned ids to fetch, in order of position; the ids to leave out; and expansions."""
        tenant = require_tenant(request)
        tenant.require_merchandising()
        await check_rate_limit(rate_limits, tenant)
        search = validate(SearchRequest, await read_json(request))
        return await preparation.prepare(tenant, search, RunOptions())

    return prepare
