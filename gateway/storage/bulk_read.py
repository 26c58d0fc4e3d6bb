"""Reads many rows as one JSON value.

Fetched one by one, each row would queue for the GIL behind a busy event loop, and take several
times as long even on an idle one.
"""

from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Select, Text, cast, func, select

Row = TypeVar("Row")


def read_all(connection: Connection, query: Select[*tuple[Any, ...]], row: type[Row]) -> list[Row]:
    """In no set order. `row` is a tuple type or an array-like struct, of numbers and text."""
    columns = query.subquery().c
    if connection.dialect.name == "postgresql":
        rows = func.json_agg(func.json_build_array(*columns))
    else:
        rows = func.json_group_array(func.json_array(*columns))
    text = connection.execute(select(cast(rows, Text))).scalar_one()
    return msgspec.json.decode(text or "[]", type=list[row])  # type: ignore[valid-type]
