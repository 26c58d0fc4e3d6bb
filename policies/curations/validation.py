"""Turns rows of JSON into curations, with every mistake at its row."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sized
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache, partial
from typing import Any, NamedTuple, get_args

from policies.config.references import unknown
from policies.curations.curation import DATE_LENGTH, Action, Curation, Match, period
from policies.curations.queries import MAX_QUERY_LENGTH, query_key
from policies.request.search import normalised, normalised_locale

MAX_CURATIONS = 250_000
"""In a tenant's files together, and again in what its editors publish."""
MAX_PER_QUERY = 5_000
"""A request reads every row of its query."""
MAX_MISTAKES = 1000
MAX_TEXT_LENGTH = 512
MAX_POSITION = 100_000
MAX_BOOST = 1e6
YEARS = range(2000, 9999)
TOO_MANY = f"there are more than {MAX_CURATIONS:,} curations; remove those that have expired"

_LOCALE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+|\d[.,]\d+E\d\d", re.IGNORECASE)
# What saving in another encoding leaves of letters that it lacks, or of UTF-8.
_GARBLED = re.compile(r"\ufffd|\?\?|[^\W\d]\?[^\W\d=]+(?![\w=])|[ÃÐ][\xa1-\xbf]|â€")


class RowMistake(NamedTuple):
    row: int
    """Counted from 1. It is 0 where the list as a whole is meant."""
    key: str
    """Such as `position`. Empty where the row as a whole is meant."""
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [f"row {self.row}" * (self.row > 0), self.key, self.message]))


def parse_curations(rows: Iterable[object]) -> tuple[list[Curation], list[RowMistake]]:
    """A curation for each row, or else the mistakes, of which it finds about `MAX_MISTAKES`.

    A long list takes seconds, so call it in a thread.
    """
    if isinstance(rows, Sized) and len(rows) > MAX_CURATIONS:
        return [], [RowMistake(0, "", TOO_MANY)]
    curations: list[Curation] = []
    mistakes: list[RowMistake] = []
    key_of = cache(query_key)
    counts: Counter[tuple[str, str]] = Counter()
    for number, row in enumerate(rows, 1):
        curation, found = _parse_row(row, key_of)
        if curation:
            curations.append(curation)
            key = key_of(curation.query)
            target = key, "" if key else normalised(curation.category or "")
            counts[target] += 1
            if counts[target] == MAX_PER_QUERY + 1:
                found = [("query", f"it has more than {MAX_PER_QUERY:,} rows; use a rule for it")]
        if found:
            mistakes += [RowMistake(number, *one) for one in found]
            if len(mistakes) >= MAX_MISTAKES:
                mistakes.append(RowMistake(0, "", "there are too many mistakes to read on"))
                break
    return [] if mistakes else curations, mistakes


def _parse_row(
    row: object, key_of: Callable[[str], str]
) -> tuple[Curation | None, list[tuple[str, str]]]:
    if not isinstance(row, dict):
        return None, [("", 'write an object, like {"query": "boots", "id": "sku-1"}')]
    values: dict[str, Any] = {"query": "", "id": "", "action": "pin"}
    mistakes = []
    for key, value in row.items():
        if type(value) is str:
            value = value.strip()
        if key not in _READERS:
            mistakes.append(("", unknown("key", key, _READERS)))
        elif value is not None and value != "":
            try:
                values["from_" if key == "from" else key] = _READERS[key](value)
            except ValueError as error:
                mistakes.append((key, str(error)))
        if len(mistakes) > len(_READERS):
            break
    if values["action"] == "hide":  # What is left from a pin or a boost cannot change its meaning.
        values["position"] = values["by"] = None
    curation = Curation(**values)
    # A value that could not be read makes the rest seem to contradict each other.
    mistakes = mistakes or _contradictions(curation, bool(key_of(curation.query)))
    return None if mistakes else curation, mistakes


def _contradictions(row: Curation, has_query: bool) -> list[tuple[str, str]]:
    found = []
    if not row.id:
        found.append(("id", "give the item's id"))
    if not (has_query or row.category):
        found.append(("query", "give a query or a category on every row; for all, write a rule"))
    elif not has_query and row.match == "contains":
        found.append(("match", "contains needs a query"))
    if row.position and row.action != "pin":
        found.append(("position", f"only a pin has one, and the action is {row.action}"))
    if row.by and row.action != "boost":
        found.append(("by", f"only a boost has it, and the action is {row.action}"))
    if row.from_ and row.until:
        start, end = period(row.from_, row.until, UTC)
        if start >= end:
            found.append(("until", "is not after `from`, so this never applies"))
    return found


def _text(value: object, most: int = MAX_TEXT_LENGTH) -> str:
    if type(value) not in (str, int):
        raise ValueError("expected text here; put it in quotes")
    if len(text := str(value)) > most:
        raise ValueError(f"it is longer than {most} characters")
    return text


def _unchanged(value: object, most: int = MAX_TEXT_LENGTH) -> str:
    """Text that must match what is sent, and so may not be what a spreadsheet made of it."""
    if _ROUNDED.fullmatch(text := _text(value, most)):
        advice = "format the column as Text, and enter it again"
        raise ValueError(f'a spreadsheet has rounded this to "{text}"; {advice}')
    if _GARBLED.search(text):
        raise ValueError(f'"{text:.40}" has lost letters; enter it again, and save as "CSV UTF-8"')
    return text


def _id(value: object) -> str:
    if not (text := _unchanged(value)).isprintable():
        raise ValueError(f"{text!a:.60} has a line break or an invisible character; retype it")
    return text


def _query(value: object) -> str:
    text = _unchanged(value, MAX_QUERY_LENGTH)
    if re.match(r"#(?!\d)|//", text):
        raise ValueError("the row seems to be commented out; delete it, or remove the mark")
    if text.strip("*") not in (text, ""):
        raise ValueError("* is no wildcard here; remove it, and set `match` to contains")
    return text


def _one_of(kind: str, choices: tuple[str, ...], value: object) -> str:
    if (word := _text(value).lower()) not in choices:
        raise ValueError(unknown(kind, value, choices))
    return choices[choices.index(word)]  # All rows then share one string.


def _position(value: Any) -> int:
    if type(value) in (int, float) and 1 <= value <= MAX_POSITION and value == int(value):
        return int(value)
    raise ValueError(f"{value!r:.40} is no position; give a whole number, where 1 is the top")


def _by(value: Any) -> float:
    if type(value) in (int, float) and 0 < value <= MAX_BOOST:
        return float(value)
    raise ValueError(f"{value!r:.40} is no factor; give a number above 0, like 2 or 0.5")


def _locale(value: object) -> str:
    if not _LOCALE.fullmatch(normalised_locale(text := _text(value))):
        raise ValueError(f'"{text:.40}" is no locale; give one, like de or en-GB, or none for all')
    return text


def _time(value: object) -> str:
    text = _text(value)
    with suppress(ValueError):
        read = (date if len(text) <= DATE_LENGTH else datetime).fromisoformat(text)
        if read.year in YEARS:
            return read.isoformat().replace("+00:00", "Z")
    raise ValueError(f'cannot read "{text:.40}"; write 2027-12-26, or 2027-12-26T18:00:00+01:00')


_READERS: dict[str, Callable[[object], object]] = {
    "query": _query,
    "id": _id,
    "action": partial(_one_of, "action", get_args(Action)),
    "position": _position,
    "by": _by,
    "match": partial(_one_of, "match", get_args(Match)),
    "locale": _locale,
    "category": _unchanged,
    "from": _time,
    "until": _time,
    "campaign": _text,
}
KEYS = tuple(_READERS)
