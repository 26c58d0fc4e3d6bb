"""The stored figures of search quality, campaigns and health. The aggregator fills them."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "breakdown_values",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("dimension", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, primary_key=True),
        sa.Column("first_seq", sa.BigInteger, nullable=False),
        sa.Column("searches", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Index("breakdown_values_by_expiry", "expires"),
    )
    op.create_table(
        "quality_hours",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("searches", sa.BigInteger, nullable=False),
        sa.Column("answered", sa.BigInteger, nullable=False),
        sa.Column("clicked", sa.BigInteger, nullable=False),
        sa.Column("ndcg", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "quality_queries",
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("key", sa.BigInteger, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("query", sa.Text),
        sa.Column("searches", sa.BigInteger, nullable=False),
        sa.Column("has_clicks", sa.Boolean, nullable=False),
        sa.Column("sums", sa.LargeBinary, nullable=False),
        sa.Column("latest", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Index("quality_queries_by_expiry", "expires"),
        sa.Index("quality_queries_by_searches", "tenant", "day", "has_clicks", "searches"),
    )
    op.create_table(
        "unmatched_feedback",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Index("unmatched_feedback_by_expiry", "expires"),
    )
    op.create_table(
        "campaign_days",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("campaign", sa.Text, primary_key=True),
        sa.Column("searches", sa.BigInteger, nullable=False),
        sa.Column("impressions", sa.BigInteger, nullable=False),
        sa.Column("clicks", sa.BigInteger, nullable=False),
        sa.Column("carts", sa.BigInteger, nullable=False),
        sa.Column("purchases", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "missing_pins",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("searches", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Index("missing_pins_by_expiry", "expires"),
    )
    op.create_table(
        "outcomes",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("period_s", sa.Integer, nullable=False),
        sa.Column("starts", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("times", sa.BigInteger, nullable=False),
        sa.Column("latency_us", sa.BigInteger, nullable=False),
        sa.Column("last", sa.Double, nullable=False),
        sa.Column("cause", sa.Text),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Index("outcomes_by_expiry", "expires"),
        sa.Index("outcomes_by_tenant", "tenant", "period_s", "starts"),
    )
    op.create_table(
        "policy_versions",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
    )
