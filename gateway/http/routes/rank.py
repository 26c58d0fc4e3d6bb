"""`POST /v1/rank`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp

from gateway.http.auth import AnyRequest, check_rate_limit, require_tenant
from gateway.http.body import cancel_on_disconnect, read_json, was_large
from gateway.http.openapi import json_post
from gateway.http.responses import json_response
from gateway.quotas.rate_limits import RateLimits
from gateway.serving.service import RankService
from gateway.telemetry.request_telemetry import arrival_time
from policies.ranker import RankCall
from policies.request.rank_request import RankRequest, read_request
from policies.run.context import RunOptions
from policies.run.response import RankResponse

# Their own, so that large responses never hold up other work that needs a thread.
_readers = ThreadPoolExecutor(2, "search-responses")

EXAMPLES = {
    "Plain texts": {
        "query": "red backpack for school",
        "candidates": ["Blue suitcase", "Red school backpack", "Red wine glass"],
    },
    "Products and a shopper": {
        "query": "red backpack for school",
        "locale": "en-GB",
        "user": {"id": "u1", "context": "teenager; likes fashion", "attributes": {"balance": 50}},
        "candidates": [
            {"id": "sku-1", "title": "Blue suitcase", "price": 89, "stock": 4},
            {"id": "sku-2", "title": "Red school backpack", "price": 39, "stock": 12},
        ],
        "top_n": 10,
        "deadline_ms": 300,
        "explain": True,
    },
    "A search engine's response": {
        "query": "red backpack for school",
        "search_response": {
            "hits": {
                "hits": [
                    {"_id": "sku-3", "_score": 2.1, "_source": {"title": "Red wine glass"}},
                    {"_id": "sku-2", "_score": 1.7, "_source": {"title": "Red school backpack"}},
                ]
            }
        },
    },
}


def rank_route(service: RankService, rate_limits: RateLimits) -> HTTPRouteHandler:
    @json_post("/v1/rank", "Rank candidates", RankRequest, EXAMPLES, returns=RankResponse)
    async def rank(request: AnyRequest) -> ASGIApp:
        """Runs the candidates through the tenant's policy, and answers within its deadline."""
        options = RunOptions(arrival_time(), pageable=True)
        tenant = require_tenant(request)
        await check_rate_limit(rate_limits, tenant)
        sent = await _read(request, tenant.policy.id_field)
        with cancel_on_disconnect(request):
            served = await service.rank(RankCall(tenant, sent, options))
        return json_response(served.response)

    return rank


async def _read(request: AnyRequest, id_field: str | None) -> RankRequest:
    """Reading a search response visits each field of each hit, so a large one takes a thread."""
    body = await read_json(request)
    if was_large(request) and body.get("candidates") is None:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_readers, read_request, body, id_field)
    return read_request(body, id_field)
