"""`POST /v1/rank`."""

from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp

from gateway.http.auth import AnyRequest, check_rate_limit, require_tenant
from gateway.http.body import cancel_on_disconnect, read_json
from gateway.http.openapi import json_post
from gateway.http.responses import json_response
from gateway.quotas.rate_limits import RateLimits
from gateway.serving.service import RankService
from gateway.telemetry.request_telemetry import arrival_time
from policies.ranker import RankCall
from policies.request.rank_request import RankRequest, read_request
from policies.run.context import RunOptions
from policies.run.response import RankResponse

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
        sent = read_request(await read_json(request), tenant.policy.id_field)
        with cancel_on_disconnect(request):
            served = await service.rank(RankCall(tenant, sent, options))
        return json_response(served.response)

    return rank
