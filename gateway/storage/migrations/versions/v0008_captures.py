"""An index of the captures, in place of the experiments', whose reports read aggregates."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.drop_index("requests_by_experiment", "requests")
    is_captured = sa.text("capture IS NOT NULL")
    op.create_index(
        "requests_by_capture",
        "requests",
        ["tenant", "time", "seq"],
        sqlite_where=is_captured,
        postgresql_where=is_captured,
    )
