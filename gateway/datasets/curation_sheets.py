"""Reads a table of curations as people type it. What could be misread is refused, with its row."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gateway.datasets.files import DataFile
from gateway.datasets.sheet_dates import date_order, iso_date
from gateway.datasets.sheet_fields import TOTALS
from gateway.datasets.spreadsheets import Row, Sheet, heading_key, open_sheet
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
    rows = list(islice(filter(_is_curation, sheet), MAX_CURATIONS + 1))
    if len(rows) > MAX_CURATIONS:
        raise sheet.error(TOO_MANY)
    mistakes = list(_unread_columns(sheet, rows))
    readers = _cell_readers(sheet, rows)
    records: list[dict[str, object]] = []
    for line, cells in rows:
        records.append(record := {})
        for key, read in readers:
            try:
                if text := cells[key]:
                    record[key] = read(text)
            except ValueError as error:
                mistakes.append(_issue(sheet, str(error), line, key))
    curations, found = parse_curations(records)
    lines = [row.line for row in rows]
    told = {mistake.line for mistake in mistakes}
    for row, key, message in found:
        # A cell that could not be read is left out, which is no second mistake.
        if not (row and lines[row - 1] in told and key not in records[row - 1]):
            mistakes.append(_issue(sheet, message, lines[row - 1] if row else 0, key))
    if mistakes:
        raise ConfigError(sorted(mistakes, key=lambda one: one.line)[:MAX_MISTAKES])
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


def _is_curation(row: Row) -> bool:
    """False for a comment, and for a row of totals."""
    first, *rest = row.cells.values()
    if first.startswith(("# ", "//")) and not any(rest):
        return False
    return not (heading_key(first) in TOTALS and not row.cells["id"])


def _unread_columns(sheet: Sheet, rows: list[Row]) -> Iterator[ConfigIssue]:
    """A column that is passed over could be a misspelt `until`, or a `status` that says "off"."""
    for heading in [*sheet.others, ""]:
        if not NOTES.search(heading_key(heading)) and (
            first := next((row for row in rows if row.cells.get(heading)), None)
        ):
            close = difflib.get_close_matches(heading.lower(), KEYS, n=1)
            advice = f'did you mean "{close[0]}"? ' if close else ""
            message = (
                f"this column is not understood; {advice}The headings are {', '.join(KEYS)}. "
                'If it is only for people, put "note" in its heading'
            )
            yield _issue(sheet, message, first.line, heading or "a column with no heading")


def _cell_readers(sheet: Sheet, rows: list[Row]) -> list[tuple[str, Callable[[str], object]]]:
    """For each column that is there, a function from a cell's text to its value in JSON."""
    order = date_order({row.cells.get(key, "") for row in rows for key in ("from", "until")})
    long_ids = [row.cells["id"] for row in rows if _is_long_number(row.cells["id"])]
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

    return [(key, cache(partial(read, key))) for key in sheet.headings]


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
