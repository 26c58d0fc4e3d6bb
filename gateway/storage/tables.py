"""The schema. Times are seconds since 1970 UTC, and money is in nano-dollars.

Rows of any table with an `expires` column are deleted at that time.

A change here needs an Alembic revision in `migrations/versions/`. A test fails until they agree.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

metadata = MetaData()

# SQLite numbers rows by itself only in a column of the type INTEGER.
_Sequence = BigInteger().with_variant(Integer, "sqlite")

LATENCY_BOUNDS_MS = (
    *(1, 2, 5, 10, 20, 35, 50, 75, 100, 150, 200, 300, 400, 500, 750),
    *(1000, 1500, 2000, 3000, 5000, 10_000, 600_000),
)
USAGE_COUNTERS = (
    *("requests", "degraded", "latency_us", "cache_hits", "cache_misses"),
    *("calls", "unpriced_calls", "cost", "estimated_cost", "background_cost"),
    *(f"within_{bound}_ms" for bound in LATENCY_BOUNDS_MS),
)


def _partial_index(name: str, *columns: str, not_null: str, unique: bool = False) -> Index:
    where = text(f"{not_null} IS NOT NULL")
    return Index(name, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


# A row of `usage` or `leases` has one writer, which stores totals and never increments, so that
# it can safely repeat a write whose outcome it does not know.
usage = Table(
    "usage",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("hour", BigInteger, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("pipeline", Text, nullable=False),
    Column("provider", Text),
    *(Column(name, BigInteger, nullable=False) for name in USAGE_COUNTERS),
    Index("usage_by_hour", "hour"),
    Index("usage_by_tenant", "tenant", "hour"),
)

leases = Table(
    "leases",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("starts", BigInteger, primary_key=True),
    Column("ends", BigInteger, primary_key=True),
    Column("worker", BigInteger, primary_key=True),
    Column("leased", BigInteger, nullable=False),
    Column("spent", BigInteger, nullable=False),
)

hash_keys = Table(
    "hash_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("secret", LargeBinary, nullable=False),
)

requests = Table(
    "requests",
    metadata,
    Column("seq", _Sequence, primary_key=True),
    Column("request_id", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("pipeline", Text, nullable=False),
    Column("policy_version", Text, nullable=False),
    Column("query", Text, nullable=False),
    Column("locale", Text),
    Column("user_hash", Text),
    Column("session_hash", Text),
    Column("page_offset", BigInteger, nullable=False),
    Column("shown", BigInteger, nullable=False),
    Column("provider", Text),
    Column("degraded", Boolean, nullable=False),
    Column("cost_usd", Double),
    Column("latency_ms", Double, nullable=False),
    Column("cache_hits", Integer, nullable=False),
    Column("cache_misses", Integer, nullable=False),
    Column("experiment", Text),
    Column("experiment_version", Text),
    Column("arm", Text),
    Column("experiment_detail", Text),  # JSON
    Column("attributes", Text, nullable=False),  # JSON
    Column("ids", Text, nullable=False),  # JSON
    # Empty in new rows. Dropping the column would make SQLite rewrite the whole log.
    Column("relevance", LargeBinary, nullable=False),
    Column("capture", LargeBinary),  # JSON under zlib
    Column("features", LargeBinary),  # JSON under zlib
    Column("merchandising", Text),  # JSON
    Column("imported", Boolean, nullable=False, server_default=false()),
    Index("requests_by_tenant", "tenant", "seq"),
    Index("requests_by_id", "request_id", "tenant", unique=True),
    Index("requests_by_time", "tenant", "time", "seq"),
    Index("requests_by_expiry", "expires"),
    _partial_index("requests_by_capture", "tenant", "time", "seq", not_null="capture"),
    _partial_index("requests_by_user", "user_hash", not_null="user_hash"),
    _partial_index("requests_by_session", "session_hash", not_null="session_hash"),
    sqlite_autoincrement=True,  # Cursors rely on a number never being used twice.
)

feedback = Table(
    "feedback",
    metadata,
    Column("seq", _Sequence, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("event_id", Text),
    Column("item_id", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("dwell_ms", Double),
    Column("value", Double),
    Column("received", Double, nullable=False),
    Column("expires", Double, nullable=False),
    _partial_index("feedback_by_event", "event_id", "tenant", not_null="event_id", unique=True),
    Index("feedback_by_request", "request_id", "tenant"),
    Index("feedback_by_expiry", "expires"),
    sqlite_autoincrement=True,
)

# A table of its own, so that a request's row need not wait for its shadow run.
shadows = Table(
    "shadows",
    metadata,
    Column("seq", _Sequence, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("result", Text, nullable=False),  # JSON
    Column("expires", Double, nullable=False),
    Index("shadows_by_request", "request_id", "tenant", unique=True),
    Index("shadows_by_expiry", "expires"),
    sqlite_autoincrement=True,
)

# Tombstones of erased users and sessions.
erasures = Table(
    "erasures",
    metadata,
    Column("seq", _Sequence, primary_key=True),
    Column("user_hash", Text, nullable=False),  # Or a session's, as `kind` says.
    Column("time", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("kind", Text, nullable=False, server_default="user"),
    Index("erasures_by_time", "time"),
    sqlite_autoincrement=True,
)

# How far a background job has got.
watermarks = Table(
    "watermarks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("time", Double, nullable=False),
)

# What editors have published. A row never changes, and a tenant's highest version is in force.
publications = Table(
    "publications",
    metadata,
    Column("seq", _Sequence, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("editor", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("size", BigInteger, nullable=False),  # Its curations and rules.
    Column("changes", Text, nullable=False),  # JSON
    Column("content", LargeBinary, nullable=False),  # JSON lines under zlib
    Index("publications_by_version", "tenant", "version", unique=True),
    sqlite_autoincrement=True,
)

# What people have rated in the console. The keys are digests, as texts can be too long to index.
ratings = Table(
    "ratings",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("query_key", Text, primary_key=True),  # Of the query and locale, in their normal forms.
    Column("item_key", Text, primary_key=True),
    Column("query", Text, nullable=False),
    Column("locale", Text, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("position", Integer, nullable=False),
    Column("fields", Text, nullable=False),  # JSON
    Column("grade", Integer, nullable=False),
    Column("editor", Text, nullable=False),
    Column("time", Double, nullable=False),
)

# What `judge` has paid for, under a digest of what it asked.
paid_answers = Table(
    "paid_answers",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("answer", Text, nullable=False),  # JSON
    Column("expires", Double, nullable=False),
    Index("paid_answers_by_expiry", "expires"),
)

# One row: how far the log has been aggregated, and by whom.
aggregation = Table(
    "aggregation",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    *(Column(name, BigInteger, nullable=False) for name in ("request", "event", "shadow")),
    Column("version", BigInteger, nullable=False),
    Column("leader", BigInteger, nullable=False),
    Column("unfinished", Boolean, nullable=False),
)

# Erased searches, until the aggregates have taken them back.
retractions = Table(
    "retractions",
    metadata,
    Column("seq", _Sequence, primary_key=True, autoincrement=False),
    Column("search", LargeBinary, nullable=False),  # MessagePack
    Column("expires", Double, nullable=False),
)

# What aggregates remember between batches, such as what one shopper has added to a count.
keyed_state = Table(
    "keyed_state",
    metadata,
    Column("key", _Sequence, primary_key=True, autoincrement=False),
    Column("value", LargeBinary, nullable=False),
    Column("expires", Double, nullable=False),
    Index("keyed_state_by_expiry", "expires"),
)

# The tenants and scopes whose clicks are counted.
click_scopes = Table(
    "click_scopes",
    metadata,
    Column("key", _Sequence, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False),  # JSON
    Column("unread", BigInteger, nullable=False),  # Searches up to this one are yet to be counted.
    Column("wanted_until", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Index("click_scopes_by_tenant", "tenant"),
)

# A row for each query of a scope, and one for the scope as a whole.
click_counts = Table(
    "click_counts",
    metadata,
    Column("key", _Sequence, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("value", LargeBinary, nullable=False),  # MessagePack
    Column("version", BigInteger, nullable=False),  # Of the batch that last wrote it.
    Column("expires", Double, nullable=False),
    Index("click_counts_by_version", "version"),
    Index("click_counts_by_expiry", "expires"),
)


def _counters(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]


# In the tables of reports, `day`, `hour` and `minute` count from 1970.
# The values that each day's searches are broken down by.
breakdown_values = Table(
    "breakdown_values",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("dimension", Text, primary_key=True),
    Column("value", Text, primary_key=True),
    *_counters("first_seq", "searches"),
    Column("expires", Double, nullable=False),
    Index("breakdown_values_by_expiry", "expires"),
)

quality_hours = Table(
    "quality_hours",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    *_counters("searches", "answered", "clicked", "ndcg"),  # nDCG is a sum, in millionths.
)

# How much of those sums comes from imported searches.
imported_hours = quality_hours.to_metadata(metadata, name="imported_hours")

# A row for each query and day. The day comes first, so that a batch's writes lie close together.
quality_queries = Table(
    "quality_queries",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("key", BigInteger, primary_key=True),  # A hash of the tenant and the query.
    Column("tenant", Text, nullable=False),
    Column("query", Text),  # Null in the rows that sum all of a day's queries.
    Column("searches", BigInteger, nullable=False),
    Column("has_clicks", Boolean, nullable=False),
    Column("sums", LargeBinary, nullable=False),  # See reports/search_quality/sums.py.
    Column("latest", LargeBinary, nullable=False),  # Little-endian int64: `seq` in `requests`.
    Column("expires", Double, nullable=False),
    Index("quality_queries_by_searches", "tenant", "day", "has_clicks", "searches"),
    Index("quality_queries_by_expiry", "expires"),
)

unmatched_feedback = Table(
    "unmatched_feedback",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("minute", Integer, primary_key=True),
    *_counters("events"),
    Column("expires", Double, nullable=False),
    Index("unmatched_feedback_by_expiry", "expires"),
)

campaign_days = Table(
    "campaign_days",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("campaign", Text, primary_key=True),
    *_counters("searches", "impressions", "clicks", "carts", "purchases"),
)

missing_pins = Table(
    "missing_pins",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("item_id", Text, primary_key=True),
    *_counters("searches"),
    Column("expires", Double, nullable=False),
    Index("missing_pins_by_expiry", "expires"),
)

# How often each thing happened in a period. As in `usage`, a row has one writer.
outcomes = Table(
    "outcomes",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("period_s", Integer, nullable=False),
    Column("starts", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("kind", "subject", "outcome")),
    *_counters("times", "latency_us"),
    Column("last", Double, nullable=False),
    Column("cause", Text),  # The latest.
    Column("expires", Double, nullable=False),
    Index("outcomes_by_tenant", "tenant", "period_s", "starts"),
    Index("outcomes_by_expiry", "expires"),
)

# A row for each time that a version of a tenant's policy went live.
policy_versions = Table(
    "policy_versions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("version", Text, nullable=False),
)

USER_SUMS = (
    *("users", "samples"),
    *(
        f"{metric}_{moment}"
        for metric in ("clicks", "carts", "purchases", "revenue")
        for moment in ("users", "searches", "total", "squares")
    ),
)
RUN_SUMS = ("runs", "latency_ms", "cost", "unpriced", "degraded", "abandoned", "hits", "misses")


def _numbered(*names: str) -> list[Column[int]]:
    return [Column(name, Integer, primary_key=True, autoincrement=False) for name in names]


def _doubles(*names: str) -> list[Column[float]]:
    return [Column(name, Double, nullable=False) for name in names]


# A period is the traffic of one version of an experiment.
experiment_periods = Table(
    "experiment_periods",
    metadata,
    *_numbered("id"),
    Column("tenant", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("first_version", Text, nullable=False),  # Another only if 0.1.0 began the period.
    Column("shadow", Boolean, nullable=False),
    Column("state", Text, nullable=False),  # JSON
    Index("experiment_periods_by_name", "tenant", "name"),
)

# A segment is the searches with one value of a locale or an attribute.
experiment_segments = Table(
    "experiment_segments",
    metadata,
    *_numbered("period", "segment"),
    Column("dimension", Text, nullable=False),
    Column("value", Text, nullable=False),
    *_doubles("searches", "expires"),
    Index("experiment_segments_by_expiry", "expires"),
)

# A step is a stretch of a period's history. `time` is that of its latest search.
experiment_steps = Table(
    "experiment_steps", metadata, *_numbered("period", "step"), *_doubles("time")
)

experiment_users = Table(
    "experiment_users",
    metadata,
    *_numbered("period", "step", "segment", "arm", "band"),
    *_doubles(*USER_SUMS),
)

# Pipelines' runs, in narrow bands of latency.
experiment_runs = Table(
    "experiment_runs", metadata, *_numbered("period", "arm", "cached", "band"), *_doubles(*RUN_SUMS)
)

experiment_counts = Table(
    "experiment_counts",
    metadata,
    *_numbered("period", "segment"),
    Column("name", Text, primary_key=True),
    *_doubles("total"),
)

# How far a shadow's pages differ for each query.
experiment_queries = Table(
    "experiment_queries",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("period", Integer, nullable=False),
    Column("distance", Double, nullable=False),
    Column("samples", BigInteger, nullable=False),
    Column("first_seq", BigInteger, nullable=False),
    Column("state", Text, nullable=False),  # JSON
    Column("expires", Double, nullable=False),
    Index("experiment_queries_by_distance", "period", "distance", "samples", "first_seq"),
    Index("experiment_queries_by_expiry", "expires"),
)
