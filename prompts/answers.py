"""Reading an order out of a model's answer, and repairing what can be repaired."""

import re
from typing import NamedTuple

import msgspec

SCHEMA = {
    "type": "object",
    "properties": {"ids": {"type": "array", "items": {"type": "integer"}}},
    "required": ["ids"],
    "additionalProperties": False,
}
MAX_ANSWER_CHARS = 20_000

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_IDS = re.compile(r"""\bids["']?\s*+[:=]\s*+\[([-\d\s,."']*+)\]""", re.IGNORECASE)
_RUN = re.compile(r"""\d++(?:[\s,>"'\[\]]++\d++)*+""")
_BRACKETED = re.compile(r"\[(\d+)\]")


class ParsedOrder(NamedTuple):
    order: list[int]
    """Positions from 0, best first, each at most once."""
    repairs: list[str]
    """Each completes the sentence "The answer ..."."""


class _Ids(msgspec.Struct):
    ids: list[int]


def read_answer(text: str, count: int) -> ParsedOrder | None:
    """The order of `count` documents numbered from 1, or None if the answer gives none."""
    repairs = []
    try:
        numbers = msgspec.json.decode(text, type=_Ids).ids
    except (ValueError, RecursionError):
        numbers = _salvage(text, count)
        repairs.append("was not the JSON asked for, so the numbers were picked out")
    if sorted(numbers) == list(range(count)):
        numbers = [number + 1 for number in numbers]
        repairs.append("counted from 0, so the numbers were shifted")
    known = [number for number in numbers if 1 <= number <= count]
    order = [number - 1 for number in dict.fromkeys(known)]
    if len(known) < len(numbers):
        repairs.append("named documents that were not sent, which were ignored")
    if len(order) < len(known):
        repairs.append("repeated documents, which kept their first place")
    if len(order) < count:
        repairs.append("left out documents, which follow the others")
    return ParsedOrder(order, repairs) if order else None


def _salvage(text: str, count: int) -> list[int]:
    # Drop the model's thinking, including a <think> that is never closed.
    text = text.rpartition("</think>")[2].partition("<think>")[0][:MAX_ANSWER_CHARS]

    def coverage(numbers: list[int]) -> int:
        return len({number for number in numbers if 1 <= number <= count})

    # Take the fullest list, and of two equally full ones the later.
    if labelled := [_integers(found) for found in _IDS.findall(text)]:
        return max(reversed(labelled), key=coverage)
    runs = [" ".join(_BRACKETED.findall(text)), *_RUN.findall(text)]
    best = max(map(_integers, reversed(runs)), key=coverage)
    # Refuse a few stray numbers in prose: they are not a ranking.
    return best if coverage(best) >= max(count / 2, min(count, 2)) else []


def _integers(text: str) -> list[int]:
    """Parse the numbers in a text. Any that cannot be a document's number becomes -1."""
    numbers = (found.removesuffix(".0") for found in _NUMBER.findall(text))
    return [int(number) if number.isdecimal() and len(number) < 9 else -1 for number in numbers]
