"""The hashes under which evidence is kept, so that it holds no text and has a fixed size."""

from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from gateway.storage.sql import storable
from policies.ranking import ItemId
from policies.search import normalised, normalised_locale


def search_key(locale: str | None, query: str) -> int:
    """The same for a request as it is served and as it is read back from the log."""
    return xxh3_64_intdigest(storable(f"{normalised_locale(locale)}\n{normalised(query)}").encode())


def pair_keys(search: int, ids: Iterable[ItemId]) -> list[int]:
    """A key for each item under that search."""
    return [xxh3_64_intdigest(str(item).encode(errors="replace"), search) for item in ids]
