"""An OpenAPI document as one page of HTML, with no script and nothing to fetch."""

import html
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment
from markupsafe import Markup

Json = dict[str, Any]

EXAMPLE_ADDRESS = "http://127.0.0.1:8080"
EXAMPLE_WIDTH = 62
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "maxItems": "at most"}


@dataclass
class Route:
    method: str
    paths: list[str]
    operation: Json


class Key(NamedTuple):
    name: str
    kind: str
    required: bool
    description: str
    keys: list["Key"]


class Schemas:
    """Reads schemas for people."""

    def __init__(self, named: Json) -> None:
        self._named = named

    def keys(self, schema: Json, within: tuple[Json, ...] = ()) -> list[Key]:
        """The keys of the object that a schema describes, or that it holds a list of."""
        return [
            Key(
                name,
                self.kind(part),
                name in shape.get("required", ()),
                self._description(part),
                self.keys(part, (*within, shape)),
            )
            for shape in self._objects(schema)
            if shape not in within
            for name, part in shape["properties"].items()
        ]

    def kind(self, schema: Json) -> str:
        kinds = (self._kind(one) for one in self._choices(schema))
        return " | ".join(dict.fromkeys(kinds))

    def shapes(self, schema: Json) -> list[tuple[str, list[Key]]]:
        """Each form that a body can take, with its keys."""
        return [(self._kind(one), self.keys(one)) for one in self._choices(schema)]

    def _kind(self, schema: Json) -> str:
        if "enum" in schema or "const" in schema:
            return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
        kind = schema.get("type", "any")
        if kind == "array":
            inner = self.kind(schema.get("items", {}))
            kind = f"({inner})[]" if "|" in inner else f"{inner}[]"
        bounds = [f"{sign} {schema[key]:,g}" for key, sign in BOUNDS.items() if key in schema]
        return " ".join([kind if isinstance(kind, str) else " | ".join(kind), *bounds])

    def _description(self, schema: Json) -> str:
        described = (one.get("description") for one in [schema, *self._choices(schema)])
        return next(filter(None, described), "")

    def _choices(self, schema: Json) -> Iterator[Json]:
        if "$ref" in schema:
            schema = self._named[schema["$ref"].rpartition("/")[2]]
        options = schema.get("anyOf") or schema.get("oneOf")
        if options and "properties" not in schema:
            for option in options:
                yield from self._choices(option)
        else:
            yield schema

    def _objects(self, schema: Json) -> Iterator[Json]:
        for one in self._choices(schema):
            if "properties" in one:
                yield one
            elif "items" in one:
                yield from self._objects(one["items"])


def page_of(document: Json) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"prose": _prose, "json": _json}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        info=document["info"],
        routes=_routes(document),
        schemas=Schemas(document["components"]["schemas"]),
        curl=_curl,
        examples=_examples,
    )


def _routes(document: Json) -> list[Route]:
    """Paths that do the same share a section."""
    routes: dict[tuple[str, str], Route] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = Route(method.upper(), [], operation)
            routes.setdefault((method, operation["summary"]), route).paths.append(path)
    return list(routes.values())


def _examples(message: Json | None) -> Json:
    media = (message or {}).get("content", {}).get("application/json", {})
    return dict(media.get("examples", {}))


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text)))


def _json(value: object, margin: str = "") -> str:
    """Whatever fits on one line stays on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(margin + flat) <= EXAMPLE_WIDTH or not isinstance(value, dict | list):
        return flat
    inner = margin + "  "
    if isinstance(value, dict):
        lines = [f"{json.dumps(key)}: {_json(part, inner)}" for key, part in value.items()]
    else:
        lines = [_json(part, inner) for part in value]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{margin}{flat[-1]}"


def _curl(route: Route, body: object = None) -> str:
    words = [f"curl {EXAMPLE_ADDRESS}{route.paths[0]}"]
    if route.operation.get("security"):
        words.append('-H "Authorization: Bearer $KEY"')
    if body is not None:
        words.append(f"--json {shlex.quote(_json(body, '  '))}")
    return " \\\n  ".join(words)
