"""The few statements that SQLite and PostgreSQL spell differently."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
from sqlalchemy import Connection, LargeBinary, Table, func, select

Rows = Sequence[Mapping[str, Any]]
"""All with the same columns, in the same order."""

_SQLITE_ROWS = 256


def lock(connection: Connection, name: str) -> None:
    """Wait for every other transaction that took this lock. SQLite's writers already take turns."""
    if connection.dialect.name == "postgresql":
        key = zlib.crc32(f"rerank-gateway {name}".encode())
        connection.execute(select(func.pg_advisory_xact_lock(key)))


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert rows, passing over those that repeat a unique key."""
    _insert(connection, table, rows, "DO NOTHING")


def upsert(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert rows, replacing those that have the same primary key."""
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    changes = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.c if not c.primary_key)
    _insert(connection, table, rows, f"({key}) DO UPDATE SET {changes}")


def storable(text: str) -> str:
    """Text without NULs, which PostgreSQL refuses, or lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def _insert(connection: Connection, table: Table, rows: Rows, on_conflict: str) -> None:
    """Many rows to a statement. With `executemany`, this thread would queue for the GIL behind a
    busy event loop after every row, while other workers wait for its lock."""
    if not rows:
        return
    columns = ", ".join(f'"{name}"' for name in rows[0])

    def insert(source: str, *values: object) -> None:
        statement = f'INSERT INTO "{table.name}" ({columns}) {source} ON CONFLICT {on_conflict}'
        connection.exec_driver_sql(statement, values)

    if connection.dialect.name == "postgresql":
        records = f'json_populate_recordset(NULL::"{table.name}", %s::json)'
        insert(f"SELECT {columns} FROM {records}", _as_json(table, rows))
        return
    marks = f"({', '.join('?' * len(rows[0]))})"
    while rows:
        # Powers of two, so that a few cached statements serve every size of batch.
        count = min(1 << len(rows).bit_length() - 1, _SQLITE_ROWS)
        values = chain.from_iterable(row.values() for row in rows[:count])
        insert(f"VALUES {', '.join([marks] * count)}", *values)
        rows = rows[count:]


def _as_json(table: Table, rows: Rows) -> str:
    binary = [name for name in rows[0] if isinstance(table.c[name].type, LargeBinary)]
    records = [
        {**row, **{name: f"\\x{row[name].hex()}" for name in binary if row[name] is not None}}
        for row in rows
    ]
    return msgspec.json.encode(records).decode()
