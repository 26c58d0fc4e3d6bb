"""Text to token ids, through either of two libraries."""

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Protocol

from providers.local.files import SENTENCEPIECE, naming_file
from providers.local.word_cache import WordCache


class Segment(NamedTuple):
    """A stretch of a model's input: one of its texts, or the special tokens around them."""

    text: int | None
    """0 for the first text and 1 for the second. None for special tokens."""
    special_ids: list[int]
    type_id: int


class Tokenizer(Protocol):
    """Turns text into token ids. It is thread-safe."""

    size: int
    template: Sequence[Segment]

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Tokenize, adding no special tokens. A literal "[SEP]" is treated as text."""

    def spell(self, ids: Sequence[int]) -> list[str]:
        """Each token's text."""


def load_tokenizer(folder: Path, *, pairs: bool, sentencepiece: bool = False) -> Tokenizer:
    file = folder / (SENTENCEPIECE if sentencepiece else "tokenizer.json")
    with naming_file(file):
        return XlmRobertaTokenizer(file, pairs) if sentencepiece else JsonTokenizer(file, pairs)


class JsonTokenizer:
    """The tokenizer that a tokenizer.json describes."""

    def __init__(self, file: Path, pairs: bool) -> None:
        import tokenizers

        # Its own thread pool would compete with the cores that it is called from.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._library = library = tokenizers.Tokenizer.from_file(str(file))
        library.no_padding()
        library.no_truncation()
        library.encode_special_tokens = True
        self.size: int = library.get_vocab_size()

        sample = library.encode("a", "b" if pairs else None)
        tokens = zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True)
        self.template: Sequence[Segment] = [
            Segment(text, [id_ for _, id_, _ in run] if text is None else [], type_id)
            for (text, type_id), run in groupby(tokens, key=lambda token: (token[0], token[2]))
        ]
        # SentencePiece vocabularies hold "</s>" as an ordinary piece as well.
        self._as_characters = {
            id_: list(filter(None, map(library.token_to_id, library.id_to_token(id_) or "")))
            for segment in self.template
            for id_ in segment.special_ids
        }
        self._words = WordCache.for_bert(library, self._encode_whole)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return self._words.encode(texts) if self._words else self._encode_whole(texts)

    def _encode_whole(self, texts: list[str]) -> list[list[int]]:
        encodings = self._library.encode_batch_fast(texts, add_special_tokens=False)
        return [self._without_special(encoding.ids) for encoding in encodings]

    def spell(self, ids: Sequence[int]) -> list[str]:
        return list(self._library.decode_batch([[id_] for id_ in ids]))

    def _without_special(self, ids: list[int]) -> list[int]:
        if self._as_characters.keys().isdisjoint(ids):
            return ids
        return [part for id_ in ids for part in self._as_characters.get(id_, (id_,))]


class XlmRobertaTokenizer:
    """The same ids as XLM-RoBERTa's tokenizer.json gives, from its SentencePiece model.

    Loading that JSON holds the GIL for most of a second and takes 290 MB. This holds it for no
    time and takes 50 MB, so a model can load while requests are served.
    """

    # XLM-RoBERTa numbers its special tokens as fairseq does, which moves every piece up by one.
    START, END, UNKNOWN = 0, 2, 3

    def __init__(self, file: Path, pairs: bool) -> None:
        from sentencepiece import SentencePieceProcessor

        self._library = SentencePieceProcessor(model_file=str(file), num_threads=1)
        self.size: int = self._library.get_piece_size() + 1
        second = [Segment(None, [self.END, self.END], 0), Segment(1, [], 0)] if pairs else []
        self.template: Sequence[Segment] = [
            Segment(None, [self.START], 0),
            Segment(0, [], 0),
            *second,
            Segment(None, [self.END], 0),
        ]

    def encode(self, texts: list[str]) -> list[list[int]]:
        encoded = map(self._library.encode, texts)
        return [[piece + 1 if piece else self.UNKNOWN for piece in pieces] for pieces in encoded]

    def spell(self, ids: Sequence[int]) -> list[str]:
        return [self._library.id_to_piece(max(id_ - 1, 0)) for id_ in ids]
