"""Connections to SQLite and PostgreSQL, set up to behave alike."""

import math
import re
import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, ProgrammingError
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random

from gateway.environment.extras import require
from gateway.storage.errors import StorageMisconfigured, StorageUnavailable

LOCK_WAIT_S = 5
CHECKPOINT_PAGES = 1000
"""A commit that finds this many pages in SQLite's write-ahead log copies them to the database."""

_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "2",
    "client_encoding": "utf8",
    "application_name": "rerank-gateway",
    "keepalives_idle": "30",
}
_HOST = r"(\[[^\]]+\]|[^@/?:,]+)(?::(\d+))?"
_SEVERAL_HOSTS = re.compile(rf"(?P<start>.*?//(.*@)?)(?P<hosts>{_HOST}(,{_HOST})+)(?P<end>[/?].*|)")
# A failure to connect has no error code. What is not listed is taken for an outage.
_REFUSALS = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|not permitted to log in"
    r"|permission denied for|(database|role) \S+ does not exist|no such (database|user)"
    r"|invalid (\S+ )?(value|port)|unrecognized configuration|unsupported startup parameter"
    r"|does not support SSL|certificate"
)


class SqliteFile:
    """Detects that the database's file was deleted. SQLite would go on writing to it, unseen."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._journal = path.with_name(f"{path.name}-wal")
        self._inode = path.stat().st_ino
        self._has_journal = False

    def check(self, *, connected: bool) -> None:
        """Raises unless it is still the file that was opened. The journal lasts while connected."""
        try:
            is_same = self._path.stat().st_ino == self._inode
        except OSError:
            is_same = False
        if is_same and connected:
            has_journal = self._journal.exists()
            is_same = has_journal or not self._has_journal
            self._has_journal |= has_journal
        if not is_same:
            raise StorageUnavailable(
                f"{self._path} or its journal was deleted or replaced; restart the gateway"
            )


def is_refusal(error: DBAPIError) -> bool:
    """Whether PostgreSQL or its client said something that waiting will not change."""
    return isinstance(error, ProgrammingError) or bool(_REFUSALS.search(str(error.orig)))


def sqlite_engine(file: Path, checkpoint_pages: int = CHECKPOINT_PAGES) -> Engine:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)  # SQLite gives its journal files the same permissions.
    except OSError as error:
        raise StorageMisconfigured(
            f"cannot keep data in {file.parent} ({error.strerror}): choose another --data folder"
        ) from None
    engine = _create_engine(
        URL.create("sqlite", database=str(file.absolute())),
        connect_args={"timeout": LOCK_WAIT_S, "isolation_level": None},
    )
    event.listen(engine, "connect", partial(_configure_sqlite, checkpoint_pages))
    return engine


def postgresql_engine(url: str) -> Engine:
    try:
        parsed = _parse(url.strip())
    except (ArgumentError, ValueError):
        parsed = None
    if (
        parsed is None
        or parsed.get_backend_name() not in ("postgres", "postgresql")
        # The rest of a password with a bare @ would be logged as the host's name.
        or "@" in f"{parsed.host}{parsed.database}"
    ):
        raise StorageMisconfigured(
            "write the database URL as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @ in the password as %40"
        )
    require("psycopg", extra="fleet", purpose="PostgreSQL")
    query = {**_POSTGRESQL_DEFAULTS, **parsed.query}
    return _create_engine(
        parsed.set(drivername="postgresql+psycopg", query=query),
        isolation_level="READ COMMITTED",  # What follows a lock must see what preceded it.
        connect_args={"prepare_threshold": None},  # A plan made for a new, empty table ages badly.
    )


def _parse(url: str) -> URL:
    """Parse a URL. SQLAlchemy takes libpq's `host1:5432,host2:5432` only as options."""
    if not (found := _SEVERAL_HOSTS.fullmatch(url)):
        return make_url(url)
    hosts = re.findall(_HOST, found["hosts"])
    parsed = make_url(found["start"] + found["end"])
    options = {
        "host": ",".join(host.strip("[]") for host, _ in hosts),
        "port": ",".join(port or "5432" for _, port in hosts),
        "target_session_attrs": "read-write",  # Otherwise the first would do, even a standby.
    }
    return parsed.set(query={**options, **parsed.query})


def begin_writing(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        # A transaction that reads first would fail at its first write, instead of waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        # A frozen replica must not keep the others waiting for its locks.
        connection.exec_driver_sql(
            f"SELECT set_config('lock_timeout', '{LOCK_WAIT_S}s', true), "
            f"set_config('idle_in_transaction_session_timeout', '{LOCK_WAIT_S}s', true)"
        )


def limit_statements(connection: Connection, seconds: float) -> None:
    """Time out this transaction's statements, which PostgreSQL runs on after the client leaves."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(seconds * 1000)}")


def _create_engine(url: URL, **options: Any) -> Engine:
    return create_engine(url, hide_parameters=True, pool_size=8, max_overflow=-1, **options)


# SQLite does not wait when two processes switch a new file to WAL at the same moment.
@retry(
    retry=retry_if_exception(lambda error: "locked" in str(error)),
    stop=stop_after_delay(LOCK_WAIT_S),
    wait=wait_random(0.005, 0.05),
    reraise=True,
)
def _configure_sqlite(
    checkpoint_pages: int, connection: sqlite3.Connection, _record: object
) -> None:
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        f"PRAGMA journal_size_limit = 33554432; PRAGMA wal_autocheckpoint = {checkpoint_pages}"
    )
