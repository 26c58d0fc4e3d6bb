"""Turns a table of judgments, a row for each query and item, into JSON Lines' records."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any, cast

from gateway.datasets.exact_cells import stamped_cells
from gateway.datasets.files import DataFile
from gateway.datasets.labels import LABEL_WORDS, label_source
from gateway.datasets.sheet_fields import (
    ITEM_COLUMNS,
    field_names,
    item_rows,
    read_candidates,
    read_numbers,
)
from gateway.datasets.spreadsheets import (
    MissingColumns,
    Row,
    Sheet,
    heading_key,
    open_sheet,
    unescape,
)
from policies.items.identifiers import IDENTIFIER_FIELDS

QUERY_HEADINGS = ("query_text", "search_query", "search_term", "search", "keywords")
LABEL_HEADINGS = ("esci_label", "judgment", "judgement", "relevance", "rel", "grade")
QUERY = {"query": QUERY_HEADINGS}
QUERY_ID = {"query_id": ("qid",)}
LABEL = {"label": (*LABEL_HEADINGS, "rating")}
OPTIONAL = {
    **QUERY_ID,
    **ITEM_COLUMNS,
    "position": ("doc_position", "rank", "result_position", "original_position", "original_rank"),
    "frequency": ("query_frequency", "searches", "search_volume"),
    "locale": ("product_locale",),
    "judged": (),
    "label_source": (),
    "label_stamp": (),
    "needs_label": (),
}
QUEPID_HEADINGS = ("team_name", "case_name", "case_id", "snapshot_name", "snapshot_time")
# A column under one of these never becomes a field, even beside the one that is the label.
NO_FIELDS = set(map(heading_key, ("label", *LABEL_HEADINGS, *QUEPID_HEADINGS)))
OWN_CODES = ("sku", "asin")
"""Ids that an item may well have beside its `id`."""
REQUEST_COLUMN = re.compile(r"(attributes|user\.attributes)\.(.+)")
UNRATED = ("undefined", "null")


def read_sheet(
    file: DataFile, fields: Collection[str], dates: Collection[str] = (), *, labelled: bool = True
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each query's first line, and its record. A table of results is not `labelled`."""
    sheet = _open(file, labelled)
    key = "query" if "query" in sheet.headings else "query_id"
    rows = item_rows(sheet, key)
    if from_judge := "label_stamp" in sheet.headings:
        for _, cells in rows:
            cells.update({name: unescape(text) for name, text in cells.items()})
            cells.update(stamped_cells(cells["label_stamp"]))
    groups = _by_query(sheet, rows, key)
    others = [heading for heading in sheet.others if heading_key(heading) not in NO_FIELDS]
    id_heading = sheet.headings.get("id", "")
    if not from_judge and (product := _product_column(sheet, groups)):
        others.remove(id_heading := product)
        for _, cells in rows:
            cells["id"] = cells[product]
    source = _source_column(sheet, rows)
    of_request = [heading for heading in others if REQUEST_COLUMN.fullmatch(heading)]
    others = [heading for heading in others if heading not in (source, *of_request)]
    names = field_names(others, fields) | {heading: heading for heading in of_request}

    id_name = _id_as_field(id_heading, fields)
    labels = _read_labels(sheet, rows)
    positions = read_numbers(sheet, rows, "position", {})
    frequencies = read_numbers(sheet, rows, "frequency", {})
    candidates: dict[int, dict[str, Any]] = {}
    for row, one in zip(rows, read_candidates(sheet, rows, names, dates=dates), strict=True):
        one["label"] = labels.get(row.cells.get("label", ""))
        one["source"] = label_source(row.cells[source]) if source else None
        one["judged"] = heading_key(row.cells.get("judged", "")) not in ("false", "no", "0")
        one["label_stamp"] = row.cells.get("label_stamp")
        if id_name and one["id"]:
            one["fields"] = {id_name: one["id"]} | cast(dict[str, Any], one["fields"])
        candidates[row.line] = one
    for group in groups:
        line, first = group[0]
        group.sort(key=lambda row: positions.get(row.cells.get("position", ""), math.inf))
        given = (frequencies.get(cells.get("frequency", "")) for _, cells in group)
        listed = [candidates[at] for at, _ in group]
        record = {
            "id": first.get("query_id") or None,
            "locale": first.get("locale") or None,
            "frequency": next((one for one in given if one is not None), None),
            **_take_attributes(listed, of_request),
            # A row with a query alone is a note, or a query that found nothing.
            "candidates": [one for one in listed if _is_item(one)],
        }
        if record["candidates"]:
            yield line, record | ({"query": first["query"]} if key == "query" else {})


def read_catalogue(
    file: DataFile, wanted: Collection[str], fields: Collection[str], dates: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the id and the fields of each row of a wanted item."""
    sheet = open_sheet(file, {"id": ITEM_COLUMNS["id"]}, {})
    columns = ["id", *_id_columns(sheet)]
    rows = [row for row in sheet if any(row.cells[column] in wanted for column in columns)]
    key = max(columns, key=lambda column: sum(cells[column] in wanted for _, cells in rows))
    names = field_names([heading for heading in sheet.others if heading != key], fields)
    items = read_candidates(sheet, rows, names, dates=dates)
    id_name = _id_as_field(sheet.headings.get(key, key), fields)
    for (_, cells), one in zip(rows, items, strict=True):
        own = {id_name: cells[key]} if id_name else {}
        yield cells[key], own | cast(dict[str, Any], one["fields"])


def _id_as_field(heading: str, fields: Collection[str]) -> str | None:
    """The field that the column of ids is too, where serving reads one such as `sku`."""
    read = {heading_key(name): name for name in (*IDENTIFIER_FIELDS, *fields) if name != "id"}
    return read.get(heading_key(heading))


def _open(file: DataFile, labelled: bool) -> Sheet:
    """Open a table that has its queries' texts or, failing that, their ids."""
    rest = LABEL if labelled else {"id": ITEM_COLUMNS["id"]}
    optional = {name: synonyms for name, synonyms in OPTIONAL.items() if name not in rest}
    try:
        return open_sheet(file, QUERY | rest, optional)
    except MissingColumns as error:
        try:
            return open_sheet(file, QUERY_ID | rest, optional)
        except MissingColumns:
            raise error from None


def _is_item(candidate: dict[str, Any]) -> bool:
    return bool(candidate["id"] or candidate["fields"]) or candidate["label"] is not None


def _read_labels(sheet: Sheet, rows: list[Row]) -> dict[str, float | str]:
    """Words stay words, as it takes the whole file to tell their scale."""
    rated = [row for row in rows if row.cells.get("label") not in UNRATED]
    numbers = read_numbers(sheet, rated, "label", LABEL_WORDS)
    return {
        text: text if heading_key(text) in LABEL_WORDS else one for text, one in numbers.items()
    }


def _take_attributes(candidates: list[dict[str, Any]], headings: list[str]) -> dict[str, Any]:
    """Move columns such as `attributes.category` from the items to the request."""
    found: dict[str, dict[str, Any]] = {}
    for heading in headings:
        values = [one["fields"].pop(heading) for one in candidates if heading in one["fields"]]
        if values and (parts := REQUEST_COLUMN.fullmatch(heading)):
            found.setdefault(parts[1], {})[parts[2]] = values[0]
    of_user = found.pop("user.attributes", None)
    return {**found, "user": {"attributes": of_user}} if of_user else found


def _source_column(sheet: Sheet, rows: list[Row]) -> str | None:
    """The column that says who gave each label. One called `source` may be the item's own."""
    named = [heading for heading in sheet.others if heading_key(heading) == "source"]
    for column in ["label_source"] if "label_source" in sheet.headings else named:
        filled = [row for row in rows if row.cells[column]]
        strange = [row for row in filled if not label_source(row.cells[column])]
        if column == "label_source" or 2 * len(strange) <= len(filled):
            for line, cells in strange:
                message = f'"{cells[column][:40]}" is not person, model or clicks'
                raise sheet.error(message, line, column)
            return column
    return None


def _id_columns(sheet: Sheet) -> list[str]:
    """The further columns that could hold the item's id, the likeliest first."""
    by_key = {heading_key(heading): heading for heading in sheet.others}
    return [by_key[key] for key in map(heading_key, ITEM_COLUMNS["id"]) if key in by_key]


def _product_column(sheet: Sheet, groups: Collection[list[Row]]) -> str | None:
    """The column of the item's id, where the one called `id` only numbers the rows."""
    columns = _id_columns(sheet)
    if not columns or heading_key(sheet.headings["id"]) != "id":
        return None
    column = columns[0]
    pairs = [(cells["id"], cells[column]) for group in groups for _, cells in group if cells["id"]]
    ids = {own for own, _ in pairs}
    if not all(product for _, product in pairs):
        return None
    if len(ids) < len(pairs):  # An item's id always comes with the same product.
        return column if len(set(pairs)) > len(ids) else None
    counts_rows = any(ids == {str(at + start) for at in range(len(ids))} for start in (0, 1))
    # Variants have ids of their own, and share their product's.
    tells_apart = all(len({cells[column] for _, cells in one}) == len(one) for one in groups)
    return column if counts_rows or (tells_apart and heading_key(column) not in OWN_CODES) else None


def _by_query(sheet: Sheet, rows: list[Row], key: str) -> Collection[list[Row]]:
    groups: dict[object, list[Row]] = {}
    of_request = ["locale", *filter(REQUEST_COLUMN.fullmatch, sheet.others)]
    for row in rows:
        query = row.cells[key]
        if not query:
            raise sheet.error("the cell is empty; give it on every row", row.line, key)
        request = (query, *map(row.cells.get, of_request))
        group = groups.setdefault(row.cells.get("query_id") or request, [])
        if group and group[0].cells[key] != query:
            message = f"line {group[0].line} gives this id to another query"
            raise sheet.error(message, row.line, "query_id")
        group.append(row)
    return groups.values()
