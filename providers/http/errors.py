"""Turns an upstream's error reply into a `ProviderError`, in our own words."""

import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import msgspec

from providers.errors import (
    ProviderAuthError,
    ProviderError,
    ProviderRateLimited,
    ProviderTimeout,
    ProviderUnavailable,
    RequestRejected,
    UnexplainedRejection,
)

MAX_RETRY_AFTER_S = 86_400.0
BAD_REQUEST = (400, 422)


class ErrorRule(NamedTuple):
    statuses: range | tuple[int, ...]
    error: type[ProviderError]
    message: str
    body_contains: tuple[bytes, ...] = ()
    """The reply's body must hold one of these phrases, which are in lower case."""


_BAD_KEY = "it refused the key; check api_key_env"
_NO_CREDIT = "the account is out of credit"
# These phrases mark a lasting failure, even under a status that blames the request.
_BAD_KEY_PHRASES = (b"api key", b"api_key_invalid", b"invalid_api_key", b"invalid api token")
_NO_CREDIT_PHRASES = (
    b"credit balance",
    b"insufficient_quota",
    b"insufficient_balance",
    b"insufficient balance",
    b"insufficient credit",
    b"billing_hard_limit",
    b"api usage limits",
)
_NO_MODEL_PHRASES = (
    b"supported models",
    b"model_not_found",
    b"model not found",
    b"invalid model",
    b"unknown model",
    b"unknown_model",
    b"not a valid model",
    b"model_decommissioned",
)
_DEFAULT_RULES = (
    ErrorRule(range(300, 400), ProviderError, "redirects are not followed; check base_url"),
    ErrorRule((*BAD_REQUEST, 403, 429), ProviderAuthError, _NO_CREDIT, _NO_CREDIT_PHRASES),
    ErrorRule(BAD_REQUEST, ProviderAuthError, _BAD_KEY, _BAD_KEY_PHRASES),
    ErrorRule(BAD_REQUEST, ProviderError, "no such model; check model", _NO_MODEL_PHRASES),
    ErrorRule(BAD_REQUEST, ProviderError, "check api-version in base_url", (b"api version",)),
    ErrorRule(BAD_REQUEST, UnexplainedRejection, "it refused the request"),
    ErrorRule((401,), ProviderAuthError, _BAD_KEY),
    ErrorRule((402,), ProviderAuthError, _NO_CREDIT),
    ErrorRule((403,), ProviderAuthError, "the key may not make this call"),
    ErrorRule((404, 405), ProviderError, "no such model or route; check model and base_url"),
    ErrorRule((408, 504), ProviderTimeout, "it timed out"),
    ErrorRule((413,), RequestRejected, "the request is too large; lower max_tokens_per_doc"),
    ErrorRule((429,), ProviderRateLimited, "too many requests"),
    ErrorRule((501,), ProviderError, "the server does not offer this call"),
    ErrorRule(range(500, 600), ProviderUnavailable, "server error"),
)


def error_for(
    status: int,
    body: bytes,
    headers: Mapping[str, str],
    sent: bytes,
    vendor_rules: Iterable[ErrorRule],
) -> ProviderError:
    """The error for a reply to the request body `sent`. Rules that name a phrase come first.

    The reply's text is never passed on: it may repeat the key or a shopper's query.
    """
    text = body[:4096].lower()
    rules = [rule for rule in (*vendor_rules, *_DEFAULT_RULES) if status in rule.statuses]
    for rule in sorted(rules, key=lambda rule: not rule.body_contains):
        found = [phrase for phrase in rule.body_contains if phrase in text]
        # An echo of one tenant's search for "api key" must not open everyone's breaker.
        if rule.error.unhealthy and not rule.error.tenant_may_cause:
            found = [phrase for phrase in found if not _in_users_text(phrase, sent)]
        if found or not rule.body_contains:
            wait = _retry_after_s(headers) if rule.error.retryable else None
            return rule.error(f"HTTP {status}: {rule.message}", retry_after_s=wait)
    return ProviderError(f"HTTP {status}: an unexpected status")


def _in_users_text(phrase: bytes, sent: bytes) -> bool:
    """Whether the request has the phrase anywhere but in one of its JSON keys."""
    return re.search(re.escape(phrase) + rb'(?!\w{0,20}":)', sent.lower()) is not None


class _ErrorCode(msgspec.Struct):
    code: int


class _ErrorReply(msgspec.Struct):
    error: _ErrorCode


def status_in(body: bytes) -> int | None:
    """The error status inside a reply of HTTP 200, which is how OpenRouter reports late errors."""
    if b'"error"' not in body:
        return None
    try:
        code = msgspec.json.decode(body, type=_ErrorReply, strict=False).error.code
    except (ValueError, RecursionError):
        return None
    return code if 400 <= code < 600 else None


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    """`retry-after-ms` comes first, as OpenAI and Azure round `retry-after` up to seconds."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date else float(value) * unit_s
        except (ValueError, OverflowError):
            continue
        if seconds > 0:
            return min(seconds, MAX_RETRY_AFTER_S)
    return None
