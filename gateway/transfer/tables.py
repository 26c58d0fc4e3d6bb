"""Reads a table of items shown, a few thousand rows at a time."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from typing import Any

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import field_names, read_candidates
from gateway.datasets.spreadsheets import Row, heading_key, is_number, open_sheet, unescape
from gateway.datasets.times import column_order
from gateway.training.expansion.events import EMPTY_CELLS
from gateway.transfer import layout
from gateway.transfer.attributes import AttributeReader
from gateway.transfer.paging import PAGE_NAMES
from gateway.transfer.parts import (
    Event,
    Findings,
    Part,
    Place,
    Shown,
    Source,
    Unusable,
    read_id,
    read_item_id,
    read_past_time,
    read_person,
    read_position,
)
from policies.items.values import NUMERIC_DATE, DateOrder, to_number

CHUNK_ROWS = 5000
"""The type of a column of item fields is told from at least this many rows."""
YES = {
    *("true", "t", "yes", "y", "x", "✓", "ja", "oui", "si", "sí", "sì"),
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero"),
}
NO = {"false", "f", "no", "n", "nein", "nee", "non", "falsch", "faux", "falso"} | EMPTY_CELLS
SQL_NULLS = {"NULL", r"\N", r"\\N", "(not set)", "<NA>"}
"""How warehouses write a blank. Unlike "none" or "null", shoppers do not type these."""

_ID_COLUMNS = "search_id", "id", "user_id", "session_id"
_TIME_OF_DAY = re.compile(r"\d\d?:")
_WITH_EXPONENT = re.compile(r"\d([.,]\d+)?E\+\d\d|\d\.\d+E([7-9]|[12]\d)", re.IGNORECASE)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_read_position = lru_cache(1024)(read_position)


class TableReader:
    def __init__(
        self,
        file: DataFile,
        findings: Findings,
        attributes: AttributeReader,
        order: DateOrder | None,
        named: Collection[str],
    ) -> None:
        """`named` are the fields that the policy reads, whose spelling the headings take."""
        self._file, self._findings, self._given_order = file, findings, order
        self._sheet = open_sheet(file, layout.REQUIRED, layout.OPTIONAL)
        self._source = Source(str(file.path))
        self._number = findings.add_source(self._source)
        self._types = [name for name in layout.EVENT_TYPES if name in self._sheet.headings]
        self._text = str if file.is_parquet else unescape
        self._attributes = attributes
        self._attribute_names: dict[str, str] = {}
        self._amounts: dict[str, dict[str, float]] = {}
        self._paging = [
            one for one in self._sheet.others if heading_key(one) in {*PAGE_NAMES, "offset"}
        ]
        fields = []
        for heading in self._sheet.others:
            if heading.casefold().startswith(layout.ATTRIBUTE_PREFIX):
                name = heading[len(layout.ATTRIBUTE_PREFIX) :]
                self._attribute_names[heading] = attributes.name(name)
            elif reason := layout.why_no_field(heading):
                findings.columns_left_out[heading] = reason
            elif heading not in layout.SERVING_COLUMNS:
                fields.append(heading)
        self._fields = field_names(fields, named)
        findings.add_fields(self._fields.values())
        about = "search_id", "time", "date", "query", "user_id", "session_id"
        self._about = [name for name in about if name in self._sheet.headings]

    def parts(self) -> Iterator[Part]:
        rows = iter(self._sheet)
        chunk = list(islice(rows, CHUNK_ROWS))
        self._check_ids(chunk)
        while chunk:
            following = list(islice(rows, CHUNK_ROWS))
            if len(following) < CHUNK_ROWS:
                chunk, following = chunk + following, []
            yield from self._parts_of(chunk)
            chunk = following

    def _parts_of(self, rows: list[Row]) -> Iterator[Part]:
        """Make one part of each run of rows that say the same of their search."""
        self._amounts = {name: self._numbers(rows, name) for name in ("value", "dwell_ms", "score")}
        part, about = None, None
        for row, fields in zip(rows, self._typed_fields(rows), strict=True):
            own = [row.cells[name] for name in self._about]
            try:
                if own != about or not part:
                    if part:
                        yield part
                    part, about = None, own
                    part = self._begin(row)
                self._add(part, row, fields)
            except Unusable as cause:
                place = Place(self._number, row.line)
                self._findings.pass_over(str(cause), [place])
                if not part and (search_id := read_id(row.cells["search_id"])):
                    yield Part(self._text(search_id), place)
        if part:
            yield part

    def _begin(self, row: Row) -> Part:
        cells = row.cells
        for column in _ID_COLUMNS:
            self._check_digits(row, column)
        search_id, written = read_id(cells["search_id"]), _time_text(row)
        if not search_id:
            raise Unusable("it has no search_id")
        attributes = self._object(row, "request_attributes") | {
            name: self._attributes.value(name, cells[one])
            for one, name in self._attribute_names.items()
            if _filled(cells[one])
        }
        order = self._order if NUMERIC_DATE.search(written) else self._given_order or "dmy"
        return Part(
            self._text(search_id),
            Place(self._number, row.line),
            read_past_time(written, order),
            self._text(_filled(cells["query"])),
            read_person(cells.get("user_id")),
            read_person(cells.get("session_id")),
            locale=self._text(read_id(cells.get("locale"))),
            attributes=self._attributes.impersonal(attributes),
        )

    def _add(self, part: Part, row: Row, fields: dict[str, Any] | None) -> None:
        cells, place = row.cells, Place(self._number, row.line)
        types = [name for name in self._types if _happened(name, cells[name])]
        position = _read_position(cells["position"])
        if position is None and not (types or read_id(cells["id"])):
            part.hits = []  # A row with no item is a search that found nothing.
            return
        self._check_digits(row, "id")
        item = self._text(read_item_id(cells["id"]))
        if position is None and not types:
            raise Unusable("its position is no whole number from 0")
        if _filled(cells.get("item_fields", "")):
            fields = self._object(row, "item_fields") | (fields or {})
            self._findings.add_fields(fields)
        if position in (0, 1):
            self._check_first_page(row)
        self._source.count_position(position)
        self._source.rows += 1
        if position is not None:
            part.shown.append(Shown(item, position, place, fields, self._amount(row, "score")))
        if types:
            self._source.rows_with_events += 1
            events = [Event(item, name, part.time, place) for name in types]
            value, dwell_ms = (self._amount(row, name) for name in ("value", "dwell_ms"))
            if types[0] == "click" and dwell_ms is not None and dwell_ms > 0:
                events[0].dwell_ms = dwell_ms
            if types[-1] != "click" and value is not None and value >= 0:
                events[-1].value = value
            part.events += events

    @cached_property
    def _order(self) -> DateOrder:
        """Read the file a second time, as only its last row may tell the day from the month."""
        sheet = open_sheet(self._file, layout.REQUIRED, layout.OPTIONAL)
        return column_order(
            sheet, ((_time_text(row), row.line) for row in sheet), self._given_order
        )

    def _typed_fields(self, rows: list[Row]) -> list[Any]:
        if not self._fields:
            return [None] * len(rows)
        only = [
            Row(line, {name: _filled(cells[name]) for name in self._fields}) for line, cells in rows
        ]
        return [one["fields"] for one in read_candidates(self._sheet, only, self._fields)]

    def _numbers(self, rows: list[Row], column: str) -> dict[str, float]:
        if column not in self._sheet.headings:
            return {}
        lines = {cells[column]: line for line, cells in reversed(rows)}
        numeric = {text: line for text, line in lines.items() if is_number(text)}
        return self._sheet.numbers(column, numeric) or {}

    def _amount(self, row: Row, column: str) -> float | None:
        if not (text := row.cells.get(column)):
            return None
        return self._amounts[column][text] if text in self._amounts[column] else to_number(text)

    def _object(self, row: Row, column: str) -> dict[str, Any]:
        try:
            return _decode_object(self._text(_filled(row.cells.get(column, "")) or "{}"))
        except (msgspec.DecodeError, RecursionError):
            raise Unusable(f"its {column} is no JSON object") from None

    def _check_ids(self, rows: list[Row]) -> None:
        """A warehouse's table may number its rows in `id`, and have the item in another column."""
        names = set(map(heading_key, layout.REQUIRED["id"]))
        other = next((one for one in self._sheet.others if heading_key(one) in names), None)
        numbers = [to_number(row.cells["id"]) or 0 for row in rows]
        is_counter = all(later == earlier + 1 for earlier, later in pairwise(numbers))
        if other and is_counter and len({row.cells["search_id"] for row in rows}) > 2:
            message = f'it seems to number the rows; remove it, so that "{other}" names the item'
            raise self._sheet.error(message, column="id")

    def _check_first_page(self, row: Row) -> None:
        """Refuse the file: the top of every page would be taken for the top of the results."""
        for column in self._paging:
            if (_read_position(row.cells[column]) or 0) > 1:
                advice = "count them through the whole list, or remove this column if they do"
                message = f"positions start again on a later page; {advice}"
                raise self._sheet.error(message, row.line, column)

    def _check_digits(self, row: Row, column: str) -> None:
        """Refuse the file: its other rows would be imported as searches that lack these."""
        if _WITH_EXPONENT.fullmatch(text := row.cells.get(column, "")):
            advice = "export it again, and keep the column as text"
            message = f'"{text}" was saved as a float, and may have lost its last digits; {advice}'
            raise self._sheet.error(message, row.line, column)


def _filled(text: str) -> str:
    return "" if text in SQL_NULLS else text


def _time_text(row: Row) -> str:
    text, date = row.cells["time"], row.cells.get("date")
    return f"{date} {text}" if date and _TIME_OF_DAY.match(text) else text


@lru_cache(1024)
def _happened(column: str, text: str) -> bool:
    if (word := text.casefold()) in YES or word in NO:
        return word in YES
    if (count := to_number(text)) is None or count < 0 or count % 1:
        raise Unusable(f"its {column} is neither yes, no nor a count")
    return count > 0
