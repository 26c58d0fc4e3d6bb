"""Products that someone pastes or uploads: JSON, a spreadsheet's rows, or a title a line."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from gateway.console.products import (
    SAMPLED,
    as_candidate,
    columns_of,
    guess_id,
    guess_title,
    known_headings,
    scored_fields,
    titles_of,
)
from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import field_names, item_rows, read_candidates
from gateway.datasets.spreadsheets import MAX_HEADER_LINE, Layout, Sheet
from gateway.datasets.table_layout import (
    ONE_COLUMN,
    Separator,
    guess_header_line,
    guess_separator,
    split_line,
)
from policies.errors import BadRequest, ConfigError
from policies.items.fields import TEXT_FIELDS, as_text, lookup
from policies.items.ranking import Item
from policies.policy import Policy
from policies.request.candidates import MAX_CANDIDATES, identify
from policies.request.json_body import read_object
from policies.request.rank_request import read_request
from policies.request.search_responses import SOURCES

SPARE_ROWS = 100  # For notes, units and totals.
MAX_UNPACKED_BYTES = 32 * 2**20
PREVIEWED = 5
OPENING_LINES = 10
MAX_OPENING_LENGTH = 60
NO_PRODUCTS = "There are no products in it; give JSON, CSV, or one title a line."
_JSON = re.compile(r'\s*(\[\s*(\{|"|\]\s*$)|\{\s*["}])')  # "[Sale] Mug" is a title.
_AROUND_JSON = re.compile(r"^(```|//).*", re.MULTILINE)  # A Markdown fence, or a comment.


class Choices(BaseModel):
    """How to read an upload. What is left out is guessed."""

    encoding: str | None = None
    worksheet: str | None = None
    separator: Separator | None = None
    header: NonNegativeInt | None = None
    """The header's line, or 0 for none."""
    title: str | None = None
    id: str | None = None
    """A column, or "" for none."""
    retrieve: bool | None = None
    """Whether it is a catalogue to search, and not one search's results."""


@dataclass
class Upload:
    """All that could be read. With a `problem`, it still offers the choices that may solve it."""

    chosen: Choices
    """With the guesses filled in. One that does not apply to this kind of file is None."""
    problem: str | None = None
    worksheets: list[str] = field(default_factory=list)
    opening: list[str] = field(default_factory=list)
    """The first lines, among which the header is chosen."""
    columns: list[str] = field(default_factory=list)
    title_field: str | None = None
    """The candidates' field that holds the title."""
    left_out: list[int] = field(default_factory=list)
    """Lines that are no products: notes, units and totals."""
    query: str = ""
    candidates: list[dict[str, Any]] = field(default_factory=list)
    preview: list[dict[str, Any]] = field(default_factory=list)
    """The first products, as text."""


def read_upload(
    saved: bytes, policy: Policy, choices: Choices | None = None, named: Collection[str] = ()
) -> Upload:
    """`named` are fields that published rules read. Headings take their spelling too."""
    upload = Upload(choices.model_copy() if choices else Choices())
    try:
        items = _read(saved, policy, upload, policy.fields_read().union(named))
        upload.candidates = list(map(as_candidate, items))
        upload.preview = _preview(items[:PREVIEWED], policy, upload)
    except ConfigError as error:
        first = error.mistakes[0]
        parts = f"line {first.line}" if first.line else "", first.place, first.message
        upload.problem = ": ".join(filter(None, parts))
    except BadRequest as error:
        upload.problem = str(error)
    return upload


def _preview(items: list[Item], policy: Policy, upload: Upload) -> list[dict[str, Any]]:
    columns, shown = columns_of(items), (upload.title_field, upload.chosen.title)
    return [
        {
            "title": title,
            "id": str(items[at].id),
            "fields": {name: texts[at] for name, texts in columns.items() if name not in shown},
        }
        for at, title in enumerate(titles_of(items, policy, upload.title_field))
    ]


def _read(saved: bytes, policy: Policy, upload: Upload, named: Collection[str]) -> list[Item]:
    chosen = upload.chosen
    file = DataFile(saved, None, chosen.encoding or "utf-8", MAX_UNPACKED_BYTES)
    lines = _worksheet(file, upload) if file.is_workbook else _text(file, chosen)
    if not file.is_workbook and _JSON.match(text := _AROUND_JSON.sub("", "".join(lines))):
        items = _from_json(text, policy, upload)
    else:
        items = _items({"candidates": _from_table(file, lines, policy, upload, named)}, policy)
    if chosen.retrieve is None:
        chosen.retrieve = not any(item.first_score is not None or item.ranks for item in items)
    return items


def _items(sent: dict[str, Any], policy: Policy) -> list[Item]:
    items = read_request({"query": ""} | sent, policy.id_field).candidates
    if not items:
        raise BadRequest(NO_PRODUCTS)
    if policy.id_field:
        identify(items, policy.id_field)
    return items


def _text(file: DataFile, chosen: Choices) -> list[str]:
    chosen.encoding = chosen.encoding or "utf-8"
    try:
        return list(file.lines())
    except ConfigError:
        raise BadRequest(
            f"The file is not {chosen.encoding.upper()} text. Choose its encoding: Excel saves "
            'plain CSV in that of your region, and "Unicode text" as UTF-16.'
        ) from None


def _worksheet(file: DataFile, upload: Upload) -> list[str]:
    """The chosen worksheet's records, or else the longest one's."""
    sheets, chosen = file.worksheets(), upload.chosen
    upload.worksheets = list(sheets)
    if chosen.worksheet not in sheets:
        chosen.worksheet = max(sheets, key=lambda name: len(sheets[name]), default=None)
    return sheets.get(chosen.worksheet or "", [])


def _from_json(text: str, policy: Policy, upload: Upload) -> list[Item]:
    chosen, sent = upload.chosen, _parse(text.strip())
    if isinstance(sent, list):
        items = _items({"candidates": sent}, policy)
    else:
        items = _items(sent if sent.keys() & set(SOURCES) else {"search_response": sent}, policy)
        upload.query = as_text(sent.get("query"))
        chosen.retrieve = bool(chosen.retrieve)
    columns = columns_of(items)
    upload.columns = list(columns)
    if chosen.title not in columns:
        chosen.title = guess_title(columns, policy)
    if chosen.id != "" and chosen.id not in columns:
        chosen.id = "" if any(item.has_id for item in items) else guess_id(columns) or ""
    if chosen.title:
        upload.title_field = _field_for_title(chosen.title, policy)
    for item in items:
        if chosen.id and (own := as_text(lookup(item.fields, chosen.id))):
            item.id, item.has_id = own, True
        if chosen.title and upload.title_field and upload.title_field != chosen.title:
            item.fields[upload.title_field] = as_text(lookup(item.fields, chosen.title))
    return items


def _parse(text: str) -> Any:
    """Parse JSON, or JSON Lines as a list."""
    if re.match(r"\{.*\}\s*\n\s*\{", text):
        text = "[" + re.sub(r"\s*\n\s*", ",", text) + "]"
    if text.startswith("["):
        return read_object(f'{{"candidates":{text}}}'.encode())["candidates"]
    return read_object(text.encode())


def _field_for_title(name: str, policy: Policy) -> str:
    """A title goes under a name that the policy scores: its own, if that is one."""
    scored = scored_fields(policy) or TEXT_FIELDS
    return name if name in scored or name.partition(".")[0] in scored else scored[0]


def _from_table(
    file: DataFile, lines: list[str], policy: Policy, upload: Upload, named: Collection[str]
) -> list[dict[str, Any]]:
    chosen, layout = upload.chosen, _layout(file, lines, named, upload)
    if chosen.separator == ONE_COLUMN:  # Quoted, so that a title's own quotes stay text.
        cells = (split_line(line, ONE_COLUMN)[0].replace('"', '""') for line in lines)
        lines = [f'"{cell}"\n' for cell in cells]
    sheet = Sheet(file, iter(lines), {}, {}, layout)
    rows = list(islice(sheet, MAX_CANDIDATES + SPARE_ROWS))
    if not rows:
        raise BadRequest(NO_PRODUCTS)

    columns = {name: [row.cells[name] for row in rows[:SAMPLED]] for name in sheet.others}
    upload.columns = list(columns)
    if chosen.title not in columns:
        chosen.title = guess_title(columns, policy)
    if chosen.title is None:
        raise BadRequest("No column holds words; choose the one with the titles.")
    if chosen.id != "" and chosen.id not in columns:
        chosen.id = guess_id(columns) if len(columns) > 1 else None
    if chosen.id in (None, chosen.title):
        chosen.id = ""

    names = field_names(sheet.others, named)
    upload.title_field = _field_for_title(names[chosen.title], policy)
    score = next((heading for heading, name in names.items() if name == "score"), None)
    # Columns go by their fields' names from here, so that none can be mistaken for the id.
    reserved = {upload.title_field, "id"}
    names = {
        column: f"other_{name}" if name in reserved else name for column, name in names.items()
    }
    names |= {chosen.title: upload.title_field} | ({chosen.id: "id"} if chosen.id else {})
    sheet.headings = {name: column for column, name in names.items()}
    rows = [row._replace(cells={names[one]: row.cells[one] for one in columns}) for row in rows]
    kept = item_rows(rows, upload.title_field) if len(rows) < MAX_CANDIDATES + SPARE_ROWS else rows
    notes = [at + 1 for at, line in enumerate(lines[: layout.skipped]) if re.search(r"\w", line)]
    upload.left_out = notes + sorted({row.line for row in rows} - {row.line for row in kept})
    fields = {name: name for column, name in names.items() if column not in (chosen.id, score)}
    return read_candidates(sheet, kept, fields, text_column=upload.title_field)


def _layout(file: DataFile, lines: list[str], named: Collection[str], upload: Upload) -> Layout:
    chosen, head, known = upload.chosen, lines[:MAX_HEADER_LINE], known_headings(named)
    if not file.is_workbook and chosen.separator is None:
        chosen.separator = guess_separator(head, known)
    separator = "," if file.is_workbook else chosen.separator or ONE_COLUMN
    rows = [split_line(line, separator) for line in head]
    if not any(map(any, rows)):
        raise BadRequest(NO_PRODUCTS)
    if chosen.header is None or (chosen.header and not any(map(any, rows[chosen.header - 1 :]))):
        chosen.header = guess_header_line(rows, known)
    shown = rows[: max(OPENING_LINES, chosen.header)]
    upload.opening = [", ".join(filter(None, row))[:MAX_OPENING_LENGTH] for row in shown]
    if chosen.header:
        return Layout(chosen.header - 1, separator or "\t")
    headings = [f"Column {number + 1}" for number in range(max(map(len, rows)))]
    return Layout(0, separator or "\t", headings)
