"""What a file's labels mean: their words, where their scale starts, and who gave them."""

from collections.abc import Collection, Mapping
from typing import Literal

import msgspec

from gateway.datasets.spreadsheets import heading_key
from policies.errors import BadRequest

LabelSource = Literal["person", "model", "clicks"]
SOURCES: dict[str, LabelSource] = {
    "person": "person",
    "human": "person",
    "model": "model",
    "llm": "model",
    "clicks": "clicks",
}
TRUST: dict[LabelSource | None, int] = {"person": 3, None: 2, "model": 1, "clicks": 0}
"""Of two labels for one item, the one whose source is higher here counts."""

MAX_NUMBER = 1e15


def _scale(*grades: str) -> dict[str, float]:
    return {word: float(gain) for gain, words in enumerate(grades) for word in words.split()}


_IRRELEVANT = "i irrelevant notrelevant no false"
# One word has different gains on different scales, so a file's words choose a scale together.
WORD_SCALES = (
    _scale(_IRRELEVANT, "c complement relevant yes true", "s substitute", "e exact"),  # ESCI
    _scale(_IRRELEVANT, "partial partialmatch", "exact exactmatch"),  # WANDS
    _scale(_IRRELEVANT, "partiallyrelevant somewhatrelevant", "relevant", "highlyrelevant"),
    _scale("poor", "fair", "good", "perfect"),  # Quepid
    _scale("bad", "fair", "good", "excellent", "perfect"),
)
LABEL_WORDS = {word: gain for scale in reversed(WORD_SCALES) for word, gain in scale.items()}
"""Every word, with its gain on the first scale that has it."""


def word_scale(written: Collection[object]) -> Mapping[str, float]:
    """The scale of the words among a file's labels. Empty if there are none."""
    words = {heading_key(one) for one in written if isinstance(one, str)} & LABEL_WORDS.keys()
    for scale in WORD_SCALES if words else ():
        if words <= scale.keys():
            return scale
    if words:
        listed = ", ".join(sorted(words))
        raise BadRequest(f"the labels {listed} are of different scales; write them as numbers")
    return {}


def read_label(value: object, words: Mapping[str, float], place: str) -> float | None:
    """None for a blank."""
    if value is None or value == "":
        return None
    if isinstance(value, str) and heading_key(value) in words:
        return words[heading_key(value)]
    if isinstance(value, bool):
        return float(value)
    return max(read_number(value, place), 0.0)  # As in trec_eval, a negative label gains nothing.


def read_number(value: object, place: str) -> float:
    try:
        number = msgspec.convert(value, float, strict=False)
        if abs(number) < MAX_NUMBER:
            return number
    except (msgspec.ValidationError, OverflowError):
        pass
    raise BadRequest(f"{place}: should be a number, not {str(value)[:40]!r}")


def label_source(value: object) -> LabelSource | None:
    return SOURCES.get(value.strip().casefold()) if isinstance(value, str) else None
