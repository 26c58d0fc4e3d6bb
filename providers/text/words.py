"""Text as words that can be compared, whatever its letter case, accents, markup or script."""

import html
import re
import unicodedata
from collections.abc import Callable
from operator import add
from typing import TypeVar

K = TypeVar("K")

_TAG = re.compile(r"</?[a-zA-Z!][^<>]*>")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_POSSESSIVE = re.compile(r"'(?<=\w')[sS]\b")
# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and invisible characters.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\xad\u200c\u200d\ufe00-\ufe0f]"
)
# Letters that Unicode does not take apart, and that people type as plain ones.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"}
)
_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
_IDEOGRAPH = re.compile(f"[{_HAN}]")
# With Thai, Lao, Burmese, Khmer, kana and Hangul: scripts whose words no space sets apart.
_UNSPACED = re.compile(
    f"[{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\uac00-\ud7af]+"
)
_ASCII_FOLDED = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)
_ASCII_WITH_SYMBOLS = bytes(byte if byte in b"+#." else _ASCII_FOLDED[byte] for byte in range(256))
_SUFFIX_SYMBOL = re.compile(r"(?=[+#])(?:(?<=\w)(\+\+|.(?!\w))|.)")
_FULL_STOP = re.compile(r"\.(?![a-z])")
_MAX_MEMO_ENTRIES = 20_000
_MAX_WORD_CHARACTERS = 24


def words(text: str) -> list[str]:
    """The words in order, each in a form that it shares with its other spellings.

    Where a script has no spaces, every pair of neighbouring characters counts as a word.
    Trained `ltr` models depend on the result, so it must not change.
    """
    spaced = _clean(text, _CHARACTERS).encode().translate(_ASCII_FOLDED).decode()
    return list(map(_SINGULARS.__getitem__, spaced.split()))


def tokens(text: str) -> list[str]:
    """Like `words`, but with accents and endings, and the symbols of c++, c# and .net."""
    spaced = _clean(text, _ACCENTED).encode().translate(_ASCII_WITH_SYMBOLS).decode()
    if "+" in spaced or "#" in spaced:
        spaced = _SUFFIX_SYMBOL.sub(r"\1 ", spaced)
    if "." in spaced:
        spaced = _FULL_STOP.sub(" ", spaced).replace(".", " .")
    return spaced.split()


def unaccented(token: str) -> str:
    return token if token.isascii() else unicodedata.normalize("NFC", token.translate(_CHARACTERS))


def _clean(text: str, characters: "Memo[int]") -> str:
    """Strip markup and possessives, and fold the characters beyond ASCII."""

    def folded_run(found: re.Match[str]) -> str:
        run = found[0].translate(characters)
        return run if run.isascii() else _UNSPACED.sub(_bigrams, unicodedata.normalize("NFC", run))

    if "<" in text:
        text = _TAG.sub(" ", text)
    if "&" in text:
        text = html.unescape(re.sub(r"&#\d{8,}", " ", text))  # `int` refuses endless digits.
    if not text.isascii():
        text = _BEYOND_ASCII.sub(folded_run, text)
    return _POSSESSIVE.sub("", text) if "'" in text else text


def _fold_character(code: int) -> str:
    if unicodedata.category(chr(code))[0] == "S":  # Or "Acme™" would become "acmetm".
        return " "
    parts = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_PLAIN)
    return "".join(
        part if part == "'" or unicodedata.category(part)[0] in "LMN" else " "
        for part in _IGNORED.sub("", parts)
    )


def _fold_keeping_accents(code: int) -> str:
    lower = unicodedata.normalize("NFKC", chr(code)).casefold().replace("i\u0307", "i")
    is_accent = "\u0300" <= lower <= "\u036f"
    is_symbol = unicodedata.category(chr(code))[0] == "S"
    if lower in ("+", "#") or is_accent or (lower.isalpha() and not is_symbol):
        return lower if is_accent or _fold_character(code) else ""
    return _fold_character(code)


def _bigrams(found: re.Match[str]) -> str:
    run = found[0]
    if len(run) == 1:
        return f" {run} "
    # One ideograph can be a whole word.
    return " ".join(["", *map(add, run, run[1:]), *_IDEOGRAPH.findall(run), ""])


def singular(word: str) -> str:
    """Strip a regular English plural ending. The result need not be a word."""
    if len(word) < 3 or len(word) > _MAX_WORD_CHARACTERS:
        return word
    if word[-1] == "s" and word[-2] not in ("su" if len(word) > 3 else "saeiou"):
        word = word[:-1]
    if len(word) > 3 and word.endswith("ie"):
        return word[:-2] + "y"
    if len(word) > 3 and word.endswith(("sse", "use", "xe", "che", "she", "oe")):
        return word[:-1]
    return word


class Memo(dict[K, str]):
    """A bounded cache as a dict, so that `str.translate` can use it and hits run no Python."""

    def __init__(self, compute: Callable[[K], str]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> str:
        value = self._compute(key)
        if len(self) >= _MAX_MEMO_ENTRIES:
            self.clear()
        if len(str(key)) <= _MAX_WORD_CHARACTERS:
            self[key] = value
        return value


_CHARACTERS = Memo(_fold_character)
_ACCENTED = Memo(_fold_keeping_accents)
_SINGULARS = Memo(singular)
