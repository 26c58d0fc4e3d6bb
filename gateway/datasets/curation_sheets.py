"""Reads a table of curations as people type it. What could be misread is refused, with its row."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import compress
from math import inf
from pathlib import Path
from typing import NamedTuple

from gateway.datasets.files import DataFile
from gateway.datasets.sheet_dates import date_order, iso_date
from gateway.datasets.sheet_fields import TOTALS
from gateway.datasets.spreadsheets import Sheet, heading_key, open_sheet
from policies.curations.curation import Curation
from policies.curations.index import CurationIndex
from policies.curations.validation import (
    KEYS,
    MAX_CURATIONS,
    MAX_MISTAKES,
    TOO_MANY,
    parse_curations,
)
from policies.errors import ConfigError, ConfigIssue
from policies.items.values import parse_number


def _names(text: str) -> list[str]:
    return text.split()


REQUIRED = {"id": _names("item_id product_id object_id doc_id sku product_sku asin product item")}
OPTIONAL = {
    "query": _names(
        "search_query search_term search_terms search_phrase query_text keyword keywords queries "
        "search term phrase"
    ),
    "action": _names("operation rule_type type"),
    "position": _names("pin_position pos slot rank place order"),
    "by": _names("boost_by factor boost_factor multiplier weight"),
    "match": _names("match_type matching"),
    "locale": _names("language lang"),
    "category": _names("category_page category_id"),
    "from": _names("start start_date starts starts_at valid_from from_date date_from begin"),
    "until": _names(
        "end end_date ends ends_at to valid_until valid_to until_date to_date date_to expires "
        "expiry expiry_date expiration expiration_date through"
    ),
    "campaign": _names("campaign_name promotion"),
}
NOTES = re.compile(
    "note|comment|remark|reason|why|description|title|name|brand|price|image|url|link|owner|author"
    "|editor|created|updated|modified|added|changed|requested|approvedby|ticket|unnamed"
    "|^(product|item|sku|ean|gtin|upc|row|no|index)$"
)
"""The headings of columns that are for people, and cannot change what a row means."""
WORDS = {
    "action": {"pinned": "pin", "hidden": "hide", "exclude": "hide", "buried": "bury"}
    | {"boosted": "boost"},
    "match": {"is": "exact", "equals": "exact", "exact match": "exact", "contain": "contains"},
    "locale": dict.fromkeys(["all", "any", "*"], ""),
}
BLANKS = {"-", "–", "—", "n/a", "null", "none", "nan"}
DITTO = {'"', "''", "〃", "”", "ditto", "same as above", "^"}
FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|#+)")
MANGLED_IDS = {
    r"\d+[.,]0+|\d{1,3}([,. \xa0\u202f]\d{3})+([.,]0+)?": "formatted as a number",
    r"\d\d?-[A-Z][a-z]{2}(-\d+)?|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-\d\d"
    r"|20\d\d-[01]\d-[0-3]\d|\d\d?[/.]\d\d?[/.]20\d\d": "turned into a date",
    r"[^,;\n]*[,;\n](?s:.*)": "several ids, which need a row each",
}
_MANGLED = re.compile("|".join(f"(?:{pattern})" for pattern in MANGLED_IDS))
_STAND_INS = {"query": "unread", "id": "unread"}
"""For cells that could not be read, so that their rows are not also told that these are missing."""
EXACT_DIGITS = 15
"""Excel replaces a number's further digits by zeros."""


class CurationSheet(NamedTuple):
    curations: list[Curation]
    lines: list[int]
    """The row that each is on."""


def index_sheet(content: bytes, path: Path) -> CurationIndex:
    curations, lines = read_curations(DataFile(content, path))
    return CurationIndex(curations, path, lines)


def read_curations(file: DataFile) -> CurationSheet:
    """Raises `ConfigError` with every mistake. A long sheet takes seconds, so use a thread."""
    sheet = open_sheet(file, REQUIRED, OPTIONAL)
    lines, columns = _read_columns(sheet)
    mistakes = list(_unread_columns(sheet, lines, columns))
    readers = _cell_readers(sheet, columns)

    def records() -> Iterator[dict[str, object]]:
        for line, *texts in zip(lines, *(columns[key] for key in readers), strict=True):
            record = {}
            for (key, read), text in zip(readers.items(), texts, strict=True):
                try:
                    if text:
                        record[key] = read(text)
                except ValueError as error:
                    if len(mistakes) < MAX_MISTAKES:
                        mistakes.append(_issue(sheet, str(error), line, key))
                    record[key] = _STAND_INS.get(key)
            yield record

    curations, found = parse_curations(records())
    mistakes += [_issue(sheet, text, row and lines[row - 1], key) for row, key, text in found]
    if mistakes:
        raise ConfigError(sorted(mistakes, key=lambda one: one.line or inf))
    return CurationSheet(curations, lines)


def sheet_rows(curations: Iterable[Curation]) -> Iterator[list[object]]:
    """The cells under the headings `KEYS`, for `write_csv`. `read_curations` reads them back."""
    for curation in curations:
        row = curation.as_json()
        if _MANGLED.fullmatch(curation.id) or _may_be_rounded(curation.id) or curation.id[0] == "'":
            row["id"] = f"'{curation.id}"
        yield [row.get(key, "") for key in KEYS]


def _issue(sheet: Sheet, message: str, line: int, column: str) -> ConfigIssue:
    return sheet.error(message, line, column).mistakes[0]


def _read_columns(sheet: Sheet) -> tuple[list[int], dict[str, list[str]]]:
    """Each row's line, and each column's texts. Comments and a row of totals are left out."""
    lines: list[int] = []
    columns: defaultdict[str, list[str]] = defaultdict(list)
    shared: dict[str, str] = {}  # Most cells repeat another.
    for line, cells in sheet:
        if not cells["id"] and _is_comment_or_total(*cells.values()):
            continue
        lines.append(line)
        if len(lines) > MAX_CURATIONS:
            raise sheet.error(TOO_MANY)
        for key, text in cells.items():
            columns[key].append(shared.setdefault(text, text))
    return lines, columns


def _is_comment_or_total(first: str, *rest: str) -> bool:
    return (first.startswith(("#", "//")) and not any(rest)) or heading_key(first) in TOTALS


def _unread_columns(
    sheet: Sheet, lines: list[int], columns: dict[str, list[str]]
) -> Iterator[ConfigIssue]:
    """A column that is passed over could be a misspelt `until`, or a `status` that says "off"."""
    for heading in [*sheet.others, ""]:
        line = next(compress(lines, columns[heading]), None)
        if line and not NOTES.search(heading_key(heading)):
            close = difflib.get_close_matches(heading.lower(), KEYS, n=1)
            advice = f'did you mean "{close[0]}"? ' if close else ""
            message = (
                f"this column is not understood; {advice}The headings are {', '.join(KEYS)}. "
                'If it is only for people, put "note" in its heading'
            )
            yield _issue(sheet, message, line, heading or "a column with no heading")


def _cell_readers(
    sheet: Sheet, columns: dict[str, list[str]]
) -> dict[str, Callable[[str], object]]:
    """For each column that is there, a function from a cell's text to its value in JSON."""
    order = date_order({*columns["from"], *columns["until"]})
    long_ids = filter(_is_long_number, columns["id"])
    are_rounded = all(map(_may_be_rounded, long_ids))

    def read(key: str, text: str) -> object:
        lower = text.lower()
        if FORMULA_ERROR.fullmatch(text) or lower in DITTO:
            raise ValueError(f"{text} is no value; write the value out on every row")
        if key == "id":
            return _id(text, are_rounded)
        if lower in BLANKS and (key != "query" or not lower.isalpha()):
            return None
        if key in ("position", "by"):
            return _number(text)
        if key in ("from", "until"):
            return iso_date(text, order)
        return WORDS.get(key, {}).get(lower, _unescaped(text))

    return {key: cache(partial(read, key)) for key in sheet.headings}


def _unescaped(text: str) -> str:
    """Drop the apostrophes that `write_csv` puts before what would run as a formula."""
    return re.sub(r"""(^|[;\t\r\n])'(?=[ "]*[=+@-])""", r"\1", text)


def _id(text: str, are_rounded: bool) -> str:
    # Both are ways to tell a spreadsheet that a cell is text.
    if text[0] == "'":
        return text[1:]
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    seems = None
    if _MANGLED.fullmatch(text):
        seems = next(kind for pattern, kind in MANGLED_IDS.items() if re.fullmatch(pattern, text))
    elif are_rounded and _may_be_rounded(text):
        seems = f"rounded to {EXACT_DIGITS} digits"
    elif text.lower() in BLANKS or text[0] == "=":
        seems = "no id"
    if seems:
        advice = "enter it again in a column formatted as Text, or if it is right, start it with '"
        raise ValueError(f'"{text:.40}" seems to be {seems}; {advice}')
    return text


def _is_long_number(text: str) -> bool:
    return len(text) > EXACT_DIGITS and text.isdigit()


def _may_be_rounded(text: str) -> bool:
    return _is_long_number(text) and not text[EXACT_DIGITS:].strip("0")


def _number(text: str) -> float:
    """Read 2, 1.5, 1,5, 2x, #1 or 1st. A percentage could be a share or an increase."""
    bare = re.sub(r"^[#x×] ?|( ?[x×]|st|nd|rd|th|\.)$", "", text.lower())
    bare = re.sub(r"^0+(?=\d)", "", bare)
    readings = {number for mark in ".," if (number := parse_number(bare, mark)) is not None}
    if len(readings) > 1:
        low, high = sorted(readings)
        raise ValueError(f'"{text}" could mean {low:g} or {high:g}; write the one that you mean')
    if not readings or text[0] == "+":
        raise ValueError(f'"{text:.40}" is not a plain number, like 2')
    number = readings.pop()
    return int(number) if number.is_integer() else number
