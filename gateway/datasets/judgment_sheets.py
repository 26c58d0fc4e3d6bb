"""Turns a table of judgments, a row for each query and item, into JSON Lines' records."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import (
    ITEM_COLUMNS,
    field_names,
    item_rows,
    read_candidates,
    read_numbers,
)
from gateway.datasets.spreadsheets import Row, Sheet, heading_key, open_sheet

# A column under one of these never becomes a field, even beside the one that is the label.
LABEL_HEADINGS = ("esci_label", "judgment", "judgement", "relevance", "rel", "grade")
REQUIRED = {
    "query": ("query_text", "search_query", "search_term", "search", "keywords"),
    "label": (*LABEL_HEADINGS, "rating"),
}
OPTIONAL = {
    "query_id": ("qid",),
    **ITEM_COLUMNS,
    "position": ("rank",),
    "frequency": ("query_frequency", "searches", "search_volume"),
    "locale": ("product_locale",),
    "judged": (),
}
LABEL_WORDS = {
    word: float(gain)
    for gain, spellings in [
        (3, "e exact"),
        (2, "s substitute"),
        (1, "c complement relevant yes true"),
        (0, "i irrelevant notrelevant no false"),
    ]
    for word in spellings.split()
}


def read_sheet(file: DataFile, fields: Collection[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each query's first line, and its record."""
    sheet = open_sheet(file, REQUIRED, OPTIONAL)
    rows = item_rows(sheet, "query")
    labels = read_numbers(sheet, rows, "label", LABEL_WORDS)
    positions = read_numbers(sheet, rows, "position", {})
    frequencies = read_numbers(sheet, rows, "frequency", {})
    label_keys = set(map(heading_key, LABEL_HEADINGS))
    others = [heading for heading in sheet.others if heading_key(heading) not in label_keys]
    candidates = read_candidates(sheet, rows, field_names(others, fields))
    by_line = {row.line: candidate for row, candidate in zip(rows, candidates, strict=True)}
    for group in _by_query(sheet, rows):
        line, first = group[0]
        group.sort(key=lambda row: positions.get(row.cells.get("position", ""), math.inf))
        given = (frequencies.get(cells.get("frequency", "")) for _, cells in group)
        record = {
            "id": first.get("query_id"),
            "query": first["query"],
            "locale": first.get("locale") or None,
            "frequency": next((one for one in given if one is not None), None),
            "candidates": [by_line[at] | {"label": labels.get(row["label"])} for at, row in group],
        }
        yield line, record


def _by_query(sheet: Sheet, rows: list[Row]) -> Collection[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        query = row.cells["query"]
        if not query:
            raise sheet.error("the cell is empty; give it on every row", row.line, "query")
        group = groups.setdefault(row.cells.get("query_id") or (query, row.cells.get("locale")), [])
        if group and group[0].cells["query"] != query:
            message = f"line {group[0].line} gives this id to another query"
            raise sheet.error(message, row.line, "query_id")
        group.append(row)
    # Drop groups with no label at all: queries that nobody has judged, and notes under the table.
    return [group for group in groups.values() if any(cells["label"] for _, cells in group)]
