"""The model file, in MessagePack: every known query's expansions, worked out in training."""

import hashlib
from itertools import islice, product
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from policies.config.model_files import FormatHeader, read_model
from policies.expansion.query_map import QueryMap
from policies.expansion.spelling import (
    MAX_QUERY_LENGTH,
    Index,
    Speller,
    locale_language,
    lookup_keys,
    sorted_words,
    stored_form,
)
from policies.request.search import normalised, normalised_locale

FORMAT = 1
MAX_EXPANSIONS = 20
MAX_LANGUAGES = 64
OTHER_LANGUAGE_WEIGHT = 0.8
"""What an expansion's score is multiplied by if it is in neither the shopper's language nor the
shop's main one."""
MAX_WORDS_CORRECTED = 8
MAX_SPELLINGS_TRIED = 16

ROW = np.dtype(
    [
        ("frequency", "<u4"),
        ("suggestions", "<u4", MAX_EXPANSIONS),
        ("percents", "u1", MAX_EXPANSIONS),  # 0 for an empty place.
    ]
)


class Expansion(msgspec.Struct):
    query: str
    score: float


class ExpansionFile(msgspec.Struct):
    sort_words: bool
    index: Index
    """From `lookup_keys` a query to its row."""
    rows: bytes
    suggestions: list[str]
    """The queries that several users typed. No other is held as text."""
    languages: list[str]
    """The shop's main one first."""
    typed_in: bytes
    """For each suggestion, 64 bits: one for each of the languages."""
    speller: Speller
    query_map: QueryMap

    def saved(self) -> bytes:
        packed = msgspec.msgpack.encode(self)
        return msgspec.msgpack.encode(_File(FORMAT, xxh3_64_intdigest(packed), memoryview(packed)))


class _File(FormatHeader):
    checksum: int
    contents: memoryview


class QueryExpansions(NamedTuple):
    spelling: str
    """The query, normalised, with any typos corrected."""
    frequency: int
    expansions: list[Expansion]


class ExpansionModel:
    """A model file, checked and ready for look-ups. Raises `ValueError`."""

    def __init__(self, saved: bytes) -> None:
        self.digest = hashlib.sha256(saved).hexdigest()
        self._contents = read_model(saved, "expansion", FORMAT, msgspec.msgpack.decode, _decode)
        self.query_map = self._contents.query_map
        self._rows = np.frombuffer(self._contents.rows, ROW)
        self._typed_in = np.frombuffer(self._contents.typed_in, "<u8")
        self._bits = {name: 1 << at for at, name in enumerate(self._contents.languages)}

    def expand(self, query: str, locale: str | None = None) -> list[Expansion]:
        """The query's expansions, best first."""
        return self.find(query, locale).expansions

    def find(self, query: str, locale: str | None = None) -> QueryExpansions:
        """What is known of the query, or else of its nearest known spelling."""
        query, locale = stored_form(query), normalised_locale(locale)
        if len(query) > MAX_QUERY_LENGTH:
            return QueryExpansions(query, 0, [])
        for form in dict.fromkeys([query, normalised(query)]):
            if found := self._known(form, locale):
                return found
        if len(words := query.split()) <= MAX_WORDS_CORRECTED:
            spellings = product(*map(self._contents.speller.readings, words))
            for spelling in islice(spellings, MAX_SPELLINGS_TRIED):
                if found := self._known(" ".join(spelling), locale):
                    return found
        return QueryExpansions(query, 0, [])

    def _known(self, query: str, locale: str) -> QueryExpansions | None:
        contents = self._contents
        keys = lookup_keys(sorted_words(query) if contents.sort_words else query, locale)
        if (at := next(contents.index.find(keys), None)) is None:
            return None
        frequency, places, percents = self._rows[at].item()
        own = self._bits.get(locale_language(locale), 0) | 1 if locale else -1
        expansions = [
            Expansion(contents.suggestions[place], round(percent / 100 * weight, 2))
            for place, percent, languages in zip(
                places.tolist(), percents.tolist(), self._typed_in[places].tolist(), strict=True
            )
            if percent
            for weight in [1 if languages & own else OTHER_LANGUAGE_WEIGHT]
        ]
        return QueryExpansions(query, frequency, sorted(expansions, key=lambda one: -one.score))


def _decode(saved: bytes) -> ExpansionFile:
    file = msgspec.msgpack.decode(saved, type=_File)
    if xxh3_64_intdigest(file.contents) != file.checksum:
        raise ValueError("its checksum is wrong")
    return msgspec.msgpack.decode(file.contents, type=ExpansionFile)
