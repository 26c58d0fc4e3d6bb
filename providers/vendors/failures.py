"""What an upstream's error reply means, in our own words."""

import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from providers.errors import (
    ProviderAuthError,
    ProviderError,
    ProviderRateLimited,
    ProviderTimeout,
    ProviderUnavailable,
    RequestRejected,
)

LONGEST_RETRY_AFTER_S = 86_400.0


class Meaning(NamedTuple):
    statuses: range | tuple[int, ...]
    error: type[ProviderError]
    words: str
    clue: bytes = b""
    """What the reply's body must hold, in lower case."""


_CUSTOMARY = (
    Meaning(range(300, 400), ProviderError, "redirects are not followed; check base_url"),
    Meaning((400, 422), RequestRejected, "it refused the request"),
    Meaning((401,), ProviderAuthError, "it refused the key; check api_key_env"),
    Meaning((402,), ProviderAuthError, "the account is out of credit"),
    Meaning((403,), ProviderAuthError, "the key may not make this call"),
    Meaning((404, 405), ProviderError, "no such model or route; check model and base_url"),
    Meaning((408, 504), ProviderTimeout, "it timed out"),
    Meaning((413,), RequestRejected, "the request is too large; lower max_tokens_per_doc"),
    Meaning((429,), ProviderRateLimited, "too many requests"),
    Meaning((501,), ProviderError, "the server does not offer this call"),
    Meaning(range(500, 600), ProviderUnavailable, "server error"),
)


def failure(
    status: int, body: bytes, retry_after: str | None, vendors_own: Iterable[Meaning]
) -> ProviderError:
    """The body is only searched for clues: it may repeat the key or a shopper's query."""
    clues = body[:4096].lower()
    for meaning in (*vendors_own, *_CUSTOMARY):
        if status in meaning.statuses and meaning.clue in clues:
            wait = _seconds(retry_after) if retry_after and meaning.error.retryable else None
            return meaning.error(f"HTTP {status}: {meaning.words}", retry_after_s=wait)
    return ProviderError(f"HTTP {status}: an unexpected status")


def _seconds(retry_after: str) -> float | None:
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return min(seconds, LONGEST_RETRY_AFTER_S) if seconds > 0 else None
