"""Brings a database to this release's schema."""

import threading
from pathlib import Path

from sqlalchemy import Connection, Engine, inspect

from gateway.storage.engines import begin_writing
from gateway.storage.errors import StorageMisconfigured
from gateway.storage.sql import lock

VERSION_TABLE = "gateway_schema"

_FOLDER = Path(__file__).parent
_alembic_in_use = threading.Lock()  # Alembic keeps its context in module globals.


def revisions() -> list[str]:
    """List the revisions, oldest first, by file name, so that most starts need no Alembic."""
    return sorted(file.name[1:].partition("_")[0] for file in _FOLDER.glob("versions/v*.py"))


def upgrade(engine: Engine) -> None:
    """Apply the missing migrations. It is safe to run in several processes at once."""
    with engine.connect() as connection:
        if _is_current(connection):
            return

    from alembic import command
    from alembic.config import Config

    with _alembic_in_use, engine.begin() as connection:
        begin_writing(connection)
        lock(connection, "schema")
        if not _is_current(connection):
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
            command.upgrade(config, "head")


def _is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    known = revisions()
    if found is not None and found not in known:
        raise StorageMisconfigured(
            f"the database was written by a newer release (its schema is {found}, and this "
            f"release knows up to {known[-1]}): upgrade rerank-gateway, or restore a backup"
        )
    return bool(found == known[-1])
