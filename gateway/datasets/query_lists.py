"""Reads a list of queries that has no candidates: plain lines, a table or JSON."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import TOPIC_KEYS, is_json, json_objects
from gateway.datasets.judgment_sheets import OPTIONAL, QUERY_HEADINGS
from gateway.datasets.labels import read_number
from gateway.datasets.sheet_fields import item_rows, read_numbers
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
MAX_LINES_ABOVE_HEADING = 5
_LIST_MARK = re.compile(r"([-*•]|\d+[.)])\s+")


class ListedQuery(NamedTuple):
    query: str
    locale: str | None = None
    frequency: float | None = None


def is_json_list(file: DataFile) -> bool:
    """Whether it is JSON whose objects have queries and no candidates."""
    return is_json(file) and all(
        "candidates" not in one and any(isinstance(one.get(key), str) for key in TOPIC_KEYS)
        for _, one in json_objects(file)
    )


def read_query_list(file: DataFile) -> list[ListedQuery]:
    if is_json(file):
        listed = list(_from_json(file))
    elif sheet := _table(file):
        listed = list(_from_table(sheet))
    else:
        listed = _from_lines(file)
    if not (listed := [one for one in listed if one.query.strip()]):
        raise file.error("the file has no query; write one on each line")
    return listed


def _from_json(file: DataFile) -> Iterator[ListedQuery]:
    for line, one in json_objects(file):
        query = next(one[key] for key in TOPIC_KEYS if isinstance(one.get(key), str))
        try:
            frequency = one.get("frequency") and read_number(one["frequency"], "frequency")
        except BadRequest as error:
            raise file.error(str(error), line) from None
        yield ListedQuery(query, str(one.get("locale") or "") or None, frequency or None)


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
        with suppress(msgspec.DecodeError):
            return list(
                map(ListedQuery, msgspec.json.decode("".join(file.lines()), type=list[str]))
            )
        rows = _split([line for line in file.lines() if line.strip() and line[:2] != "# "])
    rows = [cells for row in rows if (cells := list(filter(None, row)))]
    listed = list(map(_from_cells, rows[_heading_lines(rows) :]))
    if all(_LIST_MARK.match(one.query) for one in listed):
        return [one._replace(query=_LIST_MARK.sub("", one.query, count=1)) for one in listed]
    return listed


def _split(lines: list[str]) -> list[list[str]]:
    """A comma may be a query's own, so lines are split only to part ids or counts from queries."""
    if (separator := guess_separator(lines[:100], ())) == "\t":
        return [[split_line(cell, ONE_COLUMN)[0] for cell in line.split("\t")] for line in lines]
    rows = [split_line(line, separator) for line in lines]
    worded = sum(sum(bool(cell) and not is_number(cell) for cell in row) > 1 for row in rows[1:])
    return [split_line(line, ONE_COLUMN) for line in lines] if worded else rows


def _heading_lines(rows: list[list[str]]) -> int:
    """How many rows stand above the first query."""
    known = set(map(heading_key, ("query", *HEADINGS)))
    for at, row in enumerate(rows[: MAX_LINES_ABOVE_HEADING + 1]):
        if heading_key(row[0]) in (known - DOUBTFUL_HEADINGS if at else known):
            return at + 1
    counted = [len(row) > 1 and any(map(is_number, row)) for row in rows]
    return int(len(rows) > 1 and len(rows[0]) > 1 and not counted[0] and all(counted[1:]))


def _from_cells(cells: list[str]) -> ListedQuery:
    """A query and its count, or an id and its query."""
    if len(cells) > 1 and is_number(cells[-1]):
        return ListedQuery(cells[-2], None, parse_number(cells[-1], "."))
    return ListedQuery(cells[-1])
