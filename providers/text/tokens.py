"""Counting and cutting text in tokens, without the vendor's tokenizer.

A byte of UTF-8 counts as a quarter of a token, or as a whole one if it is a digit, a punctuation
mark, or the start of a CJK character, symbol or emoji. That is high for ordinary text.
"""

import string
from collections.abc import Sequence
from typing import NamedTuple

BYTES_PER_TOKEN = 4
_SURCHARGE = BYTES_PER_TOKEN - 1
_QUARTER_TOKEN_BYTES = (string.ascii_letters + " ").encode() + bytes(range(0x80, 0xE1))


class FittedTexts(NamedTuple):
    texts: list[str]
    sizes: list[int]
    """Each text's bytes, an upper bound on its tokens."""
    truncated: frozenset[int]


def estimate_tokens(text: str) -> int:
    return -(-_quarter_tokens(text.encode()) // BYTES_PER_TOKEN)


def overflow_length(tokens: int) -> int:
    """A length in characters that is sure to exceed this many tokens. Read no further."""
    return tokens * BYTES_PER_TOKEN + 1


def cut(text: str, tokens: int) -> str:
    """The text itself if it fits, or else its longest beginning that does."""
    data = text[: overflow_length(tokens)].encode()
    room = tokens * BYTES_PER_TOKEN
    if _quarter_tokens(data) <= room:
        return text
    fits, overflows = 0, len(data)
    while overflows - fits > 1:
        middle = (fits + overflows) // 2
        if (needed := _quarter_tokens(data[fits:middle])) <= room:
            fits, room = middle, room - needed
        else:
            overflows = middle
    # Keep at least one character, as vendors refuse a whole call for one blank text.
    return data[:fits].decode(errors="ignore").strip() or text.lstrip()[:1]


def fit(texts: Sequence[str], tokens: int) -> FittedTexts:
    """Cut each text to at most this many tokens."""
    fitted = list(texts)
    sizes = [len(text) if text.isascii() else len(text.encode()) for text in texts]
    truncated = overlong(texts, tokens) if max(sizes) > tokens else []
    for position in truncated:
        fitted[position] = cut(texts[position], tokens)
        sizes[position] = len(fitted[position].encode())
    return FittedTexts(fitted, sizes, frozenset(truncated))


def overlong(texts: Sequence[str], tokens: int) -> list[int]:
    """The positions of the texts that exceed this many tokens."""
    # Join the texts with byte FF, which UTF-8 never has: one pass is quicker than one for each.
    encoded = list(map(str.encode, texts))
    heavy = b"\xff".join(encoded).translate(None, _QUARTER_TOKEN_BYTES).split(b"\xff")
    room = tokens * BYTES_PER_TOKEN
    return [at for at, data in enumerate(encoded) if len(data) + _SURCHARGE * len(heavy[at]) > room]


def _quarter_tokens(data: bytes) -> int:
    return len(data) + _SURCHARGE * len(data.translate(None, _QUARTER_TOKEN_BYTES))
