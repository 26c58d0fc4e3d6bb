"""The few statements that SQLite and PostgreSQL spell differently."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Double,
    Integer,
    LargeBinary,
    Select,
    Table,
    Text,
    any_,
    cast,
    func,
    literal,
    select,
)

Row = TypeVar("Row")
AnySelect = Select[*tuple[Any, ...]]
Rows = Sequence[Mapping[str, Any]]
"""All have the same keys. Keys that are not columns of the table are ignored."""

FAN_OUT = "fan_out"
"""The execution option by which a connection offers to run reads on others."""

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
    changes = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.c if not c.primary_key)
    _insert(connection, table, rows, f"({_key(table)}) DO UPDATE SET {changes}")


def add_up(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert rows, or add their numbers to those of the row with the same primary key.

    Of `expires` the later is kept, and other columns are replaced. Each key may come only once.
    """
    greatest = "GREATEST" if connection.dialect.name == "postgresql" else "MAX"
    changes = []
    for column in table.c:
        if rows and column.name in rows[0] and not column.primary_key:
            old, new = f'"{table.name}"."{column.name}"', f'excluded."{column.name}"'
            if column.name == "expires":
                new = f"{greatest}({old}, {new})"
            elif isinstance(column.type, Integer | Double):
                new = f"{old} + {new}"
            changes.append(f'"{column.name}" = {new}')
    _insert(connection, table, rows, f"({_key(table)}) DO UPDATE SET {', '.join(changes)}")


def among(
    connection: Connection, column: ColumnElement[Any], values: Collection[Any]
) -> ColumnElement[bool]:
    """`column IN values`, for any number of integers or texts, sent as one parameter."""
    if connection.dialect.name == "postgresql":
        return column == any_(literal(list(values), ARRAY(column.type)))
    each = func.json_each(msgspec.json.encode(list(values)).decode()).table_valued("value")
    return column.in_(select(each.c.value))


def read_all(
    connection: Connection, query: AnySelect, row: type[Row], **parameters: object
) -> list[Row]:
    """Read many rows, in no set order, as `row`: a tuple type or an array-like struct.

    They come as one JSON value, so they hold only numbers and text. Fetched one by one, each would
    wait for the GIL behind a busy event loop, and take several times as long even on an idle one.
    A query that takes `parameters` must be a constant, since its statement is kept.
    """
    statement = (_kept_as_json if parameters else _select_as_json)(query, connection.dialect.name)
    text = connection.execute(statement, parameters).scalar_one()
    return msgspec.json.decode(text or "[]", type=list[row])  # type: ignore[valid-type]


def _select_as_json(query: AnySelect, dialect: str) -> Select[str]:
    columns = query.subquery().c
    if dialect == "postgresql":
        rows = func.json_agg(func.json_build_array(*columns))
    else:
        rows = func.json_group_array(func.json_array(*columns))
    return select(cast(rows, Text))


_kept_as_json = cache(_select_as_json)


def read_each(
    connection: Connection, reads: Iterable[Callable[[Connection], Row]]
) -> Iterator[Row]:
    """Run reads that each touch many pages, and give their results in order.

    In a report they run at once, since a disk answers several scattered reads as soon as one.
    They must not call this themselves.
    """
    if fan_out := connection.get_execution_options().get(FAN_OUT):
        yield from fan_out(reads)
    else:
        yield from (read(connection) for read in reads)


def storable(text: str) -> str:
    """Replace NULs, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def _key(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.primary_key)


def _insert(connection: Connection, table: Table, rows: Rows, on_conflict: str) -> None:
    """Insert many rows with each statement.

    Through SQLAlchemy's own upserts, this thread would wait for the GIL behind a busy event loop
    far more often, and hold the lock that other workers need three times as long or more.
    """
    if not rows:
        return
    names = [name for name in rows[0] if name in table.c]
    columns = ", ".join(f'"{name}"' for name in names)

    def insert(source: str, *values: object) -> None:
        statement = f'INSERT INTO "{table.name}" ({columns}) {source} ON CONFLICT {on_conflict}'
        connection.exec_driver_sql(statement, values)

    if connection.dialect.name == "postgresql":
        records = f'json_populate_recordset(NULL::"{table.name}", %s::json)'
        insert(f"SELECT {columns} FROM {records}", _as_json(table, names, rows))
        return
    marks = f"({', '.join('?' * len(names))})"
    done = 0
    while left := len(rows) - done:
        # Powers of two, so that a few cached statements serve every size of batch.
        count = min(1 << left.bit_length() - 1, _SQLITE_ROWS)
        values = [row[name] for row in rows[done : done + count] for name in names]
        insert(f"VALUES {', '.join([marks] * count)}", *values)
        done += count


def _as_json(table: Table, names: Sequence[str], rows: Rows) -> str:
    binary = [name for name in names if isinstance(table.c[name].type, LargeBinary)]
    records = [
        {name: row[name] for name in names}
        | {name: f"\\x{row[name].hex()}" for name in binary if row[name] is not None}
        for row in rows
    ]
    return msgspec.json.encode(records).decode()
