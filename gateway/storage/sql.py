"""The few statements that SQLite and PostgreSQL spell differently."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Insert, Table, func, select

Rows = Sequence[Mapping[str, Any]]


def lock(connection: Connection, name: str) -> None:
    """Wait for every other transaction that took this lock. SQLite's writers already take turns."""
    if connection.dialect.name == "postgresql":
        key = zlib.crc32(f"rerank-gateway {name}".encode())
        connection.execute(select(func.pg_advisory_xact_lock(key)))


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert rows, passing over those that repeat a unique key."""
    if rows:
        connection.execute(_insert(connection.dialect.name, table, replace=False), rows)


def upsert(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert rows, replacing those that have the same primary key."""
    if rows:
        connection.execute(_insert(connection.dialect.name, table, replace=True), rows)


def storable(text: str) -> str:
    """Text without NULs, which PostgreSQL refuses, or lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


@cache
def _insert(dialect: str, table: Table, *, replace: bool) -> Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    values = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    statement: Insert = (
        insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)
        if replace
        else insert.on_conflict_do_nothing()
    )
    return statement
