"""The hashes under which evidence is kept, so that it holds no text and has a fixed size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xxhash import xxh3_64_intdigest

from gateway.storage.sql import storable
from policies.items.fields import as_labels, lookup
from policies.items.ranking import ItemId
from policies.request.search import normalised, normalised_locale


def search_key(
    locale: str | None, query: str, attributes: Mapping[str, Any] = {}, names: Sequence[str] = ()
) -> int:
    """Hash a search, with the same result when it is served and when it is read from the log.

    Of the attributes, only those that are named and were sent count.
    """
    parts = [normalised_locale(locale), normalised(query)]
    for name in names:
        parts += sorted(f"{name}={label}" for label in as_labels(lookup(attributes, name)))
    return xxh3_64_intdigest(storable("\n".join(parts)).encode())


def pair_keys(search: int, ids: Iterable[ItemId]) -> list[int]:
    """A key for each item under that search."""
    return [xxh3_64_intdigest(str(item).encode(errors="replace"), search) for item in ids]
