"""The hashes under which click counts are kept, so that their rows hold no query."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from gateway.storage.aggregates.batch import state_key
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import storable
from policies.items.fields import as_labels, lookup
from policies.request.search import normalised, normalised_locale
from policies.run.click_stats import ClickScope, scope_names

MAX_ID_LENGTH = 64


@lru_cache(2**14)
def scope_key(tenant: str, scope: ClickScope) -> int:
    return state_key(f"clicks {msgspec.json.encode([tenant, scope]).decode()}")


def query_key(
    tenant: str, scope: ClickScope, locale: str | None, query: str, attributes: Mapping[str, Any]
) -> int:
    """Hash a search. Of the attributes, only those that the scope names and were sent count."""
    parts = [str(scope_key(tenant, scope)), normalised_locale(locale), normalised(query)]
    for name in scope_names(scope, query):
        parts += sorted(f"{name}={label}" for label in as_labels(lookup(attributes, name)))
    return state_key(storable("\n".join(parts)))


def logged_query_key(search: LoggedRequest, scope: ClickScope) -> int:
    """The key that the search had when it was served."""
    attributes = search.attributes if scope_names(scope, search.query) else {}
    return query_key(search.tenant, scope, search.locale, search.query, attributes)


def item_keys(click_ids: Iterable[str]) -> list[str]:
    """Each item's id, or its digest if that is long."""
    return [
        text if len(text) <= MAX_ID_LENGTH else xxh3_64_hexdigest(text.encode(errors="replace"))
        for text in click_ids
    ]
