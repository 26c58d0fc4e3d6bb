"""A table on one of the pages, as a file that a spreadsheet opens safely."""

from io import StringIO

from pydantic import BaseModel

from gateway.datasets.spreadsheets import write_csv
from policies.request.validation import validate


class Table(BaseModel):
    header: list[str]
    rows: list[list[str | int | float | None]]


def as_csv(sent: object) -> bytes:
    table, stream = validate(Table, sent), StringIO(newline="")
    write_csv(stream, table.header, table.rows)
    return stream.getvalue().encode("utf-8-sig", errors="replace")
