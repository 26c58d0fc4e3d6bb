"""Reads a table of curations as people type it. What could be misread is refused, with its row."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from math import inf
from pathlib import Path
from typing import NamedTuple

from gateway.datasets.curation_cells import cell_readers, id_cell, text_cell
from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import TOTALS
from gateway.datasets.spreadsheets import MAX_HEADER_LINE, Sheet, heading_key, open_sheet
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

MAX_BYTES = 256 * 2**20
"""Unpacked."""
_HEADINGS = {
    "id": "item_id product_id object_id doc_id sku product_sku asin product item",
    "query": "search_query search_term search_terms search_phrase query_text keyword keywords "
    "search term phrase",
    "action": "operation rule_type type",
    "position": "pin_position pos slot rank place order",
    "by": "boost_by factor boost_factor multiplier weight",
    "match": "match_type matching",
    "locale": "language lang",
    "category": "category_page category_id category_name",
    "from": "start start_date starts starts_at valid_from from_date date_from begin",
    "until": "end end_date ends ends_at to valid_until valid_to until_date to_date date_to "
    "expires expiry expiry_date expiration expiration_date through",
    "campaign": "campaign_name promotion",
}
OPTIONAL = {key: others.split() for key, others in _HEADINGS.items()}
REQUIRED = {"id": OPTIONAL.pop("id")}
VAGUE_ID_HEADINGS = ("product", "item")
"""A column under these may hold ids or names."""
NOTES = re.compile(
    ".*(note|comment|remark|reason)"
    "|(product|item)?(name|title|description|brand|price|image|url|link)$"
    "|(date|last)?(added|created|updated|modified|changed|requested|approved)(by|at|on|date)$"
    "|(date|last)?(added|created|updated|modified)$"
    r"|(owner|author|editor|ticket|why|row|no|index|unnamed\d+)$"
)
"""The headings of columns that are for people, and cannot change what a row means."""
_STAND_INS = {"query": "unread", "id": "unread"}
"""For cells that could not be read, so that their rows are not also told that these are missing."""

Columns = defaultdict[str, list[str]]


class CurationSheet(NamedTuple):
    curations: list[Curation]
    lines: list[int]
    """The row that each is on."""


def index_sheet(content: bytes, path: Path) -> CurationIndex:
    """Read a file that a policy names. Like an upload, it has no option for its encoding."""
    try:
        curations, lines = read_curations(DataFile(content, max_bytes=MAX_BYTES))
    except ConfigError as error:
        raise ConfigError([replace(one, file=path) for one in error.mistakes]) from None
    return CurationIndex(curations, path, lines)


def read_curations(file: DataFile) -> CurationSheet:
    """Raises `ConfigError` with every mistake. A long sheet takes seconds, so use a thread."""
    if file.is_workbook and file.count_rows() > MAX_CURATIONS + MAX_HEADER_LINE:
        raise file.error(TOO_MANY)
    sheet = open_sheet(file, REQUIRED, OPTIONAL)
    lines, columns = _read_columns(sheet)
    mistakes = [*_unread_columns(sheet, lines, columns), *_merged_cells(sheet, lines)]
    mistakes += _names_for_ids(sheet, lines, columns["id"])
    readers = cell_readers({key: columns[key] for key in sheet.headings})

    def records() -> Iterator[dict[str, object]]:
        for line, *texts in zip(lines, *(columns[key] for key in readers), strict=True):
            record = {}
            for (key, read), text in zip(readers.items(), texts, strict=True):
                try:
                    if text:
                        record[key] = read(text)
                except ValueError as error:
                    record[key] = _STAND_INS.get(key)
                    if len(mistakes) < MAX_MISTAKES:
                        mistakes.append(_issue(sheet, str(error), line, key))
            yield record

    curations, found = parse_curations(records())
    mistakes += [_issue(sheet, text, row and lines[row - 1], key) for row, key, text in found]
    if mistakes:
        raise ConfigError(sorted(mistakes, key=lambda one: one.line or inf))
    return CurationSheet(curations, lines)


def sheet_rows(curations: Iterable[Curation]) -> Iterator[list[object]]:
    """The cells under the headings `KEYS`, for `write_csv`. `read_curations` reads them back."""
    for curation in curations:
        row = curation.as_json() | {"id": id_cell(curation.id)}
        for key in row.keys() & {"query", "category", "campaign"}:
            row[key] = text_cell(str(row[key]))
        if curation.by:  # 1.125 could also be read as a thousand and more.
            row["by"] = re.sub(r"(\.\d{3})$", r"\g<1>0", str(curation.by))
        yield [row.get(key, "") for key in KEYS]


def _issue(sheet: Sheet, message: str, line: int, column: str) -> ConfigIssue:
    return sheet.error(message, line, column).mistakes[0]


def _read_columns(sheet: Sheet) -> tuple[list[int], Columns]:
    """Each row's line, and each column's texts."""
    lines: list[int] = []
    columns: Columns = defaultdict(list)
    shared: dict[str, str] = {}  # Most cells repeat another.
    for line, cells in sheet:
        if not (cells["id"] and cells.get("query")) and _is_note_or_total(*cells.values()):
            continue
        lines.append(line)
        if len(lines) > MAX_CURATIONS:
            raise sheet.error(TOO_MANY)
        for key, text in cells.items():
            columns[key].append(shared.setdefault(text, text))
    return lines, columns


def _is_note_or_total(first: str, *rest: str) -> bool:
    """Any other text that is alone in its row may be a query whose id was forgotten."""
    if not any(rest):
        return bool(
            re.match(r"#|//|\* |(?i:notes?|source|total|exported|generated)\b.*[:\d]", first)
        )
    return heading_key(first) in TOTALS and not any(map(str.isalpha, "".join(rest)))


def _unread_columns(sheet: Sheet, lines: list[int], columns: Columns) -> Iterator[ConfigIssue]:
    """A column that is passed over could be a misspelt `until`, or a `status` that says "off"."""
    ids_count_rows = columns["id"][:3] == ["1", "2", "3"]
    for heading in [*sheet.others, ""]:
        key, line = heading_key(heading), next(compress(lines, columns[heading]), None)
        if not line or NOTES.match(key) or (key in VAGUE_ID_HEADINGS and not ids_count_rows):
            continue
        close = difflib.get_close_matches(heading.lower(), set(KEYS) - set(sheet.headings), n=1)
        advice = f'did you mean "{close[0]}"?' if close else f"use one each of {', '.join(KEYS)}."
        message = f'this column is not understood; {advice} For a note, put "note" in its heading'
        yield _issue(sheet, message, line, heading or "a column with no heading")


def _merged_cells(sheet: Sheet, lines: list[int]) -> Iterator[ConfigIssue]:
    """Only the first row of merged cells has their value. The others would take the default."""
    rows = set(lines)
    for name, first, last in (
        sheet.file.merged_rows()[:MAX_MISTAKES] if sheet.file.is_workbook else ()
    ):
        if first in rows and first < last:
            message = f"the cells {name} are merged; unmerge them, and fill in every row"
            yield _issue(sheet, message, first, "")


def _names_for_ids(sheet: Sheet, lines: list[int], ids: list[str]) -> Iterator[ConfigIssue]:
    if heading_key(sheet.headings["id"]) in VAGUE_ID_HEADINGS:
        for line, text in zip(lines, ids, strict=True):
            if " " in text:
                message = f'"{text:.40}" seems to be a name; give ids, under the heading "id"'
                yield _issue(sheet, message, line, "id")
                return
