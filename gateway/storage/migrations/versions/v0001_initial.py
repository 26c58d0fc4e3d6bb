"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Sequence = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "usage",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("hour", sa.BigInteger, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("provider", sa.Text),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("degraded", sa.BigInteger, nullable=False),
        sa.Column("latency_us", sa.BigInteger, nullable=False),
        sa.Column("cache_hits", sa.BigInteger, nullable=False),
        sa.Column("cache_misses", sa.BigInteger, nullable=False),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.BigInteger, nullable=False),
        sa.Column("estimated_cost", sa.BigInteger, nullable=False),
        sa.Column("background_cost", sa.BigInteger, nullable=False),
        sa.Column("within_1_ms", sa.BigInteger, nullable=False),
        sa.Column("within_2_ms", sa.BigInteger, nullable=False),
        sa.Column("within_5_ms", sa.BigInteger, nullable=False),
        sa.Column("within_10_ms", sa.BigInteger, nullable=False),
        sa.Column("within_20_ms", sa.BigInteger, nullable=False),
        sa.Column("within_35_ms", sa.BigInteger, nullable=False),
        sa.Column("within_50_ms", sa.BigInteger, nullable=False),
        sa.Column("within_75_ms", sa.BigInteger, nullable=False),
        sa.Column("within_100_ms", sa.BigInteger, nullable=False),
        sa.Column("within_150_ms", sa.BigInteger, nullable=False),
        sa.Column("within_200_ms", sa.BigInteger, nullable=False),
        sa.Column("within_300_ms", sa.BigInteger, nullable=False),
        sa.Column("within_400_ms", sa.BigInteger, nullable=False),
        sa.Column("within_500_ms", sa.BigInteger, nullable=False),
        sa.Column("within_750_ms", sa.BigInteger, nullable=False),
        sa.Column("within_1000_ms", sa.BigInteger, nullable=False),
        sa.Column("within_1500_ms", sa.BigInteger, nullable=False),
        sa.Column("within_2000_ms", sa.BigInteger, nullable=False),
        sa.Column("within_3000_ms", sa.BigInteger, nullable=False),
        sa.Column("within_5000_ms", sa.BigInteger, nullable=False),
        sa.Column("within_10000_ms", sa.BigInteger, nullable=False),
        sa.Column("within_600000_ms", sa.BigInteger, nullable=False),
    )
    op.create_index("usage_by_hour", "usage", ["hour"])
    op.create_index("usage_by_tenant", "usage", ["tenant", "hour"])

    op.create_table(
        "leases",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("starts", sa.BigInteger, primary_key=True),
        sa.Column("ends", sa.BigInteger, primary_key=True),
        sa.Column("worker", sa.BigInteger, primary_key=True),
        sa.Column("leased", sa.BigInteger, nullable=False),
        sa.Column("spent", sa.BigInteger, nullable=False),
    )

    op.create_table(
        "hash_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
    )

    op.create_table(
        "requests",
        sa.Column("seq", _Sequence, primary_key=True),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("policy_version", sa.Text, nullable=False),
        sa.Column("query", sa.Text, nullable=False),
        sa.Column("locale", sa.Text),
        sa.Column("user_hash", sa.Text),
        sa.Column("session_hash", sa.Text),
        sa.Column("page_offset", sa.BigInteger, nullable=False),
        sa.Column("shown", sa.BigInteger, nullable=False),
        sa.Column("provider", sa.Text),
        sa.Column("degraded", sa.Boolean, nullable=False),
        sa.Column("cost_usd", sa.Double),
        sa.Column("latency_ms", sa.Double, nullable=False),
        sa.Column("cache_hits", sa.Integer, nullable=False),
        sa.Column("cache_misses", sa.Integer, nullable=False),
        sa.Column("experiment", sa.Text),
        sa.Column("experiment_version", sa.Text),
        sa.Column("arm", sa.Text),
        sa.Column("experiment_detail", sa.Text),
        sa.Column("attributes", sa.Text, nullable=False),
        sa.Column("ids", sa.Text, nullable=False),
        sa.Column("relevance", sa.LargeBinary, nullable=False),
        sa.Column("capture", sa.LargeBinary),
        sa.Column("features", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_index("requests_by_expiry", "requests", ["expires"])
    op.create_index(
        "requests_by_experiment",
        "requests",
        ["tenant", "experiment", "experiment_version", "time", "seq"],
        sqlite_where=sa.text("experiment IS NOT NULL"),
        postgresql_where=sa.text("experiment IS NOT NULL"),
    )
    op.create_index("requests_by_id", "requests", ["request_id", "tenant"], unique=True)
    op.create_index("requests_by_time", "requests", ["tenant", "time", "seq"])
    op.create_index(
        "requests_by_user",
        "requests",
        ["user_hash"],
        sqlite_where=sa.text("user_hash IS NOT NULL"),
        postgresql_where=sa.text("user_hash IS NOT NULL"),
    )

    op.create_table(
        "feedback",
        sa.Column("seq", _Sequence, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("event_id", sa.Text),
        sa.Column("item_id", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("dwell_ms", sa.Double),
        sa.Column("value", sa.Double),
        sa.Column("received", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "feedback_by_event",
        "feedback",
        ["event_id", "tenant"],
        unique=True,
        sqlite_where=sa.text("event_id IS NOT NULL"),
        postgresql_where=sa.text("event_id IS NOT NULL"),
    )
    op.create_index("feedback_by_expiry", "feedback", ["expires"])
    op.create_index("feedback_by_request", "feedback", ["request_id", "tenant"])

    op.create_table(
        "shadows",
        sa.Column("seq", _Sequence, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_index("shadows_by_expiry", "shadows", ["expires"])
    op.create_index("shadows_by_request", "shadows", ["request_id", "tenant"], unique=True)

    op.create_table(
        "erasures",
        sa.Column("seq", _Sequence, primary_key=True),
        sa.Column("user_hash", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("erasures_by_time", "erasures", ["time"])
