"""Reads a Parquet file as records of CSV, so that it is a table like any other."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from gateway.datasets.files import DataFile
from gateway.environment.extras import require

BATCH_ROWS = 5000
BUFFER_BYTES = 2**20
MAX_EXACT_FLOAT = 2**53


def require_parquet() -> None:
    require("pyarrow", extra="parquet", purpose="Parquet")


def parquet_records(file: DataFile) -> Iterator[str]:
    """Yield the header, and then each row. Lists and structs are written as JSON."""
    require_parquet()
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        try:
            # With a buffer, a row group is not read whole.
            table = ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)
            yield _record(table.schema_arrow.names)
            for batch in table.iter_batches(BATCH_ROWS, use_threads=False):
                yield from map(_record, zip(*map(_texts, batch.columns), strict=True))
        except (ArrowException, OSError, ValueError, OverflowError) as error:
            raise file.error(f"the Parquet file cannot be read: {error}") from None


def _record(cells: Iterable[str]) -> str:
    return '"' + '","'.join([cell.replace('"', '""') for cell in cells]) + '"\n'


def _texts(column: Any) -> list[str]:
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):  # Without its zone, it is in UTC.
        column = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
    return [one if type(one) is str else _text(one) for one in column.to_pylist()]


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case float() if value.is_integer():  # As pandas keeps whole numbers beside blanks.
            return str(int(value)) if abs(value) < MAX_EXACT_FLOAT else f"{value:E}"
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | dict():
            return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)
