"""The OpenAPI document. Routes read their own bodies, so they declare them here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from itertools import groupby
from typing import Any

import msgspec
from litestar import Litestar, post
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import (
    Components,
    Example,
    OpenAPIHeader,
    OpenAPIMediaType,
    OpenAPIResponse,
    OpenAPIType,
    Operation,
    Parameter,
    RequestBody,
    Schema,
    SecurityScheme,
)
from litestar.types import ControllerRouterHandler
from pydantic import BaseModel

from gateway.http.responses import Error

NEEDS_KEY: list[dict[str, list[str]]] = [{"key": []}]

INTRODUCTION = (
    "Send a query and candidates, and get them back in the order that your policy gives. "
    "A tenant that has keys sends one as `Authorization: Bearer KEY`. A body holds at most "
    "10,000 candidates, 32 MB and 32 levels of nesting, and a null is the same as leaving its "
    "key out. An error is JSON with a `message` that names the field and the fix."
)
_TEXT = Schema(type=OpenAPIType.STRING)
_MEANINGS = {
    400: "The request is wrong. The message names the field and the fix.",
    401: "The key is missing or unknown.",
    403: "The key may not do this, or there are no keys and a page of another site called.",
    404: "There is no such thing.",
    409: "Somebody else has published since `base_version`.",
    413: "The body is larger than 32 MB.",
    429: "A limit of the tenant's is reached. `Retry-After` says when to come back.",
    503: "The worker is overloaded, or a store is down. Try again after `Retry-After`.",
}


def build_document(routes: Sequence[ControllerRouterHandler]) -> dict[str, Any]:
    key = SecurityScheme(type="http", scheme="bearer", description="A tenant's key, if it has any.")
    config = OpenAPIConfig(
        title="rerank-gateway",
        version=version("rerank-gateway"),
        description=INTRODUCTION,
        components=Components(security_schemes={"key": key}),
        use_handler_docstrings=True,
    )
    described = Litestar(routes, openapi_config=config, logging_config=None)
    document: dict[str, Any] = described.openapi_schema.to_schema()
    document["paths"] = _sort_paths(document["paths"])
    _add_example_responses(document)
    return document


def _sort_paths(paths: dict[str, Any]) -> dict[str, Any]:
    """Put each handler's latest version first. Litestar keeps its paths in a set, in no order."""
    handlers = groupby(paths, lambda path: [one["summary"] for one in paths[path].values()])
    return {path: paths[path] for _, own in handlers for path in sorted(own, reverse=True)}


def _add_example_responses(document: dict[str, Any]) -> None:
    """Add the recorded responses to the example requests, which answers.json holds by summary."""
    answers = msgspec.json.decode(files("gateway.http.docs").joinpath("answers.json").read_bytes())
    for operations in document["paths"].values():
        for operation in operations.values():
            if given := answers.get(operation["summary"]):
                success = operation["responses"][min(operation["responses"])]
                examples = {name: {"value": value} for name, value in given.items()}
                success["content"]["application/json"]["examples"] = examples


def documented_errors(*statuses: int, shape: type = Error) -> dict[int, ResponseSpec]:
    return {
        status: ResponseSpec(shape, description=_MEANINGS[status], generate_examples=False)
        for status in statuses
    }


def json_post(
    path: str | Sequence[str],
    summary: str,
    model: type[BaseModel],
    examples: Mapping[str, object],
    *,
    status: int = 200,
    returns: Any = None,
    error: type = Error,
    request_headers: Mapping[str, str] = {},
    query: Mapping[str, str] = {},
    response_headers: Mapping[str, str] = {},
    verb: Callable[..., HTTPRouteHandler] = post,
    errors: Sequence[int] = (),
    **options: Any,
) -> HTTPRouteHandler:
    """Litestar's `@post`, documented as needing a key and taking `model` as its body.

    A handler that answers through `json_response` gives the type of its content as `returns`.
    Headers and query parameters are given as names with their descriptions.
    """

    @dataclass
    class WithBody(Operation):
        def __post_init__(self) -> None:
            schema = model.model_json_schema()
            content = OpenAPIMediaType(
                schema=_inline_refs(schema, schema.pop("$defs", {})),
                examples={name: Example(value=value) for name, value in examples.items()},
            )
            self.request_body = RequestBody({"application/json": content}, required=True)
            self.parameters = [
                *(self.parameters or ()),
                *(Parameter(name, "header", _TEXT, text) for name, text in request_headers.items()),
                *(Parameter(name, "query", _TEXT, text) for name, text in query.items()),
            ]
            success = (self.responses or {}).get("200")
            if isinstance(success, OpenAPIResponse):
                success.headers = {
                    name: OpenAPIHeader(_TEXT, description=text)
                    for name, text in response_headers.items()
                }

    responses = documented_errors(400, 401, 403, 413, 429, 503, *errors, shape=error)
    if returns:
        responses[status] = ResponseSpec(
            returns, description="Best first.", generate_examples=False
        )
    return verb(
        path,
        status_code=status,
        summary=summary,
        operation_class=WithBody,
        responses=responses,
        security=NEEDS_KEY,
        **options,
    )


def _inline_refs(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inline_refs(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    parts = dict(schema)
    named = definitions[parts.pop("$ref").rpartition("/")[2]] if "$ref" in parts else {}
    return {key: _inline_refs(part, definitions) for key, part in (named | parts).items()}
