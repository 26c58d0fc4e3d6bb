"""A model's inputs: token ids, cut to its window and framed by its special tokens."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from providers.local.tokenizer import Tokenizer
from providers.local.vocabulary import Vocabulary

CHARACTERS_PER_TOKEN = (8, 64)
"""How far into a text to read for each token wanted: at first, and if that gave too few."""
BOUNDARY_TOKENS = 16
"""The tokens before a cut that may differ from those of the whole text."""

# Full-width and mathematical ("bold") letters and digits, for which BERT has no tokens.
_STYLED = re.compile("[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff]+")


class TokenizedText(NamedTuple):
    ids: list[int]
    truncated: bool
    characters_per_token: float = 1.0


class ModelInput(NamedTuple):
    ids: list[int]
    types: list[int]
    truncated: bool


class InputEncoder:
    """Tokenizes, truncates and frames texts for one model. It is thread-safe."""

    def __init__(self, tokenizer: Tokenizer, window: int) -> None:
        self._tokenizer = tokenizer
        self.vocabulary = Vocabulary(tokenizer)
        self.window = window
        self.room = window - sum(len(segment.special_ids) for segment in tokenizer.template)
        """The tokens of text that fit."""

    def heads(
        self, documents: Sequence[Sequence[str]], limit: int | None = None
    ) -> list[TokenizedText]:
        """The first tokens of each document's texts, joined by spaces. Reads little beyond them."""
        limit = min(limit or self.room, self.room)
        near, far = ((limit + BOUNDARY_TOKENS) * reach for reach in CHARACTERS_PER_TOKEN)
        texts = [_join_prefix(document, near + 1) for document in documents]
        heads = []
        for document, text, ids in zip(documents, texts, self._encode(texts, near), strict=True):
            length = near
            if len(text) > near and len(ids) <= limit + BOUNDARY_TOKENS:
                text, length = _join_prefix(document, far + 1), far
                [ids] = self._encode([text], far)
            truncated = len(ids) > limit or len(text) > length
            heads.append(TokenizedText(ids[:limit], truncated, len(text) / (len(ids) or 1)))
        return heads

    def readable(self, texts: Sequence[str]) -> str:
        """Join the texts, up to the last character that can affect `heads`."""
        return _join_prefix(texts, (self.room + BOUNDARY_TOKENS) * CHARACTERS_PER_TOKEN[-1] + 1)

    def single(self, text: TokenizedText) -> ModelInput:
        return self._frame([text.ids], text.truncated)

    def room_beside(self, query: TokenizedText) -> int:
        """The tokens left for a document: what the query leaves, and at least half of the room."""
        return max(self.room - len(query.ids), self.room // 2)

    def pair(self, query: TokenizedText, document: TokenizedText) -> ModelInput:
        kept = document.ids[: self.room_beside(query)]
        overflows = len(query.ids) + len(document.ids) > self.room
        return self._frame(
            [query.ids[: self.room - len(kept)], kept],
            overflows or query.truncated or document.truncated,
        )

    def pairs(self, query: TokenizedText, documents: Sequence[TokenizedText]) -> list[ModelInput]:
        """`pair` for each document. Where both fit whole, the query is framed only once."""
        ids, types, _ = self._frame([query.ids, [-1]], False)
        at, left = ids.index(-1), self.room - len(query.ids)
        ids_before, ids_after = ids[:at], ids[at + 1 :]
        before, own, after = types[:at], types[at : at + 1], types[at + 1 :]
        return [
            ModelInput(
                [*ids_before, *one.ids, *ids_after],
                before + own * len(one.ids) + after,
                query.truncated or one.truncated,
            )
            if len(one.ids) <= left
            else self.pair(query, one)
            for one in documents
        ]

    def _frame(self, texts: Sequence[list[int]], truncated: bool) -> ModelInput:
        ids: list[int] = []
        types: list[int] = []
        for text, markers, type_ in self._tokenizer.template:
            run = markers if text is None else texts[text]
            ids += run
            types += [type_] * len(run)
        return ModelInput(ids, types, truncated)

    def _encode(self, texts: list[str], length: int) -> list[list[int]]:
        return self._tokenizer.encode(
            [text[:length] if text.isascii() else _plain(text[:length]) for text in texts]
        )


def _plain(text: str) -> str:
    """Replace lone surrogates, and styled letters by plain ones."""
    valid = text.encode(errors="replace").decode()
    return _STYLED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), valid)


def _join_prefix(texts: Sequence[str], length: int) -> str:
    if len(texts) == 1:
        return texts[0][:length]
    parts = []
    left = length
    for text in texts:
        parts.append(text[:left])
        left -= len(text) + 1
        if left < 0:
            break
    return " ".join(parts)
