"""Text to token ids, cut to the model's window."""

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

CHARACTERS_PER_TOKEN = (8, 64)
"""How far into a text to read for each token wanted: at first, and if that gave too few."""
UNFINISHED_WORD = 16
"""The tokens before a cut that may differ from those of the whole text."""


class Piece(NamedTuple):
    ids: list[int]
    truncated: bool


class Encoded(NamedTuple):
    ids: list[int]
    types: list[int]
    truncated: bool


class Tokens:
    """Safe to share between threads."""

    def __init__(self, file: Path, window: int, *, pairs: bool) -> None:
        # Its own thread pool would compete with the cores that it is called from.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._tokenizer = tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A written "[SEP]" is text.

        sample = tokenizer.encode("a", "b" if pairs else None)
        tokens = zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True)
        self._layout = [
            (text, [id_ for _, id_, _ in run], type_)
            for (text, type_), run in groupby(tokens, key=lambda token: (token[0], token[2]))
        ]
        markers = [id_ for text, ids, _ in self._layout if text is None for id_ in ids]
        self.window = window
        self.room = window - len(markers)
        """The tokens of text that fit."""
        # SentencePiece vocabularies hold "</s>" as an ordinary piece as well.
        self._spelt_out = {
            id_: list(filter(None, map(tokenizer.token_to_id, tokenizer.id_to_token(id_) or "")))
            for id_ in markers
        }

    def heads(self, documents: Sequence[Sequence[str]], limit: int | None = None) -> list[Piece]:
        """The first tokens of each document's texts, joined by spaces. Reads little beyond them."""
        limit = min(limit or self.room, self.room)
        pieces: dict[int, Piece] = {}
        unsettled = list(range(len(documents)))
        for reach in CHARACTERS_PER_TOKEN:
            length = (limit + UNFINISHED_WORD) * reach
            texts = [_start_of(documents[position], length + 1) for position in unsettled]
            encoded = self._encode([text[:length] for text in texts])
            positions, unsettled = unsettled, []
            for position, text, ids in zip(positions, texts, encoded, strict=True):
                pieces[position] = Piece(ids[:limit], len(ids) > limit or len(text) > length)
                if len(text) > length and len(ids) <= limit + UNFINISHED_WORD:
                    unsettled.append(position)
            if not unsettled:
                break
        return list(pieces.values())

    def readable(self, texts: Sequence[str]) -> str:
        """All of the texts that can affect `heads`."""
        return _start_of(texts, (self.room + UNFINISHED_WORD) * CHARACTERS_PER_TOKEN[-1] + 1)

    def single(self, text: Piece) -> Encoded:
        return self._frame([text.ids], text.truncated)

    def pair(self, query: Piece, document: Piece) -> Encoded:
        """Where both do not fit, the longer gives way, down to half of the room."""
        kept = document.ids[: max(self.room - len(query.ids), self.room // 2)]
        overflows = len(query.ids) + len(document.ids) > self.room
        return self._frame(
            [query.ids[: self.room - len(kept)], kept],
            overflows or query.truncated or document.truncated,
        )

    def _frame(self, texts: Sequence[list[int]], truncated: bool) -> Encoded:
        ids: list[int] = []
        types: list[int] = []
        for text, markers, type_ in self._layout:
            run = markers if text is None else texts[text]
            ids += run
            types += [type_] * len(run)
        return Encoded(ids, types, truncated)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        texts = [text.encode(errors="replace").decode() for text in texts]  # Lone surrogates.
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [self._without_markers(encoding.ids) for encoding in encodings]

    def _without_markers(self, ids: list[int]) -> list[int]:
        if self._spelt_out.keys().isdisjoint(ids):
            return ids
        return [part for id_ in ids for part in self._spelt_out.get(id_, (id_,))]


def _start_of(texts: Sequence[str], length: int) -> str:
    parts = []
    left = length
    for text in texts:
        parts.append(text[:left])
        left -= len(text) + 1
        if left < 0:
            break
    return " ".join(parts)
