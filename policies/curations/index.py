"""Finds the curations of a request by its query, at a cost that does not grow with their number."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache, cached_property, lru_cache
from pathlib import Path

import msgspec

from policies.curations.curation import Curation
from policies.curations.queries import joined, query_key, query_words
from policies.items.fields import as_labels
from policies.request.search import SearchRequest, normalised, normalised_locale

PREFIX_LENGTH = 4
ROWS_PER_HASH = 1000

category_key = lru_cache(4096)(normalised)
locale_key = lru_cache(1024)(normalised_locale)


class CurationIndex:
    """The curations of one sheet, or those that editors have published."""

    def __init__(
        self,
        curations: Sequence[Curation],
        path: Path | None = None,
        lines: Sequence[int] | None = None,
    ) -> None:
        """Published ones have no `path`. `lines` has each one's row, by default from 1 on."""
        self.curations, self.path = curations, path
        self.source = path.name if path else "published"
        self.lines = lines or range(1, len(curations) + 1)
        tables: dict[str, dict[str, list[int]]] = {"exact": {}, "contains": {}, "category": {}}
        key_of = cache(query_key)
        for place, one in enumerate(curations):
            key = key_of(one.query)
            table = tables[one.match if key else "category"]
            table.setdefault(key or category_key(one.category or ""), []).append(place)
        # The garbage collector does not walk tuples of numbers, as it would lists.
        self._exact, self._contained, self._by_category = (
            {key: tuple(places) for key, places in table.items()} for table in tables.values()
        )
        self._longest: dict[str, int] = {}
        """For the start of each `contains` key, the length of the longest that starts so."""
        for key in self._contained:
            start = key[:PREFIX_LENGTH]
            self._longest[start] = max(len(key), self._longest.get(start, 0))

    def name(self, place: int) -> str:
        """What explanations and warnings call a curation, such as `winter.csv:12`."""
        return f"{self.source}:{self.lines[place]}"

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for start in range(0, len(self.curations), ROWS_PER_HASH):  # Each call holds the GIL.
            digest.update(msgspec.json.encode(self.curations[start : start + ROWS_PER_HASH]))
        return digest.hexdigest()

    def find(self, search: SearchRequest, now: datetime, zone: tzinfo) -> list[int]:
        """The places in `curations` of those that apply to the request, in order."""
        if key := query_key(search.query):
            places = self.for_query(search.query, key)
        else:
            wanted = _categories(search)
            places = sorted(at for one in wanted for at in self._by_category.get(one, ()))
        if not places:
            return places
        categories, locale = _categories(search), locale_key((search.locale or "")[:64])
        return [
            place
            for place in places
            if _applies(self.curations[place], categories, locale, now, zone)
        ]

    def for_query(self, query: str, key: str) -> list[int]:
        """The places of those that match a query and its `query_key`, at any time or locale."""
        places = list(self._exact.get(key, ()))
        if self._contained:
            parts = set(self._parts(query_words(query)))
            places = sorted([*places, *(at for one in parts for at in self._contained[one])])
        return places

    def _parts(self, words: Sequence[str]) -> Iterator[str]:
        """The runs of whole words that are some curation's `contains` key."""
        for first in range(len(words)):
            key = ""
            for last in range(first, len(words)):
                key = joined(key, words[last])
                if key in self._contained:
                    yield key
                if len(key) >= max(PREFIX_LENGTH, self._longest.get(key[:PREFIX_LENGTH], 0)):
                    break


def covers_locale(general: str, specific: str) -> bool:
    """Whether one locale includes another, as `de` does `de-at`. Both are in normal form."""
    return not general or general == specific or specific.startswith(general + "-")


def _categories(search: SearchRequest) -> set[str]:
    sent = search.attributes.get("category")
    return set() if sent is None else set(map(normalised, as_labels(sent)))


def _applies(row: Curation, categories: set[str], locale: str, now: datetime, zone: tzinfo) -> bool:
    if row.category and category_key(row.category) not in categories:
        return False
    if row.locale and not covers_locale(locale_key(row.locale), locale):
        return False
    if row.from_ or row.until:
        start, end = row.period(zone)
        return start <= now < end
    return True
