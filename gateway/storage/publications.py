"""The versions that editors have published. Version 0 is empty, and has no row."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select

from gateway.storage.sql import lock, storable
from gateway.storage.tables import publications


class Head(NamedTuple):
    """What identifies a version. After a restore, its numbers alone may be another's."""

    seq: int
    tenant: str
    version: int
    time: float
    size: int


class Entry(NamedTuple):
    version: int
    time: float
    editor: str
    note: str
    changes: str


class StaleBase(Exception):
    def __init__(self, base: int, latest: Entry | None) -> None:
        version, by = (latest.version, f', by "{latest.editor}"') if latest else (0, "")
        super().__init__(
            f"base_version: is {base}, but the latest version is {version}{by}; "
            "fetch that, make your changes to it, and publish again."
        )


_HEADS = select(*(publications.c[name] for name in Head._fields))


def heads_since(connection: Connection, last: Head | None) -> tuple[list[Head], bool]:
    """The versions published after `last`, oldest first, and False.

    If the database does not have `last`, as after a restore: each tenant's latest, and True.
    """
    seq = publications.c.seq
    if last:
        rows = connection.execute(_HEADS.where(seq >= last.seq).order_by(seq))
        if (heads := [Head(*row) for row in rows])[:1] == [last]:
            return heads[1:], False
    latest = select(func.max(seq)).group_by(publications.c.tenant)
    rows = connection.execute(_HEADS.where(seq.in_(latest)).order_by(seq))
    return [Head(*row) for row in rows], True


def read_version(
    connection: Connection, tenant: str, version: int | None = None
) -> tuple[Head, bytes] | None:
    """A version and its content. By default the latest."""
    wanted = _HEADS.add_columns(publications.c.content).where(publications.c.tenant == tenant)
    if version is not None:
        wanted = wanted.where(publications.c.version == version)
    row = connection.execute(wanted.order_by(publications.c.version.desc()).limit(1)).first()
    return (Head(*row[:-1]), row.content) if row else None


def history(connection: Connection, tenant: str, before: int | None, limit: int) -> list[Entry]:
    """The latest first."""
    wanted = select(*(publications.c[name] for name in Entry._fields)).filter_by(tenant=tenant)
    if before is not None:
        wanted = wanted.where(publications.c.version < before)
    rows = connection.execute(wanted.order_by(publications.c.version.desc()).limit(limit))
    return [Entry(*row) for row in rows]


def check_base(connection: Connection, tenant: str, base: int) -> None:
    """Raises `StaleBase` unless this is the latest version."""
    latest = next(iter(history(connection, tenant, None, 1)), None)
    if base != (latest.version if latest else 0):
        raise StaleBase(base, latest)


def append(
    connection: Connection,
    tenant: str,
    base: int,
    *,
    editor: str,
    note: str,
    size: int,
    changes: str,
    content: bytes,
) -> Head:
    """Store the version after `base`. Raises `StaleBase`."""
    # One lock for all tenants, so that no row becomes visible after one with a higher `seq`.
    lock(connection, "publications")
    check_base(connection, tenant, base)
    version, now = base + 1, time.time()
    row = insert(publications).values(
        tenant=tenant,
        version=version,
        time=now,
        editor=editor,
        note=storable(note),
        size=size,
        changes=changes,
        content=content,
    )
    seq = connection.execute(row.returning(publications.c.seq)).scalar_one()
    return Head(seq, tenant, version, now, size)
