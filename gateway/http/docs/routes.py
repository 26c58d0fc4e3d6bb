"""`GET /docs` and `/openapi.json`. Both are built on first use, off the event loop."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from litestar import MediaType, Response, get
from litestar.handlers import HTTPRouteHandler
from litestar.types import ControllerRouterHandler

from gateway.http.openapi import document_of

NOTHING_FROM_OUTSIDE = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def documenting(routes: Sequence[ControllerRouterHandler]) -> list[HTTPRouteHandler]:
    """The routes that describe these ones."""
    built = cache(lambda: document_of(routes))

    @get(["/docs/openapi.json", "/openapi.json"], sync_to_thread=True)
    def document() -> dict[str, Any]:
        return built()

    @cache
    def written() -> str:
        from gateway.http.docs.page import page_of

        return page_of(built())

    @get("/docs", media_type=MediaType.HTML, sync_to_thread=True)
    def page() -> Response[str]:
        return Response(written(), headers={"Content-Security-Policy": NOTHING_FROM_OUTSIDE})

    return [document, page]
