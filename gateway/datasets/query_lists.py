"""Reads a list of queries that has no candidates: plain lines, a table or JSON."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import TOPIC_KEYS, is_json, json_objects
from gateway.datasets.judgment_sheets import LABEL_HEADINGS, OPTIONAL, QUERY_HEADINGS
from gateway.datasets.labels import read_number
from gateway.datasets.sheet_fields import ITEM_COLUMNS, item_rows, read_numbers
from gateway.datasets.spreadsheets import MissingColumns, Sheet, heading_key, is_number, open_sheet
from gateway.datasets.table_layout import ONE_COLUMN, guess_separator, split_line
from policies.errors import BadRequest
from policies.items.values import parse_number

HEADINGS = (*QUERY_HEADINGS, "queries", "top_queries", "search_terms", "keyword", "term")
COLUMNS = {
    "frequency": (*OPTIONAL["frequency"], "count", "total_searches", "volume"),
    "locale": OPTIONAL["locale"],
}
DOUBTFUL_HEADINGS = {"search", "keyword", "keywords", "term"}
"""Below the first line, these are more likely queries."""
ITEM_HEADINGS = (
    *("label", *LABEL_HEADINGS, *ITEM_COLUMNS["id"]),
    *("price", "brand", "description", "product_title", "product_name"),
)
"""A table or an object that has one of these, and no query, is about products."""
NO_QUERY_COLUMN = 'no column is named "query"; name it so, or write only one query on each line'
MAX_LINES_ABOVE_HEADING = 5
_FENCE = re.compile(r"\s*(```|~~~)")
_JSON_TEXTS = re.compile(r'\s*\[\s*["\]]')
_CODE = re.compile(r"\S*\d\S*")
_LIST_MARK = re.compile(r"([-*•]|\d+[.)])\s+")


class ListedQuery(NamedTuple):
    query: str
    locale: str | None = None
    frequency: float | None = None


def is_json_list(file: DataFile) -> bool:
    """Whether it is JSON of texts, or of objects that have queries and no candidates."""
    if not file.is_workbook and _JSON_TEXTS.match("".join(islice(file.lines(), 5))):
        return True
    return is_json(file) and all(
        "candidates" not in one and isinstance(_first_value(one, (*TOPIC_KEYS, *HEADINGS)), str)
        for _, one in json_objects(file)
    )


def read_query_list(file: DataFile) -> list[ListedQuery]:
    if is_json(file := _without_markup(file)):
        listed = list(_from_json(file))
    elif sheet := _table(file):
        listed = list(_from_table(sheet))
    else:
        listed = _from_lines(file)
    if not (listed := [one for one in listed if one.query.strip()]):
        raise file.error("the file has no query; write one on each line")
    return listed


def _without_markup(file: DataFile) -> DataFile:
    """Blank `//` comments, and whatever Markdown's code fences do not enclose."""
    lines = [] if file.is_workbook else list(file.lines())
    fences = sum(bool(_FENCE.match(line)) for line in lines)
    if not (fences or any(line.startswith("//") for line in lines)):
        return file
    kept, is_inside = [], False
    for line in lines:
        is_inside ^= (is_fence := bool(_FENCE.match(line)))
        # A single fence may be a closing one.
        is_data = (is_inside or fences < 2) and not (is_fence or line.startswith("//"))
        kept.append(line if is_data else "\n")
    return DataFile("".join(kept).encode(), file.path)


def _about_items(headings: Iterable[str]) -> bool:
    return not set(map(heading_key, ITEM_HEADINGS)).isdisjoint(map(heading_key, headings))


def _from_json(file: DataFile) -> Iterator[ListedQuery]:
    for line, one in json_objects(file):
        if "candidates" in one:
            raise file.error("remove the comments and code fences around the JSON", line)
        keys = ("query", *HEADINGS) if _about_items(one) else (*TOPIC_KEYS, *HEADINGS)
        if not isinstance(query := _first_value(one, keys), str):
            raise file.error('the object has no text named "query"', line)
        count, locale = (_first_value(one, (name, *others)) for name, others in COLUMNS.items())
        try:
            frequency = read_number(count, "frequency") if count else None
        except BadRequest as error:
            raise file.error(str(error), line) from None
        yield ListedQuery(query, str(locale or "").strip() or None, frequency or None)


def _first_value(record: dict[str, Any], keys: Iterable[str]) -> Any:
    """Keys match as a table's headings do."""
    values = {heading_key(key): value for key, value in record.items() if value is not None}
    return next((values[key] for key in map(heading_key, keys) if key in values), None)


def _table(file: DataFile) -> Sheet | None:
    """None for one column, or where a query such as "search" could pass for the heading."""
    with suppress(MissingColumns):
        sheet = open_sheet(file, {"query": HEADINGS}, COLUMNS)
        is_sure = heading_key(sheet.headings["query"]) not in DOUBTFUL_HEADINGS
        if len(sheet.headings) > 1 or (sheet.others and is_sure):
            return sheet
    return None


def _from_table(sheet: Sheet) -> Iterator[ListedQuery]:
    rows = item_rows(sheet, "query")
    frequencies = read_numbers(sheet, rows, "frequency", {})
    for _, cells in rows:
        frequency = frequencies.get(cells.get("frequency", ""))
        yield ListedQuery(cells["query"], cells.get("locale") or None, frequency)


def _from_lines(file: DataFile) -> list[ListedQuery]:
    if file.is_workbook:
        records = [record for sheet in file.worksheets().values() for record in sheet]
        rows = [split_line(record, ",") for record in records]
    else:
        if _JSON_TEXTS.match(text := "".join(file.lines())):
            try:
                return list(map(ListedQuery, msgspec.json.decode(text, type=list[str])))
            except msgspec.DecodeError as error:
                raise file.error(f"the file is no JSON list of queries: {error}") from None
        rows = _split([line for line in file.lines() if line.strip() and line[:2] != "# "])
    rows = [cells for row in rows if (cells := list(filter(None, row)))]
    above = _heading_lines(rows)
    is_wide = 2 * sum(not _is_one_query(row) for row in rows[above:]) > len(rows) - above
    if is_wide or any(len(row) > 1 and _about_items(row) for row in rows[: above + 1]):
        raise file.error(NO_QUERY_COLUMN)
    listed = list(map(_from_cells, rows[above:]))
    if all(_LIST_MARK.match(one.query) for one in listed):
        return [one._replace(query=_LIST_MARK.sub("", one.query, count=1)) for one in listed]
    return listed


def _split(lines: list[str]) -> list[list[str]]:
    """A comma may be a query's own, so lines are split only to part ids or counts from queries."""
    if (separator := guess_separator(lines[:100], ())) == "\t":
        return [[split_line(cell, ONE_COLUMN)[0] for cell in line.split("\t")] for line in lines]
    rows = [split_line(line, separator) for line in lines]
    worded = any(sum(bool(cell) and not is_number(cell) for cell in row) > 1 for row in rows[1:])
    is_table = len(rows) > 1 and len(set(map(len, rows[1:]))) == 1 and len(rows[0]) == len(rows[1])
    return [split_line(line, ONE_COLUMN) for line in lines] if worded and not is_table else rows


def _heading_lines(rows: list[list[str]]) -> int:
    """How many rows stand above the first query."""
    known = set(map(heading_key, ("query", *HEADINGS)))
    for at, row in enumerate(rows[: MAX_LINES_ABOVE_HEADING + 1]):
        if heading_key(row[0]) in (known - DOUBTFUL_HEADINGS if at else known):
            return at + 1
    counted = [len(row) > 1 and any(map(is_number, row)) for row in rows]
    return int(len(rows) > 1 and len(rows[0]) > 1 and not counted[0] and all(counted[1:]))


def _is_one_query(cells: list[str]) -> bool:
    """Whether the row holds at most an id, a query and its count."""
    before = cells[:-2] if is_number(cells[-1]) else cells[:-1]
    if before and is_number(cells[-1]) and is_number(cells[-2]) and not is_number(before[-1]):
        return False  # A query and several figures.
    return not before or (len(before) == 1 and bool(_CODE.fullmatch(before[0])))


def _from_cells(cells: list[str]) -> ListedQuery:
    """A query and its count, or an id and its query."""
    if len(cells) > 1 and is_number(cells[-1]):
        return ListedQuery(cells[-2], None, parse_number(cells[-1], "."))
    return ListedQuery(cells[-1])
