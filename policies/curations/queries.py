"""The form in which a curation's query and a shopper's are compared."""

import re
from functools import lru_cache

from policies.request.search import normalised
from providers.text.words import singular, unaccented

MAX_QUERY_LENGTH = 200

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_LETTERS = rf"[^\s\x00-/:-@\[-`{{-\x7f{_UNSPACED}]+"
# In a script without spaces, each character is a word. The marks in 2.5, 1/2 and c++ have meaning.
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:(?<=\d)[.,/](?=\d){_LETTERS})*(?:[+#]+(?!\w))?")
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
        text = _BEYOND_ASCII.sub(lambda run: unaccented(run[0]), text)
    words = _WORD.findall(text.lower().replace("'", ""))
    if not words:  # Symbols alone, such as an emoji, match as they are.
        return tuple(normalised(query).strip("*:").split())
    return tuple(
        [_SINGULARS.get(one) or (singular(one) if one.isalpha() else one) for one in words]
    )


def joined(start: str, word: str) -> str:
    """Add a word with no space, so that "t shirt" is "tshirt". But "3 4" is not "34"."""
    return f"{start} {word}" if start[-1:].isdigit() and word[0].isdigit() else start + word


def query_key(query: str) -> str:
    """Equal for two queries that differ only in case, spacing, hyphens, accents or plurals."""
    key = ""
    for word in query_words(query):
        key = joined(key, word)
    return key
