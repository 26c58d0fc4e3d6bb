"""The OpenAPI document. Routes read their own bodies, so they declare them here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from itertools import groupby
from typing import Any

import msgspec
from litestar import Litestar
from litestar.openapi import OpenAPIConfig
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

NEEDS_KEY: list[dict[str, list[str]]] = [{"key": []}]

INTRODUCTION = (
    "Send a query and candidates, and get them back in the order that your policy gives. "
    "A tenant that has keys sends one as `Authorization: Bearer KEY`. A body holds at most "
    "10,000 candidates, 32 MB and 32 levels of nesting, and a null is the same as leaving its "
    "key out. An error is JSON with a `message` that names the field and the fix."
)
_TEXT = Schema(type=OpenAPIType.STRING)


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
    document["paths"] = _in_steady_order(document["paths"])
    _add_answers(document)
    return document


def _in_steady_order(paths: dict[str, Any]) -> dict[str, Any]:
    """Litestar keeps a handler's paths in a set. This puts the latest version first."""
    handlers = groupby(paths, lambda path: [one["summary"] for one in paths[path].values()])
    return {path: paths[path] for _, own in handlers for path in sorted(own, reverse=True)}


def _add_answers(document: dict[str, Any]) -> None:
    """answers.json has, by a route's summary, what the gateway said to each example request."""
    answers = msgspec.json.decode(files("gateway.http.docs").joinpath("answers.json").read_bytes())
    for operations in document["paths"].values():
        for operation in operations.values():
            if given := answers.get(operation["summary"]):
                success = operation["responses"][min(operation["responses"])]
                examples = {name: {"value": value} for name, value in given.items()}
                success["content"]["application/json"]["examples"] = examples


def taking(
    model: type[BaseModel],
    examples: Mapping[str, object],
    *,
    reads: Mapping[str, str] = {},
    query: Mapping[str, str] = {},
    sets: Mapping[str, str] = {},
) -> type[Operation]:
    """An `operation_class` for a route whose body is this model, and its headers' meanings."""

    @dataclass
    class WithBody(Operation):
        def __post_init__(self) -> None:
            schema = model.model_json_schema()
            content = OpenAPIMediaType(
                schema=_inlined(schema, schema.pop("$defs", {})),
                examples={name: Example(value=value) for name, value in examples.items()},
            )
            self.request_body = RequestBody({"application/json": content}, required=True)
            self.parameters = [
                *(self.parameters or ()),
                *(Parameter(name, "header", _TEXT, meaning) for name, meaning in reads.items()),
                *(Parameter(name, "query", _TEXT, meaning) for name, meaning in query.items()),
            ]
            success = (self.responses or {}).get("200")
            if isinstance(success, OpenAPIResponse):
                success.headers = {
                    name: OpenAPIHeader(_TEXT, description=meaning)
                    for name, meaning in sets.items()
                }

    return WithBody


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    parts = dict(schema)
    named = definitions[parts.pop("$ref").rpartition("/")[2]] if "$ref" in parts else {}
    return {key: _inlined(part, definitions) for key, part in (named | parts).items()}
