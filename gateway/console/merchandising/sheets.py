"""Curations from an uploaded sheet, and as a sheet that opens safely and imports unchanged."""

import csv
from collections.abc import Sequence
from io import BytesIO, StringIO

from msgspec import Struct

from gateway.datasets.curation_sheets import read_curations, sheet_rows
from gateway.datasets.files import DataFile
from gateway.datasets.spreadsheets import write_csv
from gateway.merchandising.content import Mistake, Mistakes
from policies.curations.curation import Curation
from policies.curations.validation import KEYS
from policies.errors import BadRequest, ConfigError

MAX_UNPACKED_BYTES = 192 * 2**20
"""A workbook of the most curations, with every column filled, is about half of this."""
TEXT_FORMAT = "@"
NUMBER_COLUMNS = ("position", "by")


class Imported(Struct):
    curations: list[Curation]
    rows: list[int]
    """The row of the sheet that each is on."""


def import_sheet(saved: bytes, encoding: str) -> Imported:
    """Raises `Mistakes`."""
    try:
        return Imported(*read_curations(DataFile(saved, None, encoding, MAX_UNPACKED_BYTES)))
    except ConfigError as error:
        mistakes = [Mistake("sheet", one.line, one.place, one.message) for one in error.mistakes]
        raise Mistakes(mistakes) from None


def as_csv(curations: Sequence[Curation]) -> bytes:
    return _escaped(curations).getvalue().encode("utf-8-sig", errors="replace")


def as_workbook(curations: Sequence[Curation]) -> bytes:
    """Its cells are the CSV's, so that it stays safe when it is saved as CSV.

    Columns have the Text format, in which a spreadsheet leaves ids such as 00123 as they are typed.
    """
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    text = _escaped(curations)
    if any(map(ILLEGAL_CHARACTERS_RE.search, text)):
        raise BadRequest("A curation has a control character, which .xlsx cannot hold; use CSV.")
    text.seek(0)
    workbook, saved = Workbook(write_only=True), BytesIO()
    sheet = workbook.create_sheet("Curations")
    sheet.freeze_panes = "A2"
    for number, key in enumerate(KEYS, 1):
        if key not in NUMBER_COLUMNS:
            column = sheet.column_dimensions[get_column_letter(number)]
            column.number_format, column.width = TEXT_FORMAT, 22

    def cell(value: str) -> object:
        written = WriteOnlyCell(sheet, value)
        written.data_type, written.number_format = "s", TEXT_FORMAT
        return written

    for record in csv.reader(text):
        sheet.append([cell(value) if value else None for value in record])
    workbook.save(saved)
    return saved.getvalue()


def _escaped(curations: Sequence[Curation]) -> StringIO:
    text = StringIO(newline="")
    write_csv(text, KEYS, sheet_rows(curations))
    text.seek(0)
    return text
