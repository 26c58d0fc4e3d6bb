"""Counts the feedback events that belong to no logged search."""

import time
from collections import Counter

from sqlalchemy import Connection, exists, func, select

from gateway.storage.aggregates.batch import Batch
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.clock import DAY_S
from gateway.storage.log_reader import of_request
from gateway.storage.tables import feedback, requests, unmatched_feedback

COUNTED_S = 7 * DAY_S
MATCH_WITHIN_S = 60.0
"""The latest events are left out, since their searches may still be queued."""


def aggregate_unmatched(batch: Batch) -> None:
    """Count each event that arrives without its search, and take it off once that is there."""
    events: Counter[tuple[str, int]] = Counter()
    old = read_progress(batch.connection).cursor
    if batch.cursor.event > old.event:
        its_search = exists().where(
            of_request(feedback), requests.c.seq + 0 <= batch.cursor.request
        )
        arrived = select(feedback.c.tenant, feedback.c.time).where(~its_search)
        arrived = arrived.where(feedback.c.seq.between(old.event + 1, batch.cursor.event))
        rows = batch.connection.execute(arrived).all()
        events.update((tenant, _minute(at)) for tenant, at in rows)
    for before, after in batch.changes:
        if after and not before:
            for event in after.events:
                if event.seq <= old.event:
                    events[after.tenant, _minute(event.time)] -= 1
    first = _minute(time.time() - COUNTED_S)
    changes = [
        {"tenant": tenant, "minute": minute, "events": count, "expires": minute * 60 + COUNTED_S}
        for (tenant, minute), count in events.items()
        if count and minute >= first
    ]
    batch.add(unmatched_feedback, changes)


def count_unmatched(connection: Connection, tenant: str, now: float) -> int:
    """Count those of the last seven days. It is too high while the aggregates are behind."""
    c = unmatched_feedback.c
    minutes = c.minute.between(_minute(now - COUNTED_S) + 1, _minute(now - MATCH_WITHIN_S) - 1)
    total = select(func.sum(c.events)).where(c.tenant == tenant, minutes, c.events > 0)
    return int(connection.scalar(total) or 0)


def describe_unmatched(events: int) -> str:
    return (
        f"{events:,} feedback event{'s' * (events != 1)} in the last 7 days matched no logged "
        "search. Send each answer's `request_id` with its clicks."
    )


def _minute(moment: float) -> int:
    return int(moment // 60)
