"""Candidates that someone pastes or uploads: JSON, a spreadsheet's rows, or a title a line."""

from itertools import islice
from pathlib import Path
from typing import Any

import policies
from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import (
    ITEM_COLUMNS,
    field_names,
    item_rows,
    read_candidates,
)
from gateway.datasets.spreadsheets import SEPARATORS, Sheet, open_sheet
from policies.errors import BadRequest, ConfigError
from policies.items.fields import TEXT_FIELDS
from policies.policy import Policy
from policies.request.candidates import MAX_CANDIDATES, identify
from policies.request.json_body import read_object
from policies.request.rank_request import read_request
from policies.request.search_responses import SOURCES

DEMO_CATALOGUE = Path(policies.__file__).parent / "examples" / "catalogue.json"
SPARE_ROWS = 100  # For notes, units and totals.
MAX_NUMERIC_ID_DIGITS = 15  # JavaScript would round a longer id.
MAX_UNPACKED_BYTES = 32 * 2**20
TEXT_HEADINGS = [f"{prefix}{name}" for name in TEXT_FIELDS for prefix in ("", "product_", "item_")]


def read_upload(saved: bytes, policy: Policy) -> dict[str, Any]:
    """Return the candidates as `/v1/rank` takes them, and the query of a whole request."""
    try:
        file = DataFile(saved, max_bytes=MAX_UNPACKED_BYTES)
        text = "" if file.is_workbook else "".join(file.lines())
        is_json = text.lstrip().startswith(("[", "{"))
        sent = _from_json(text) if is_json else {"candidates": _from_rows(file, text, policy)}
    except ConfigError as error:
        first = error.mistakes[0]
        parts = f"line {first.line}" if first.line else "", first.place, first.message
        raise BadRequest(": ".join(filter(None, parts))) from None
    request = read_request({"query": ""} | sent, policy.id_field)
    if not request.candidates:
        raise BadRequest("There are no products in it; give JSON, CSV, or one title a line.")
    if policy.id_field:
        identify(request.candidates, policy.id_field)
    return {
        "query": request.query,
        "candidates": [
            {
                "id": str(item.id) if len(str(item.id)) > MAX_NUMERIC_ID_DIGITS else item.id,
                "fields": item.fields,
                "score": item.first_score,
                "ranks": item.ranks,
                "embedding": item.embedding and item.embedding.tolist(),
            }
            for item in request.candidates
        ],
    }


def _from_json(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("["):
        return read_object(f'{{"candidates":{text}}}'.encode())
    sent = read_object(text.encode())
    return sent if sent.keys() & set(SOURCES) else {"search_response": sent}


def _from_rows(file: DataFile, text: str, policy: Policy) -> list[Any]:
    scored = [name for stage in policy.all_stages() for name in stage.scored_fields()]
    required = {"title": list(dict.fromkeys([*TEXT_HEADINGS[1:], *scored]))}
    try:
        sheet = open_sheet(file, required, ITEM_COLUMNS)
    except ConfigError:
        titles = [line.strip() for line in text.splitlines() if line.strip()]
        if file.is_workbook or _is_table(titles):
            raise
        return [{"title": title} for title in titles]
    return _products(sheet, policy)


def _is_table(lines: list[str]) -> bool:
    """Tell whether most lines have a separator. A comma before a space is a title's own."""
    tight = [line.replace(", ", "") for line in lines]
    return any(2 * sum(mark in line for line in tight) > len(lines) for mark in SEPARATORS)


def _products(sheet: Sheet, policy: Policy) -> list[dict[str, Any]]:
    rows = list(islice(sheet, MAX_CANDIDATES + SPARE_ROWS))
    if len(rows) < MAX_CANDIDATES + SPARE_ROWS:  # Or else there are too many in any case.
        rows = item_rows(rows, "title")
    text_heading = sheet.headings["title"]
    names = field_names([text_heading, *sheet.others], policy.fields_read())
    names = {"title": names.pop(text_heading), **names}
    return read_candidates(sheet, rows, names, text_column="title")
