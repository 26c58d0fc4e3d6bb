"""The form in which a curation's query and a shopper's are compared."""

import re
import unicodedata
from functools import lru_cache

from policies.request.search import normalised
from providers.text.words import singular, unaccented

MAX_QUERY_LENGTH = 200

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_LETTERS = rf"[^\s\x00-/:-@\[-`{{-\x7f{_UNSPACED}]+"
# In a script without spaces, each character is a word. The marks in 2.5, 1/2 and c++ have meaning.
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:(?<=\d)[.,/](?=\d){_LETTERS})*(?:[+#]+(?!\w))?")
_FRACTION = re.compile("[¼-¾⅐-⅞]")
_FULL_WIDTH_OR_FRACTION = re.compile(f"[\uff01-\uff5e]|{_FRACTION.pattern}")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_OTHER_KEYBOARDS = str.maketrans(
    dict.fromkeys("´‘ʼ′", "'")
    | dict.fromkeys("\u200b\u2060\ufeff")  # Invisible.
    | {"×": "x", "♯": "#", "⁄": "/"}
    | {"\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643"}  # Forms of yeh and kaf.
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d?(?!\d))")
_ENDING_IN_S = ("alias", "atlas", "canvas", "gas", "iris", "lens", "news", "thermos", "trellis")
_ENDING_IN_U = ("cpu", "gpu", "guru", "menu", "sku", "tutu")
_SINGULARS = {
    **{word + ending: word for word in _ENDING_IN_S for ending in ("", "es")},
    **{word + "s": word for word in _ENDING_IN_U},
    "quizzes": "quiz",
}
"""Regular plurals that cannot be told from their ending."""


@lru_cache(256)  # A request asks for the same query once for each sheet.
def query_words(query: str) -> tuple[str, ...]:
    """The words in lower case, without accents or plural endings. There are none in `*`."""
    text = query[:1000]
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: unaccented(run[0]), _as_commonly_typed(text))
    if "," in text:
        text = _DECIMAL_COMMA.sub(".", text)
    words = _WORD.findall(text.lower().replace("'", "").replace("`", ""))
    if not words:  # Symbols alone, such as an emoji, match as they are.
        return tuple(normalised(query).strip("*:").split())
    return tuple(
        [_SINGULARS.get(one) or (singular(one) if one.isalpha() else one) for one in words]
    )


def _as_commonly_typed(text: str) -> str:
    """Replace the characters that other keyboards give for the same digit, mark or letter."""
    text = _FRACTION.sub(r" \g<0>", text)  # Or 1½ would be 11/2.
    text = _FULL_WIDTH_OR_FRACTION.sub(lambda one: unicodedata.normalize("NFKC", one[0]), text)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text).translate(_OTHER_KEYBOARDS)


def joined(start: str, word: str) -> str:
    """Add a word with no space, so that "t shirt" is "tshirt". But "3 4" is not "34"."""
    return f"{start} {word}" if start[-1:].isdigit() and word[0].isdigit() else start + word


def query_key(query: str) -> str:
    """Equal for two queries that differ only in case, spacing, hyphens, accents or plurals."""
    key = ""
    for word in query_words(query):
        key = joined(key, word)
    return key
