"""Liveness and readiness. They need no key, so they name no tenant and no file."""

from litestar import Response, get
from litestar.openapi import ResponseSpec
from msgspec import Struct

from gateway.http.auth import AnyRequest, gateway_of


class Health(Struct):
    status: str


class Readiness(Struct):
    status: str
    message: str
    config_mistakes: int


@get("/healthz", summary="Liveness")
async def liveness() -> Health:
    """200 for as long as the process answers."""
    return Health("ok")


@get(
    "/readyz",
    summary="Readiness",
    responses={503: ResponseSpec(Readiness, description="Not yet.", generate_examples=False)},
)
async def readiness(request: AnyRequest) -> Response[Readiness]:
    """200 once the models are loaded. `config_mistakes` counts those in edits that were refused."""
    registry = gateway_of(request).registry
    mistakes = len(registry.config.all_mistakes())
    if registry.is_ready():
        return Response(Readiness("ready", "Serving.", mistakes))
    if any(managed.start_failure for managed in registry.managed_providers):
        message = "A provider could not start, and is being retried; the log says why."
        return Response(Readiness("failing", message, mistakes), status_code=503)
    return Response(Readiness("starting", "Models are loading.", mistakes), status_code=503)
