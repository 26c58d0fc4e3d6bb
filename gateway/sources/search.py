"""Calls the search that a policy's `source` names."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from pydantic import JsonValue

from gateway.tenants.config.settings import secret
from policies.errors import BadRequest
from policies.items.fields import as_text, lookup
from policies.policy import Policy
from policies.request.candidates import identify
from policies.request.json_body import read_object
from policies.request.rank_request import RankRequest, read_request
from policies.source import PLACEHOLDER, Source, SourceRequest

MAX_REASON_LENGTH = 200
_REASONS = (
    "error.root_cause.reason",
    "error.reason",
    "error.msg",
    "error",
    "message",
    "status.error",
    "root.errors.message",
)

Values = Mapping[str, str | Sequence[str]]


class SourceError(BadRequest):
    """The source gave no candidates. The message says why, and holds no key."""


def can_search(policy: Policy, query: str, category: str | None = None) -> bool:
    """Whether the policy has a source that can answer this."""
    source = policy.source
    if source is None or query.strip() or not category:
        return source is not None
    return source.by_category is not None or "category" in source.placeholders()


async def search_source(
    policy: Policy, query: str, *, locale: str | None = None, category: str | None = None
) -> RankRequest:
    """Search, and return the request that the shop's backend would then send to `/v1/rank`."""
    if not (source := policy.source):
        raise SourceError("The policy has no `source`; add the address of the shop's search.")
    request = (source.by_category if category and not query.strip() else None) or source
    values = {"query": query, "locale": locale or "", "category": category or ""}
    attributes = {"category": category} if category else {}
    search = {"query": query, "locale": locale, "attributes": attributes}
    return await _call(source, request, values, search, policy.id_field)


async def fetch_by_ids(
    policy: Policy, ids: Sequence[str], *, locale: str | None = None
) -> RankRequest | None:
    """Fetch these products. None if the source has no `by_ids`."""
    if not (source := policy.source) or not source.by_ids:
        return None
    values: Values = {"ids": ids, "locale": locale or ""}
    return await _call(source, source.by_ids, values, {"query": ""}, policy.id_field)


async def _call(
    source: Source,
    request: SourceRequest,
    values: Values,
    search: dict[str, Any],
    id_field: str | None,
) -> RankRequest:
    import httpx  # Only here, so that a gateway with no source or vendor starts without it.

    url, headers = _fill_url(request.url or source.url, values), _headers(source)
    body = None if request.body is None else msgspec.json.encode(_fill(request.body, values))
    try:
        async with asyncio.timeout(source.timeout_ms / 1000):
            status, content = await _send(url, headers, body, source.max_mb)
        return await asyncio.to_thread(_read, status, content, search, id_field)
    except TimeoutError:
        problem = f"did not answer within {source.timeout_ms:g} ms; see `timeout_ms`"
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        problem = _explain_failure(error)
    except SourceError as error:
        problem = str(error)
    # An engine may quote a key that it refuses, with or without the word before it.
    for key in [word for value in headers.values() for word in (value, value.split()[-1])]:
        problem = problem.replace(key, "[key]")
    raise SourceError(f"The source at {urlsplit(url).netloc} {problem[: 2 * MAX_REASON_LENGTH]}.")


def _fill_url(template: str, values: Values) -> str:
    url = PLACEHOLDER.sub(
        lambda found: quote(_as_text(values.get(found[1], "")), safe="", errors="replace"), template
    )
    if {".", ".."}.intersection(urlsplit(url).path.split("/")):  # Clients resolve these.
        raise SourceError("The source cannot search for dots alone, as they are part of its path.")
    return url


def _fill(template: JsonValue, values: Values) -> object:
    """Fill in the placeholders. `{{ids}}` alone becomes a list."""
    if isinstance(template, dict):
        return {key: _fill(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if (whole := PLACEHOLDER.match(template)) and whole[0] == template:
        return values.get(whole[1], "")
    return PLACEHOLDER.sub(lambda found: _as_text(values.get(found[1], "")), template)


def _as_text(value: str | Sequence[str]) -> str:
    return value if isinstance(value, str) else ",".join(value)


def _headers(source: Source) -> dict[str, str]:
    headers = {}
    for name, variable in source.headers_env.items():
        if not (value := secret(variable)):
            raise SourceError(f"The source needs the environment variable {variable}; set it.")
        if not (value.isascii() and value.isprintable()):
            raise SourceError(f"{variable} holds a character that no header can; correct it.")
        headers[name] = value
    return headers


async def _send(
    url: str, headers: Mapping[str, str], body: bytes | None, max_mb: float
) -> tuple[int, bytes]:
    """Send one request. The reply is not unpacked, so that its size is what was counted."""
    import httpx

    sent = httpx.Headers({"Accept": "application/json", "User-Agent": "rerank-gateway"})
    sent.update(headers)
    sent["Accept-Encoding"] = "identity"
    if body is not None:
        sent["Content-Type"] = "application/json"
    # Loading the certificates is too slow for the event loop.
    client = await asyncio.to_thread(httpx.AsyncClient, timeout=None, follow_redirects=False)
    method, content = "GET" if body is None else "POST", bytearray()
    async with client, client.stream(method, url, headers=sent, content=body) as response:
        async for chunk in response.aiter_raw():
            content += chunk
            if len(content) > max_mb * 2**20:
                raise SourceError(
                    f"sent more than {max_mb:g} MB; ask it for fewer hits or fields, "
                    "or raise `max_mb`"
                )
        return response.status_code, bytes(content)


def _explain_failure(error: BaseException) -> str:
    import httpx

    if isinstance(error, httpx.InvalidURL):
        return "cannot be asked for this, as the address would be too long"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "has a certificate that is not trusted; name its authority's in SSL_CERT_FILE"
    if cause:
        return "does not speak https; check `url`"
    if isinstance(error, httpx.ConnectError):
        return "cannot be reached; check that it is running, and `url`"
    return "broke off the connection; check whether `url` should start with https"


def _read(status: int, content: bytes, search: dict[str, Any], id_field: str | None) -> RankRequest:
    if 300 <= status < 400:
        raise SourceError("answered with a redirect, which is not followed; give the final `url`")
    if status in (401, 403):
        raise SourceError(f"refused access ({status}); check the keys under `headers_env`")
    try:
        response = read_object(content)
    except BadRequest:
        response = None
    if status >= 400:
        reasons = (as_text(lookup(response or {}, name)) for name in _REASONS)
        reason = " ".join(next(filter(None, reasons), "").split())
        raise SourceError(f"answered {status}" + (reason and f": {reason}"))
    if response is None:
        raise SourceError("did not answer with a JSON object; check `url`, and for Solr wt=json")
    try:
        request = read_request(search | {"search_response": response}, id_field)
        if id_field:
            identify(request.candidates, id_field)
    except BadRequest as error:
        raise SourceError(f"gave an answer that cannot be read: {error}") from None
    return request
