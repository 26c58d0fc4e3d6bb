"""A policy's `source` and `pictures`: where the shop's own results and their pictures are."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, JsonValue, model_validator

from policies.config.references import Place, raise_mistakes
from policies.request.json_body import MAX_BODY_BYTES
from providers.http.settings import HeaderName
from providers.schema import EnvName, Milliseconds, OneOrMore, Settings, Several

PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
PLACEHOLDERS = ("query", "category", "locale", "ids")
PICTURE_FIELDS = ("image", "image_url", "image_link", "picture", "thumbnail", "images")

_SECRET_NAME = re.compile(r"(api|access|auth)?[_-]?(key|token)|secret|password", re.IGNORECASE)
_HOST = re.compile(r"(https?://)?(\*\.(?=.+\.))?[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?")


def _url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if PLACEHOLDER.search(parts.netloc):
        raise ValueError("write the host and port in full; a placeholder can only follow them")
    names = (name for name, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or any(map(_SECRET_NAME.fullmatch, names)):
        raise ValueError("leave credentials out of the address; see headers_env")
    try:
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise ValueError("give an address such as http://localhost:9200/products/_search")
    if "#" in url:
        raise ValueError("write # as %23, since nothing after it would be sent")
    return url


def _json_object(body: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if any(map(PLACEHOLDER.search, _keys_in(body))):
        raise ValueError("a placeholder can stand in a value, but not in a key")
    return body


def _keys_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for one in value:
            yield from _keys_in(one)


def _host(written: str) -> str:
    host = written.strip().lower().removesuffix("/")
    if not _HOST.fullmatch(host):
        raise ValueError(
            "give a host with no path, such as cdn.example.com, *.example.com or "
            "http://localhost:8080"
        )
    return host if "://" in host else f"https://{host}"


Url = Annotated[str, AfterValidator(_url)]


class SourceRequest(Settings):
    url: Url | None = None
    """Default: the source's own."""
    body: Annotated[dict[str, JsonValue], AfterValidator(_json_object)] | None = None
    """Posted as JSON. Without it the request is a GET."""

    def placeholders(self) -> set[str]:
        texts = [self.url or "", *re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(self.body))]
        return {name for text in texts for name in PLACEHOLDER.findall(text)}


class Source(SourceRequest):
    """The shop's own search, for previews and `judge`. Serving never calls it."""

    url: Url
    """`{{query}}`, `{{category}}` and `{{locale}}` are filled in, here and in `body`."""
    by_category: SourceRequest | None = None
    """The request for a category's page, which has no query. It holds `{{category}}`."""
    by_ids: SourceRequest | None = None
    """The request for pinned products that the search missed. It holds `{{ids}}`."""
    headers_env: dict[HeaderName, EnvName] = Field(default={})
    """Headers, each with the environment variable that holds its whole value."""
    timeout_ms: Milliseconds = 5000
    max_mb: Annotated[float, Field(gt=0, le=MAX_BODY_BYTES / 2**20)] = 8
    """The largest response that is read."""

    @model_validator(mode="after")
    def _placeholders_fit(self) -> Self:
        raise_mistakes(self._mistakes())
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        requests: list[tuple[Place, SourceRequest | None, str]] = [
            ((), self, "query"),
            (("by_category",), self.by_category, "category"),
            (("by_ids",), self.by_ids, "ids"),
        ]
        for place, request, needed in requests:
            if request is None:
                continue
            found = request.placeholders()
            for name in sorted(found.difference(PLACEHOLDERS)):
                known = ", ".join(f"{{{{{one}}}}}" for one in PLACEHOLDERS)
                yield place, f"{{{{{name}}}}} is no placeholder; use {known}"
            if needed not in found:
                yield place, f'put "{{{{{needed}}}}}" in its `url` or `body`, in quotes'


class Pictures(Settings):
    """The products' pictures in the console."""

    hosts: Several[Annotated[str, AfterValidator(_host)]] = ()
    """The only hosts that pictures load from. They are https unless written with `http://`."""
    field: OneOrMore[str] = PICTURE_FIELDS
    """The field that holds a picture's address. Of several, the first that has one counts."""
