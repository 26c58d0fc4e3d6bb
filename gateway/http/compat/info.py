"""`GET /info`, which TEI's clients read before they rerank."""

from importlib.metadata import version

from litestar import get
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from gateway.http.auth import AnyRequest, require_tenant
from gateway.http.openapi import NEEDS_KEY, documented_errors
from policies.request.candidates import MAX_CANDIDATES

MAX_INPUT_TOKENS = 32_768
"""High, so that a client cuts no text. The gateway cuts it to each provider's window."""


class Labels(Struct):
    id2label: dict[str, str]
    label2id: dict[str, int]


class ModelType(Struct):
    reranker: Labels


class Info(Struct):
    """The keys of TEI's answer that mean something for a gateway."""

    model_id: str
    model_type: ModelType
    max_input_length: int
    max_client_batch_size: int
    auto_truncate: bool
    version: str


def info_route() -> HTTPRouteHandler:
    @get(
        "/info",
        summary="Describe the gateway as TEI would",
        responses=documented_errors(401, 403, 503),
        security=NEEDS_KEY,
    )
    async def info(request: AnyRequest) -> Info:
        """The same for every tenant. It needs a key, as clients use it to check theirs."""
        require_tenant(request)
        reranker = ModelType(Labels({"0": "LABEL_0"}, {"LABEL_0": 0}))
        return Info("rerank-gateway", reranker, MAX_INPUT_TOKENS, MAX_CANDIDATES, True, release)

    release = version("rerank-gateway")
    return info
