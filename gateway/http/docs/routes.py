"""`GET /docs` and `/openapi.json`.

The page is RapiDoc. `vendor/` holds its script and licences, unchanged from the npm package.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from litestar import MediaType, get
from litestar.handlers import HTTPRouteHandler

from gateway.http.openapi import build_document

FOLDER = Path(__file__).parent
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def docs_routes(api: Sequence[HTTPRouteHandler]) -> list[HTTPRouteHandler]:
    """The routes that describe `api`. The document is built on first use, off the event loop."""
    build_once = cache(lambda: build_document(api))

    @get(["/docs/openapi.json", "/openapi.json"], sync_to_thread=True)
    def document() -> dict[str, Any]:
        return build_once()

    return [document, page, viewer, labels]


@get(
    "/docs",
    media_type=MediaType.HTML,
    response_headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY},
    sync_to_thread=True,
)
def page() -> bytes:
    return (FOLDER / "index.html").read_bytes()


@get("/docs/rapidoc-min.js", media_type="text/javascript", sync_to_thread=True)
def viewer() -> bytes:
    return (FOLDER / "vendor/rapidoc-min.js").read_bytes()


@get("/docs/labels.js", media_type="text/javascript", sync_to_thread=True)
def labels() -> bytes:
    return (FOLDER / "labels.js").read_bytes()
