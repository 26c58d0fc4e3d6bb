"""A table on one of the pages, as a file that a spreadsheet opens safely."""

from io import StringIO

from pydantic import BaseModel

from gateway.parsing import validate
from gateway.spreadsheets import write_csv


class Table(BaseModel):
    header: list[str]
    rows: list[list[str | int | float | None]]


def as_csv(sent: object) -> bytes:
    table, stream = validate(Table, sent), StringIO(newline="")
    write_csv(stream, table.header, table.rows)
    return stream.getvalue().encode("utf-8-sig", errors="replace")
