"""`POST /v2/rerank`, `/v1/rerank` and `/rerank`."""

from urllib.parse import parse_qsl

from litestar import Response
from litestar.exceptions import ServiceUnavailableException
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp
from msgspec import Struct

from gateway.http.auth import AnyRequest, check_rate_limit, get_header, require_tenant
from gateway.http.body import cancel_on_disconnect, read_json
from gateway.http.compat.request import Rerank
from gateway.http.compat.response import HEADERS, Reranked, TeiResult, build_body, build_headers
from gateway.http.openapi import json_post
from gateway.http.responses import (
    describe_error,
    json_response,
)
from gateway.quotas.rate_limits import RateLimits
from gateway.serving.service import RankService
from gateway.telemetry.request_telemetry import arrival_time
from policies.errors import BadRequest
from policies.ranker import RankCall
from policies.request.validation import validate
from policies.run.context import RunOptions
from policies.run.response import RankResponse

RERANK_PATHS = ["/v2/rerank", "/v1/rerank", "/rerank"]
USER_HEADERS = {
    "X-Rerank-User-Id": "The shopper, as `user.id` is on `POST /v1/rank`.",
    "X-OpenWebUI-User-Id": "The same, as Open WebUI sends it.",
}
READ_HEADERS = USER_HEADERS | {"X-Rerank-Locale": "As `locale` is on `POST /v1/rank`."}
PARAMETERS = {
    "hidden": "`last` returns hidden documents last, for clients that need a score for each one.",
    "locale": "In place of `X-Rerank-Locale`, for clients that cannot set a header.",
}
TEI_ERROR_TYPES = {429: "Overloaded", 500: "Backend", 503: "Unhealthy"}

_QUERY, _TEXTS = "red backpack for school", ["Blue suitcase", "Red school backpack"]
EXAMPLES = {
    "Cohere or Jina": {"model": "rerank-v3.5", "query": _QUERY, "documents": _TEXTS},
    "Objects": {
        "query": _QUERY,
        "documents": [
            {"id": "sku-1", "title": "Blue suitcase", "stock": 4},
            {"id": "sku-2", "title": "Red school backpack", "stock": 12},
        ],
        "rank_fields": ["title"],
        "top_n": 1,
        "return_documents": True,
    },
    "TEI": {"query": _QUERY, "texts": _TEXTS},
}


class RerankError(Struct):
    """An error whose message is repeated under the key that each kind of client reads."""

    message: str
    detail: str
    error: str
    error_type: str


def _error_response(request: AnyRequest, error: Exception) -> Response[RerankError]:
    status, message, headers = describe_error(request, error)
    body = RerankError(message, message, message, TEI_ERROR_TYPES.get(status, "Validation"))
    return Response(body, status_code=status, headers=headers)


def rerank_route(service: RankService, rate_limits: RateLimits) -> HTTPRouteHandler:
    @json_post(
        RERANK_PATHS,
        "Rerank as Cohere, Jina or TEI would",
        Rerank,
        EXAMPLES,
        returns=Reranked | list[TeiResult],
        error=RerankError,
        request_headers=READ_HEADERS,
        query=PARAMETERS,
        response_headers=HEADERS,
        exception_handlers={Exception: _error_response},
    )
    async def rerank(request: AnyRequest) -> ASGIApp:
        """Runs the documents through the tenant's policy.

        Hidden documents are left out. In TEI's format, or with `?hidden=last`, they come last with
        a score of 0. If no provider scored anything the answer is 503, unless the policy sets
        `compat: {on_failure: input_order}`.
        """
        tenant = require_tenant(request)
        await check_rate_limit(rate_limits, tenant)
        asked = validate(Rerank, await read_json(request))
        parameters = _query_parameters(request)
        locale = get_header(request.scope, b"x-rerank-locale") or parameters.get("locale")
        options = RunOptions(
            arrival_time(),
            fields=asked.fields_to_score(),
            max_tokens_per_doc=asked.max_tokens_per_doc,
            needs_scores=tenant.policy.compat.on_failure == "error",
        )
        sent = asked.to_rank_request(tenant.policy, _user_id(request), locale)
        with cancel_on_disconnect(request):
            served = await service.rank(RankCall(tenant, sent, options))
        headers = build_headers(served.response)
        if served.run.refused:
            raise ServiceUnavailableException(_explain_no_scores(served.response), headers=headers)
        body = build_body(served, asked, request.scope["path"], hidden_last="hidden" in parameters)
        return json_response(body, headers)

    return rerank


def _query_parameters(request: AnyRequest) -> dict[str, str]:
    sent = request.scope["query_string"]
    options = dict(parse_qsl(sent.decode("latin-1"))) if sent else {}
    if options.get("hidden", "last") != "last":
        raise BadRequest("hidden: write ?hidden=last, or leave it out of the address")
    return options


def _user_id(request: AnyRequest) -> str | None:
    for name in USER_HEADERS:
        if sent := get_header(request.scope, name.lower().encode()):
            # Read as UTF-8, it is the same id as in a JSON body.
            return sent.encode("latin-1").decode(errors="backslashreplace")
    return None


def _explain_no_scores(answer: RankResponse) -> str:
    outcomes = dict.fromkeys(f"{one.provider}: {one.outcome}" for one in answer.meta.attempts)
    return (
        f"No provider scored the documents ({', '.join(outcomes)}). Try again, or set "
        "`compat: {on_failure: input_order}` in the policy to get them back in their own order."
    )
