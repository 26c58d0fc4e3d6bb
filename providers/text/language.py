"""Language identification, from a request's locale and a short sample of its text."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import pycld2

T = TypeVar("T")

ENGLISH = "en"
SAMPLED_DOCUMENTS = 8
SAMPLED_CHARACTERS = 80
"""How much of each document is sampled."""
MAX_QUERY_CHARACTERS = 300
MIN_WORDS_TO_DETECT = 6
"""A shorter query is not judged by itself: brands and typos make English pass for foreign."""

_LANGUAGE = re.compile(r"[a-z]{2,3}(?![a-z])")


class TextSample(NamedTuple):
    """Enough of a request's text, in lower case, to tell which models can read it."""

    query: str = ""
    documents: str = ""
    language: str | None = None
    """An ISO 639 code. For a few words it is only a guess."""
    foreign: str = ""
    """The part of the sample that seems not to be English, if any."""


NO_TEXT = TextSample()


def sample_text(query: str, documents: Sequence[str], locale: str | None) -> TextSample:
    """Sample a request and identify its language.

    A locale other than English is believed. English is not, since it is many clients' default.
    """
    query = _clean(query[:MAX_QUERY_CHARACTERS])
    texts = _clean(" ".join([text[:SAMPLED_CHARACTERS] for text in spread_over(documents)]))
    stated = language_of_locale(locale)
    judged = f"{query} {texts}"
    detected = _detect(judged, guess=True)
    if detected == ENGLISH and len(query.split()) >= MIN_WORDS_TO_DETECT:
        # A question may be in another language than the documents.
        judged, detected = query, _detect(query, guess=False) or ENGLISH
    language = detected or stated if stated in (None, ENGLISH) else stated
    foreign = "" if (detected or stated) in (None, ENGLISH) else judged
    return TextSample(query, texts, language, foreign)


def spread_over(documents: Sequence[T]) -> Sequence[T]:
    """The documents that are sampled: a few, evenly spaced."""
    return documents[:: (len(documents) - 1) // SAMPLED_DOCUMENTS + 1 or 1]


def language_of_locale(locale: str | None) -> str | None:
    """`de` for `de-DE` or `DE_at`. None where it names no language, as `und` and `default`."""
    found = _LANGUAGE.match((locale or "")[:16].strip().lower())
    return found[0] if found and found[0] != "und" else None


def _clean(text: str) -> str:
    """Lower the case, and drop control characters and invalid code points, which CLD2 refuses."""
    text = " ".join(text.lower().split())
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


def _detect(text: str, *, guess: bool) -> str | None:
    reliable, _, ((_, code, _, _), *_) = pycld2.detect(text, isPlainText=True, bestEffort=guess)
    return (
        language_of_locale(code) if (reliable or guess) and code[:2] not in ("un", "xx") else None
    )
