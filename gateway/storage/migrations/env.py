"""Alembic's entry point. It runs inside the transaction that `upgrade.py` hands it."""

from alembic import context

from gateway.storage.migrations.upgrade import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
