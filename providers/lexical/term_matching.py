"""Finding a query's words in a text: by spelling, by stem, and as part numbers."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import compress, count, pairwise
from typing import NamedTuple

from Stemmer import Stemmer

from providers.text.words import Memo, singular, tokens, unaccented, words

# What a near match counts, where the word itself counts 1. Stems also join unrelated words, such
# as "organ" and "organic", and more so when the language is a guess.
STEM_CREDIT = 0.75
GUESSED_STEM_CREDIT = 0.5
PART_CREDIT = 0.75
"""For "c" in place of "c++", or one part of a part number."""

STOP_WORDS = frozenset(words("an and at by for from in of on or the to with"))
"""Dropped from a query in boolean mode, which has no IDF to discount them."""

MIN_GUESSED_STEM = 4
"""Where several languages are tried, shorter stems are mostly chance: "care" and "car"."""
MAX_STEMMED_CHARACTERS = 40
MAX_CODE_PARTS = 6
MAX_CODE_WORDS = 32
"""Part numbers are looked for among this many words of a query."""
MIN_JOINED_DIGITS = 5
"""With fewer, a separator between digits matters: 1.5 is not 15."""

_GUESSES = {
    # By script, the languages that are tried besides the request's. That may be unknown, or
    # wrongly detected from a few words.
    "LATIN": ("en", "de", "fr", "es", "it", "nl"),
    "CYRILLIC": ("ru",),
    "GREEK": ("el",),
    "ARABIC": ("ar",),
    "ARMENIAN": ("hy",),
    "DEVANAGARI": ("hi",),
    "TAMIL": ("ta",),
}
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_SYMBOLS = "+#."
_PREFIX = 3


class _Forms(NamedTuple):
    """What a token can be matched by."""

    term: str
    spellings: frozenset[str]
    stems: frozenset[str]
    guessed_stems: frozenset[str]
    bare: str
    """The term without its symbols."""


class QueryTerms:
    """Finds one query's terms in texts. Only tokens that share a prefix with one are stemmed."""

    def __init__(self, query: str, language: str | None, *, keep_stop_words: bool) -> None:
        language = "no" if language in ("nb", "nn") else language
        self._language = language if language and _stemmer(language) else None
        self._lookup_prefix = _prefixes(self._language).__getitem__
        typed = tokens(query)
        forms = [_forms(token, self._language) for token in typed]
        self.terms = Counter(one.term for one in forms)
        if not keep_stop_words and self.terms.keys() - STOP_WORDS:
            for stop_word in STOP_WORDS.intersection(self.terms):
                del self.terms[stop_word]
        self._by_prefix: dict[str, set[_Forms]] = defaultdict(set)
        for one in {one for one in forms if one.term in self.terms}:
            for form in (one.bare, *one.spellings, *one.stems, *one.guessed_stems):
                for length in (*range(1, _PREFIX + 1), len(form)):
                    self._by_prefix[_without_digraphs(form.strip(_SYMBOLS))[:length]].add(one)
        self._codes: dict[str, list[str]] = {}
        """Part numbers without their separators, and the terms that each is made of."""
        self._parts: set[str] = set()
        self._find_codes(query, typed[:MAX_CODE_WORDS])
        self._code_starts = {code[:end] for code in self._codes for end in range(1, len(code) + 1)}
        self._wanted = {*self._by_prefix, *map(self._lookup_prefix, self._code_starts)}
        self._credits: dict[str, dict[str, float]] = {}

    def _find_codes(self, query: str, typed: list[str]) -> None:
        for start in range(len(typed)):
            for end in range(start + 1, min(start + MAX_CODE_PARTS, len(typed)) + 1):
                if code := _code(typed[start:end]):
                    terms = (_forms(token, self._language).term for token in typed[start:end])
                    known = self._codes.setdefault(code, [])
                    known += [term for term in terms if term in self.terms and term not in known]
        for chunk in query.split()[:MAX_CODE_WORDS]:
            if len(parts := tokens(chunk)) > 1:
                self._parts.update(self._codes.get(_code(parts), ()))

    def prepare(self, text: Sequence[str]) -> None:
        """Stem and cache these tokens, which is the slow part of `found_in`."""
        for token in compress(text, map(self._wanted.__contains__, map(self._lookup_prefix, text))):
            self._token_credits(token)

    def found_in(self, text: Sequence[str], *, repeats: bool) -> dict[str, float]:
        """For each term, the credit of its best match, or with `repeats` that of all of them."""
        found: dict[str, float] = {}
        wholes: dict[str, float] = {}
        counted_to: dict[str, int] = {}  # Part numbers can overlap.
        for at in compress(count(), map(self._wanted.__contains__, map(self._lookup_prefix, text))):
            token = text[at]
            for term, credit in self._token_credits(token).items():
                before = found.get(term, 0.0)
                found[term] = before + credit if repeats else max(before, credit)
            if token in self._code_starts:
                for term, end in self._codes_at(text, at).items():
                    if at >= counted_to.get(term, 0):
                        wholes[term] = wholes.get(term, 0.0) + 1 if repeats else 1.0
                        counted_to[term] = end
        for term, credit in wholes.items():
            found[term] = max(found.get(term, 0.0), credit)
        return found

    def _codes_at(self, text: Sequence[str], start: int) -> dict[str, int]:
        """The terms of every part number that starts here, and where it ends."""
        terms: dict[str, int] = {}
        joined = ""
        for end, token in enumerate(text[start : start + MAX_CODE_PARTS], start + 1):
            joined += token.lstrip(".")
            if joined not in self._code_starts:
                break
            if joined in self._codes and (end == start + 1 or _code(text[start:end])):
                terms |= dict.fromkeys(self._codes[joined], end)
        return terms

    def _token_credits(self, token: str) -> dict[str, float]:
        if (credits := self._credits.get(token)) is None:
            credits = self._credits[token] = {}
            theirs = _forms(token, self._language)
            for ours in self._by_prefix.get(self._lookup_prefix(token), ()):
                if credit := self._credit(ours, theirs):
                    credits[ours.term] = max(credit, credits.get(ours.term, 0.0))
        return credits

    def _credit(self, ours: _Forms, theirs: _Forms) -> float:
        # A point before a word may only be the end of a sentence that lacks its space.
        if ours.spellings & theirs.spellings or theirs.term == f".{ours.term}":
            return PART_CREDIT if ours.term in self._parts else 1.0
        if ours.bare == theirs.bare:
            return PART_CREDIT if ours.bare in (ours.term, theirs.term) else 0.0  # c# is not c++.
        if ours.stems & theirs.stems:
            return STEM_CREDIT
        return GUESSED_STEM_CREDIT if ours.guessed_stems & theirs.guessed_stems else 0.0


def _code(parts: Sequence[str]) -> str:
    """The part number that these tokens make, or "" if they make none."""
    code = "".join(parts).replace(".", "")
    digits = sum(map(str.isdigit, code))
    joins_digits = any(one[-1].isdigit() and other[0].isdigit() for one, other in pairwise(parts))
    fits = (
        digits >= (MIN_JOINED_DIGITS if joins_digits else 1) and len(code) <= MAX_STEMMED_CHARACTERS
    )
    return code if fits else ""


def _forms(token: str, language: str | None) -> _Forms:
    return (_cached_forms if len(token) <= MAX_STEMMED_CHARACTERS else _all_forms)(token, language)


def _all_forms(token: str, language: str | None) -> _Forms:
    word = unicodedata.normalize("NFC", token.strip(_SYMBOLS))
    plain = unaccented(word)
    before, _, after = token.partition(token.strip(_SYMBOLS))
    spellings = [
        before + singular(one) + after for one in (plain, unaccented(word.translate(_DIGRAPHS)))
    ]

    def stems(stemmers: list[Stemmer]) -> frozenset[str]:
        # Stemmers need the accents, but shoppers leave them out.
        found = (unaccented(stem) for one in stemmers for stem in one.stemWords({word, plain}))
        return frozenset(one for one in found if len(stemmers) == 1 or len(one) >= MIN_GUESSED_STEM)

    own = stems(_stemmers(word, language) if language else [])
    guessed = stems(_stemmers(word, None))
    return _Forms(spellings[0], frozenset(spellings), own, guessed, singular(plain))


_cached_forms = lru_cache(20_000)(_all_forms)


def _stemmers(word: str, language: str | None) -> list[Stemmer]:
    if not word or len(word) > MAX_STEMMED_CHARACTERS or any(map(str.isdigit, word)):
        return []
    script = unicodedata.name(word[0], "").partition(" ")[0]
    return list(filter(None, map(_stemmer, [language] if language else _GUESSES.get(script, ()))))


@lru_cache(128)
def _stemmer(language: str) -> Stemmer | None:
    try:
        return Stemmer(language, 0)
    except (KeyError, ValueError):
        return None


@lru_cache(8)
def _prefixes(language: str | None) -> Memo[str]:
    return Memo(partial(_prefix, language=language))


def _prefix(token: str, language: str | None) -> str:
    """The start of a token's stem, shared by every word it can match. Part numbers stay whole."""
    word = unicodedata.normalize("NFC", token.strip(_SYMBOLS))
    if any(map(str.isdigit, word)):
        return _without_digraphs(singular(unaccented(word)))
    stemmers = _stemmers(word, language)
    stem = unaccented(stemmers[0].stemWord(word) if stemmers else word)
    return _without_digraphs(min(singular(unaccented(word)), stem, key=len))[:_PREFIX]


def _without_digraphs(form: str) -> str:
    """Reduce ae, oe, ue and aa, which may stand for an umlaut or a ring, to one letter."""
    return form.replace("ae", "a").replace("oe", "o").replace("ue", "u").replace("aa", "a")
