"""Judgments in a spreadsheet, a row for each query and item, as the records of JSON Lines."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gateway.datasets.sheet_fields import field_names, field_reader, item_rows, numbers_in
from gateway.datasets.spreadsheets import Row, Sheet, heading_key

# A column under one of these never becomes a field, even beside the one that is the label.
LABEL_HEADINGS = ("esci_label", "judgment", "judgement", "relevance", "rel", "grade")
REQUIRED = {
    "query": ("query_text", "search_query", "search_term", "search", "keywords"),
    "label": (*LABEL_HEADINGS, "rating"),
}
OPTIONAL = {
    "query_id": ("qid",),
    "id": ("item_id", "product_id", "doc_id", "document_id", "docno", "sku", "asin"),
    "position": ("rank",),
    "score": (),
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


def read_sheet(
    path: Path, lines: Iterator[str], fields: Collection[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each query's first line, and its record."""
    sheet = Sheet(path, lines, REQUIRED, OPTIONAL)
    rows = item_rows(sheet, "query")
    labels = numbers_in(sheet, rows, "label", LABEL_WORDS)
    positions, scores, frequencies = (
        numbers_in(sheet, rows, column, {}) for column in ("position", "score", "frequency")
    )
    label_keys = set(map(heading_key, LABEL_HEADINGS))
    others = [heading for heading in sheet.others if heading_key(heading) not in label_keys]
    fields_of = field_reader(sheet, rows, field_names(others, fields))
    for group in _by_query(sheet, rows):
        line, first = group[0]
        group.sort(key=lambda row: positions.get(row.cells.get("position", ""), math.inf))
        candidates = [
            {
                "id": cells.get("id") or None,
                "label": labels.get(cells["label"]),
                "score": scores.get(cells.get("score", "")),
                "fields": fields_of(cells),
            }
            for _, cells in group
        ]
        given = (frequencies.get(cells.get("frequency", "")) for _, cells in group)
        record = {
            "id": first.get("query_id"),
            "query": first["query"],
            "locale": first.get("locale") or None,
            "frequency": next((one for one in given if one is not None), None),
            "candidates": candidates,
        }
        yield line, record


def _by_query(sheet: Sheet, rows: list[Row]) -> Collection[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        query = row.cells["query"]
        if not query:
            raise sheet.mistake(row.line, "query", "the cell is empty; give it on every row")
        group = groups.setdefault(row.cells.get("query_id") or (query, row.cells.get("locale")), [])
        if group and group[0].cells["query"] != query:
            message = f"line {group[0].line} gives this id to another query"
            raise sheet.mistake(row.line, "query_id", message)
        group.append(row)
    # A query that nobody has begun to judge says nothing, and neither does a note under the table.
    return [group for group in groups.values() if any(cells["label"] for _, cells in group)]
