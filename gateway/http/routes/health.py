"""Liveness and readiness. They need no key, so they name no tenant and no file."""

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from msgspec import Struct

from gateway.tenants.registry import TenantRegistry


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


def readiness_route(registry: TenantRegistry) -> HTTPRouteHandler:
    @get(
        ["/readyz", "/health"],  # The second is TEI's.
        summary="Readiness",
        responses={503: ResponseSpec(Readiness, description="Not yet.", generate_examples=False)},
    )
    async def readiness() -> Response[Readiness]:
        """200 once the models are loaded. `config_mistakes` counts those in refused edits."""
        mistakes = len(registry.config.all_mistakes())
        if all(tenant.awaits_merchandising for tenant in registry.tenants.by_name.values()):
            message = "What editors have published cannot be read yet; the log says why."
            return Response(Readiness("starting", message, mistakes), status_code=503)
        if registry.is_ready():
            return Response(Readiness("ready", "Serving.", mistakes))
        if any(managed.start_failure for managed in registry.managed_providers):
            message = "A provider could not start, and is being retried; the log says why."
            return Response(Readiness("failing", message, mistakes), status_code=503)
        return Response(Readiness("starting", "Models are loading.", mistakes), status_code=503)

    return readiness
