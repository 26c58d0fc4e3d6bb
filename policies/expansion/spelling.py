"""The keys that a query is found under, and the known words that a mistyped one may be."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

MAX_QUERY_LENGTH = 200
"""In characters. Longer ones are neither learned nor expanded."""
MIN_CORRECTED_LENGTH = 5
"""The shortest word to correct. Below it, one letter usually makes another word: sofa, soda."""
MIN_WITH_NEW_INITIAL_LENGTH = 8
MAX_CORRECTED_LENGTH = 30

_ACCENTS = re.compile("[\u0300-\u036f]")
_JOINS = re.compile(r"(?<!\d)[ '’-]|[ '’-](?!\d)|[?!.,]+$")


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))


def stored_form(query: str) -> str:
    """A query as model files hold it, which is part of their format.

    Unlike `normalised` it keeps the dotless i and joiners, as suggestions go to a search engine.
    """
    return " ".join(unicodedata.normalize("NFKC", query[:1000]).casefold().split())


def locale_language(locale: str) -> str:
    return locale.partition("-")[0]


def sorted_words(query: str) -> str:
    return " ".join(sorted(query.split()))


def lookup_keys(query: str, locale: str) -> list[str]:
    """The index keys of a query in its stored form, from the most exact to the loosest."""
    places = dict.fromkeys([locale, locale_language(locale), ""])
    # Without accents and spacing, except between digits: "t-shirt" is "tshirt", "1 2" is not "12".
    bare = _JOINS.sub("", _ACCENTS.sub("", unicodedata.normalize("NFD", query)))
    return [f"{place}\n{form}" for form in (query, f"\n{bare}") for place in places]


class Index(Struct):
    """A multimap from texts to numbers, which stores only the hashes of the texts."""

    hashes: bytes
    numbers: bytes

    @classmethod
    def of(cls, entries: Iterable[tuple[str, int]]) -> "Index":
        """The entries of one text keep their order."""
        hashed = ((hash_text(text), number) for text, number in entries)
        table = np.fromiter(hashed, [("hash", "<u8"), ("number", "<u4")])
        table = table[np.argsort(table["hash"], kind="stable")]
        return cls(table["hash"].tobytes(), table["number"].tobytes())

    def find(self, texts: Iterable[str]) -> Iterator[int]:
        hashes, numbers = np.frombuffer(self.hashes, "<u8"), np.frombuffer(self.numbers, "<u4")
        wanted = np.fromiter(map(hash_text, texts), np.uint64)
        starts, ends = hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right")
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            yield from numbers[start:end].tolist()


class Speller(Struct):
    """Finds near words by symmetric deletion (SymSpell): both match once each loses a letter."""

    words: list[str]
    """The commonest first."""
    index: Index

    @classmethod
    def of(cls, queries: Sequence[str], frequencies: Sequence[int]) -> "Speller":
        counts: dict[str, int] = defaultdict(int)
        for query, frequency in zip(queries, frequencies, strict=True):
            for word in filter(_correctable, query.split()):
                counts[word] += frequency
        words = sorted(counts, key=lambda word: -counts[word])
        entries = ((form, at) for at, word in enumerate(words) for form in _deletions(word))
        return cls(words, Index.of(entries))

    def readings(self, word: str) -> list[str]:
        """What may have been meant, the likeliest first. A known word means itself."""
        near = self.near(word)
        return [word] if word in near else near

    def near(self, word: str) -> list[str]:
        """The known words within one typo of it, the commonest first, or else the word itself."""
        if not _correctable(word):
            return [word]
        found = [self.words[at] for at in sorted(set(self.index.find(_deletions(word))))]
        return [known for known in found if known == word or _is_typo(word, known)] or [word]


def _correctable(word: str) -> bool:
    """Sizes and model numbers are never corrected."""
    fits = MIN_CORRECTED_LENGTH - 1 <= len(word) <= MAX_CORRECTED_LENGTH
    return fits and not any(map(str.isdigit, word))


def _deletions(word: str) -> list[str]:
    return list(dict.fromkeys([word, *(word[:at] + word[at + 1 :] for at in range(len(word)))]))


def _is_typo(word: str, known: str) -> bool:
    shortest = MIN_CORRECTED_LENGTH if word[0] == known[0] else MIN_WITH_NEW_INITIAL_LENGTH
    return max(len(word), len(known)) >= shortest
