"""Aggregates. Their cursor starts at the log's beginning, so they fill in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _key(name: str = "key") -> sa.Column[int]:
    return sa.Column(name, _Key, primary_key=True, autoincrement=False)


def _expires() -> sa.Column[float]:
    return sa.Column("expires", sa.Double, nullable=False)


def upgrade() -> None:
    op.add_column("requests", sa.Column("merchandising", sa.Text))
    op.add_column(
        "requests", sa.Column("imported", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_index("requests_by_tenant", "requests", ["tenant", "seq"])

    numbers = ("request", "event", "shadow", "version", "leader")
    aggregation = op.create_table(
        "aggregation",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("unfinished", sa.Boolean, nullable=False),
    )
    op.bulk_insert(aggregation, [{"id": 1, "unfinished": False} | dict.fromkeys(numbers, 0)])
    op.create_table(
        "retractions", _key("seq"), sa.Column("search", sa.LargeBinary, nullable=False), _expires()
    )
    op.create_table(
        "keyed_state", _key(), sa.Column("value", sa.LargeBinary, nullable=False), _expires()
    )
    op.create_index("keyed_state_by_expiry", "keyed_state", ["expires"])

    op.create_table(
        "click_scopes",
        _key(),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("unread", sa.BigInteger, nullable=False),
        sa.Column("wanted_until", sa.Double, nullable=False),
        _expires(),
    )
    op.create_index("click_scopes_by_tenant", "click_scopes", ["tenant"])
    op.create_table(
        "click_counts",
        _key(),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("value", sa.LargeBinary, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        _expires(),
    )
    op.create_index("click_counts_by_version", "click_counts", ["version"])
    op.create_index("click_counts_by_expiry", "click_counts", ["expires"])
