"""Erasure by session, and a record of how far the log has been purged."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    has_session = sa.text("session_hash IS NOT NULL")
    op.create_index(
        "requests_by_session",
        "requests",
        ["session_hash"],
        sqlite_where=has_session,
        postgresql_where=has_session,
    )
    op.add_column("erasures", sa.Column("kind", sa.Text, nullable=False, server_default="user"))
    op.create_table(
        "watermarks",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
    )
