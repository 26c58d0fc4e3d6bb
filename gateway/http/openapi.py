"""The OpenAPI document. Routes read their own bodies, so they declare them here."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import (
    Components,
    Example,
    OpenAPIMediaType,
    Operation,
    RequestBody,
    SecurityScheme,
)
from pydantic import BaseModel

NEEDS_KEY: list[dict[str, list[str]]] = [{"key": []}]


def openapi_config() -> OpenAPIConfig:
    key = SecurityScheme(type="http", scheme="bearer", description="A tenant's key, if it has any.")
    return OpenAPIConfig(
        title="rerank-gateway",
        version=version("rerank-gateway"),
        path="/docs",
        render_plugins=[JsonRenderPlugin()],
        components=Components(security_schemes={"key": key}),
        use_handler_docstrings=True,
    )


def taking(model: type[BaseModel], examples: Mapping[str, object]) -> type[Operation]:
    """An `operation_class` for a route whose body is this model."""

    @dataclass
    class WithBody(Operation):
        def __post_init__(self) -> None:
            schema = model.model_json_schema()
            content = OpenAPIMediaType(
                schema=_inlined(schema, schema.pop("$defs", {})),
                examples={name: Example(value=value) for name, value in examples.items()},
            )
            self.request_body = RequestBody({"application/json": content}, required=True)

    return WithBody


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    parts = dict(schema)
    named = definitions[parts.pop("$ref").rpartition("/")[2]] if "$ref" in parts else {}
    return {key: _inlined(part, definitions) for key, part in (named | parts).items()}
