"""Reads one version of an experiment from the request log, oldest first, in constant memory."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, case, func, select

from gateway.storage.log_reader import ITS_REQUEST
from gateway.storage.tables import feedback, requests, shadows

STREAMED_ROWS = 2000

ExperimentKey = tuple[str, str, str]
"""The tenant, the experiment's name and its version."""


def has_more_than(connection: Connection, count: int, key: ExperimentKey | None) -> bool:
    """Whether the experiment, or with no key the whole log, has more than `count` requests."""
    counted = select(requests.c.seq).where(*_enrolled(key) if key else ())
    return connection.scalar(counted.offset(count).limit(1)) is not None


def with_feedback(connection: Connection, key: ExperimentKey) -> Iterable[Sequence[Any]]:
    """Read a row for each event. A request with none gets one row, without `item_id` or `ids`."""
    wanted = select(
        requests.c.seq,
        requests.c.time,
        func.coalesce(requests.c.user_hash, requests.c.session_hash),
        requests.c.page_offset,
        requests.c.arm,
        requests.c.experiment_detail,
        case((feedback.c.item_id.is_not(None), requests.c.ids)),
        feedback.c.item_id,
        feedback.c.type,
        feedback.c.value,
    ).outerjoin_from(requests, feedback, ITS_REQUEST)
    return _stream(connection, wanted, key)


def with_shadows(connection: Connection, key: ExperimentKey) -> Iterable[Sequence[Any]]:
    its_shadow = and_(
        shadows.c.request_id == requests.c.request_id, shadows.c.tenant == requests.c.tenant
    )
    wanted = select(
        requests.c.time,
        requests.c.query,
        requests.c.ids,
        requests.c.experiment_detail,
        shadows.c.result,
    ).outerjoin_from(requests, shadows, its_shadow)
    return _stream(connection, wanted, key)


def _enrolled(key: ExperimentKey) -> list[ColumnElement[bool]]:
    columns = requests.c.tenant, requests.c.experiment, requests.c.experiment_version
    return [column == value for column, value in zip(columns, key, strict=True)]


def _stream(
    connection: Connection, wanted: Select[*tuple[Any, ...]], key: ExperimentKey
) -> Iterable[Sequence[Any]]:
    # `+ 0` keeps the query planner from choosing the index on expiry.
    kept = wanted.where(*_enrolled(key), requests.c.expires + 0 > time.time())
    ordered = kept.order_by(requests.c.time, requests.c.seq)
    return connection.execute(ordered.execution_options(yield_per=STREAMED_ROWS))
