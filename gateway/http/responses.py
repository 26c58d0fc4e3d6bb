"""JSON responses, and the one place where exceptions become statuses."""

from collections.abc import Mapping
from typing import Any

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException
from litestar.serialization import encode_json
from litestar.types import ASGIApp, Receive, Scope, Send
from msgspec import Struct

from gateway.merchandising.content import Mistake, Mistakes
from gateway.merchandising.publisher import UnknownVersion
from gateway.storage.errors import StorageUnavailable
from gateway.storage.publications import StaleBase
from policies.errors import BadRequest, MerchandisingUnavailable
from policies.request.json_body import TooLarge

log = structlog.get_logger()


class Error(Struct):
    message: str


class Refusal(Error):
    mistakes: list[Mistake]


def json_response(content: object, headers: Mapping[str, str] = {}, status: int = 200) -> ASGIApp:
    """Make a response for the search routes, where Litestar's `Response` takes too long."""
    body = encode_json(content)
    encoded = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    encoded += [(name.lower().encode(), value.encode()) for name, value in headers.items()]

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        await send({"type": "http.response.body", "body": body, "more_body": False})

    return respond


def describe_error(
    request: Request[Any, Any, Any], error: Exception
) -> tuple[int, str, dict[str, str]]:
    """The status, message and headers for an error."""
    match error:
        case TooLarge():
            return 413, str(error), {}
        case BadRequest():
            return 400, str(error), {}
        case UnknownVersion():
            return 404, str(error), {}
        case StaleBase():
            return 409, str(error), {}
        case MerchandisingUnavailable():
            return 503, str(error), {"Retry-After": "1"}
        case StorageUnavailable():
            message = "The database is unavailable or busy; send this again in a moment."
            return 503, message, {"Retry-After": "1"}
        case HTTPException(status_code=404, detail="Not Found"):
            return 404, "There is no such route; /docs lists them.", {}
        case HTTPException() if error.status_code != 500:
            return error.status_code, error.detail, error.headers or {}
    log.error("request failed", path=request.url.path, exc_info=error)
    return 500, "The gateway failed; its log has the details.", {}


def error_response(request: Request[Any, Any, Any], error: Exception) -> Response[Error]:
    status, message, headers = describe_error(request, error)
    body = Refusal(message, error.mistakes) if isinstance(error, Mistakes) else Error(message)
    return Response(body, status_code=status, headers=headers)
