"""Writes topics as `eval` reads them: as JSON Lines, or as a sheet that people can fill in."""

from collections.abc import Collection, Iterator, Sequence
from io import BytesIO, StringIO
from itertools import count
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from gateway.datasets.exact_cells import stamp_cells
from gateway.datasets.judgment_sheets import NO_FIELDS
from gateway.datasets.spreadsheets import heading_key, keep_apostrophes, write_csv
from gateway.judging.topics import Pair, Topic, item_key, pairs_of
from gateway.storage.captures import write_capture
from gateway.training.ltr.discovery import flatten
from policies.items.fields import TEXT_FIELDS, as_text, lookup
from policies.run.context import RunOptions

SHEETS = (".csv", ".xlsx")
JSON_LINES = (".jsonl", ".ndjson", ".json")
MAX_CELL_LENGTH = 32_000  # Excel's limit.
_FIRST = ("needs_label", "query", "label")
_LAST = (
    "id",
    "position",
    "score",
    "query_id",
    "locale",
    "frequency",
    "label_source",
    "label_stamp",
)
_RESERVED = {*map(heading_key, (*_FIRST, *_LAST, "judged")), *NO_FIELDS}

Cell = str | float | None


def encode(topics: Sequence[Topic], suffix: str, top: float, fields: Collection[str] = ()) -> bytes:
    """`fields` are those that must keep their names in a sheet, where they come first."""
    _number(topics)
    if suffix not in SHEETS:
        return msgspec.json.Encoder().encode_lines([_record(topic, top) for topic in topics])
    header, rows = _table(topics, top, fields)
    rows = [[keep_apostrophes(one) if type(one) is str else one for one in row] for row in rows]
    if suffix == ".xlsx":
        return _workbook(header, rows)
    write_csv(stream := StringIO(newline=""), header, rows)
    return stream.getvalue().encode("utf-8-sig", errors="replace")


def _number(topics: Sequence[Topic]) -> None:
    """Give an id to each topic that has none of its own."""
    taken, seen = {topic.id for topic in topics}, {""}
    free = (str(number) for number in count(1) if str(number) not in taken)
    for topic in topics:
        topic.id = next(free) if topic.id in seen else topic.id
        seen.add(topic.id)


def _plain(number: float | None) -> float | None:
    return int(number) if number is not None and float(number).is_integer() else number


def _record(topic: Topic, top: float) -> dict[str, Any]:
    body = msgspec.json.decode(write_capture(topic.request, RunOptions()))
    body.pop("plain", None)
    candidates, ideal = body.pop("candidates"), list(topic.unretrieved)
    for item, written in zip(topic.request.candidates, candidates, strict=True):
        label = (opinions := topic.about(item)).label(top)
        written["label"] = label and _plain(label.value)
        notes = {"source": label and label.source, "label_stamp": opinions.stamp(top)}
        written |= {key: note for key, note in notes.items() if note}
        ideal += [label.value] if label else []
    extras = {"frequency": _plain(topic.frequency), "ideal_labels": topic.unretrieved and ideal}
    return {
        "id": topic.id,
        **body,
        **{key: one for key, one in extras.items() if one},
        "candidates": candidates,
    }


def field_columns(topics: Sequence[Topic], first: Collection[str]) -> tuple[list[str], list[str]]:
    """The fields that a sheet can hold, and those whose names it needs for its own columns."""
    items = [pair.item for pair in pairs_of(topics)]
    own = [
        name
        for name in (*TEXT_FIELDS, *first)
        if any(lookup(one.fields, name) is not None for one in items)
    ]
    columns: dict[str, str] = {}
    for name in (*own, *(name for item in items for name, _ in flatten(item.fields))):
        columns.setdefault(name.strip().casefold(), name)
    clash = [name for name in columns.values() if heading_key(name) in _RESERVED]
    return [name for key, name in columns.items() if key and name not in clash], clash


def _table(
    topics: Sequence[Topic], top: float, first: Collection[str]
) -> tuple[list[str], list[list[Cell]]]:
    """The rows that need a label come first, in an order that tells nothing of any ranking."""
    fields, _ = field_columns(topics, first)
    requests = {id(topic): dict(_request_cells(topic)) for topic in topics}
    of_request = list(dict.fromkeys(name for cells in requests.values() for name in cells))
    places = {id(topic): at for at, topic in enumerate(topics)}

    def needs_label(pair: Pair) -> bool:
        return pair.pooled and not pair.opinions.label(top)

    def order(pair: Pair) -> tuple[bool, int, int]:
        if needs_label(pair):
            return False, places[id(pair.topic)], xxh3_64_intdigest(item_key(pair.item).encode())
        return True, places[id(pair.topic)], pair.item.index

    def row(pair: Pair) -> list[Cell]:
        (topic, item), label = pair, pair.opinions.label(top)
        item_id = str(item.id) if item.has_id else None
        exact = stamp_cells(requests[id(topic)] | {"id": item_id, "query": topic.request.query})
        return [
            f"0 to {top:g}" if needs_label(pair) else None,
            topic.request.query,
            label and _plain(label.value),
            *(_cell(lookup(item.fields, name), name) for name in fields),
            *map(requests[id(topic)].get, of_request),
            item_id,
            item.index + 1,
            item.first_score,
            topic.id,
            topic.request.locale,
            _plain(topic.frequency),
            label.source if label else "person",
            " ".join([pair.opinions.stamp(top), *exact]).strip() or None,
        ]

    return [*_FIRST, *fields, *of_request, *_LAST], list(
        map(row, sorted(pairs_of(topics), key=order))
    )


def _request_cells(topic: Topic) -> Iterator[tuple[str, Cell]]:
    parts = {
        "attributes": topic.request.attributes,
        "user.attributes": topic.request.user.attributes,
    }
    for part, values in parts.items():
        yield from ((f"{part}.{name}", _cell(value)) for name, value in flatten(values))


def _cell(value: object, field: str = "") -> Cell:
    if type(value) is int or type(value) is float:
        return _plain(value)
    is_list = isinstance(value, list) and all(type(one) in (str, int, float) for one in value)
    if is_list and value and field not in TEXT_FIELDS:
        return msgspec.json.encode(value).decode()
    return as_text(value)[:MAX_CELL_LENGTH] or None


def _workbook(header: list[str], rows: list[list[Cell]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook, stream = Workbook(write_only=True), BytesIO()
    sheet = workbook.create_sheet("Labels")
    sheet.freeze_panes = "D2"
    sheet.column_dimensions["B"].width, sheet.column_dimensions["D"].width = 30, 80

    def as_cell(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"  # Or text that starts with "=" would be a formula.
        return cell

    sheet.append(list(map(as_cell, header)))
    for row in rows:
        sheet.append(list(map(as_cell, row)))
    workbook.save(stream)
    return stream.getvalue()
