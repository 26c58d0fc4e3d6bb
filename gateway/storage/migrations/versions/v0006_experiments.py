"""Experiments' sums."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _key(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Integer, primary_key=True, autoincrement=False) for name in names]


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        # The cursor would miss a result that took the number of one that had been deleted.
        never_reused = {"sqlite_autoincrement": True}
        with op.batch_alter_table("shadows", recreate="always", table_kwargs=never_reused):
            pass

    op.create_table(
        "experiment_periods",
        *_key("id"),
        *_columns(sa.Text, "tenant", "name", "version", "first_version"),
        *_columns(sa.Boolean, "shadow"),
        *_columns(sa.Text, "state"),
    )
    op.create_index("experiment_periods_by_name", "experiment_periods", ["tenant", "name"])
    op.create_table(
        "experiment_segments",
        *_key("period", "segment"),
        *_columns(sa.Text, "dimension", "value"),
        *_columns(sa.Double, "searches", "expires"),
    )
    op.create_index("experiment_segments_by_expiry", "experiment_segments", ["expires"])
    op.create_table("experiment_steps", *_key("period", "step"), *_columns(sa.Double, "time"))
    moments = (
        f"{metric}_{moment}"
        for metric in ("clicks", "carts", "purchases", "revenue")
        for moment in ("users", "searches", "total", "squares")
    )
    op.create_table(
        "experiment_users",
        *_key("period", "step", "segment", "arm", "band"),
        *_columns(sa.Double, "users", "samples", *moments),
    )
    op.create_table(
        "experiment_runs",
        *_key("period", "arm", "cached", "band"),
        *_columns(sa.Double, "runs", "latency_ms", "cost", "unpriced"),
        *_columns(sa.Double, "degraded", "abandoned", "hits", "misses"),
    )
    op.create_table(
        "experiment_counts",
        *_key("period", "segment"),
        sa.Column("name", sa.Text, primary_key=True),
        *_columns(sa.Double, "total"),
    )
    op.create_table(
        "experiment_queries",
        sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
        *_columns(sa.Integer, "period"),
        *_columns(sa.Double, "distance"),
        *_columns(sa.BigInteger, "samples", "first_seq"),
        *_columns(sa.Text, "state"),
        *_columns(sa.Double, "expires"),
    )
    by_distance = ["period", "distance", "samples", "first_seq"]
    op.create_index("experiment_queries_by_distance", "experiment_queries", by_distance)
    op.create_index("experiment_queries_by_expiry", "experiment_queries", ["expires"])
