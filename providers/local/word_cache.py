"""BERT's tokenizer, a word at a time. A catalogue's words recur, and a look-up is far quicker."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd
from typing import Any, Self

MAX_WORDS = 40_000
MAX_WORD_LENGTH = 32
"""Longer words are not kept. With `MAX_WORDS`, this bounds the memory at about 10 MB."""

# In printable ASCII, BERT takes whatever is no letter or digit for a word of its own.
_PARTS = re.compile(r"[A-Za-z0-9]+|.")


class _Words(dict[str, Sequence[int]]):
    def __init__(self, tokenize: Callable[[str], Sequence[int]]) -> None:
        self._tokenize = tokenize

    def __missing__(self, word: str) -> Sequence[int]:
        ids = tuple(self._tokenize(word))
        if len(word) <= MAX_WORD_LENGTH:
            if len(self) >= MAX_WORDS:
                self.clear()
            self[word] = ids
        return ids


class WordCache:
    """Gives exactly the library's ids, since no BERT token spans a space. It is thread-safe."""

    @classmethod
    def for_bert(cls, library: Any, encode: Callable[[list[str]], list[list[int]]]) -> Self | None:
        """None for any other kind of tokenizer, and for one with added words of its own."""
        steps = (library.normalizer, library.pre_tokenizer, library.model)
        kinds = [type(step).__name__ for step in steps]
        is_bert = kinds == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]
        only_markers = all(one.special for one in library.get_added_tokens_decoder().values())
        return cls(library, encode) if is_bert and only_markers else None

    def __init__(self, library: Any, encode: Callable[[list[str]], list[list[int]]]) -> None:
        self._encode, self._split = encode, library.model.tokenize
        self._lower = library.normalizer.lowercase
        self._known = _Words(self._tokenize)

    def encode(self, texts: list[str]) -> list[list[int]]:
        if self._lower:  # Beyond ASCII, Python and the library lower some letters differently.
            texts = [text.lower() if text.isascii() else text for text in texts]
        return [self._joined(text.split(" ")) for text in texts]

    def _joined(self, words: list[str]) -> list[int]:
        return reduce(iadd, map(self._known.__getitem__, words), [])

    def _tokenize(self, word: str) -> Sequence[int]:
        if not (word.isascii() and word.isprintable()):
            return self._encode([word])[0]
        if word.isalnum():
            return [token.id for token in self._split(word.lower() if self._lower else word)]
        if len(word) == 1:
            return self._encode([word])[0]
        return self._joined(_PARTS.findall(word))
