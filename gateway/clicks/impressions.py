"""Chooses the searches whose impressions count.

A search counts once it, or one of the tenant's next `QUIET_SEARCHES`, has feedback. So searches do
not count during an outage of feedback, and do if it arrives late.
"""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, select

from gateway.clicks.interval_set import IntervalSet
from gateway.storage.tables import requests

QUIET_SEARCHES = 100
PAGE_ROWS = 256


def newly_counted(
    connection: Connection, tenant: str, answered: Collection[int], counted: IntervalSet
) -> list[int]:
    """The numbers of the searches that count now that these have feedback. Updates `counted`."""
    found, first = [], max(answered, default=0) + 1
    for latest in sorted(answered, reverse=True):
        if latest >= first or latest < counted.first_missing:
            continue
        first, quiet = counted.first_missing, 0
        for seq in _shown_backwards(connection, tenant, first, latest):
            quiet = 0 if seq in answered else quiet + 1
            if quiet > QUIET_SEARCHES:
                first = seq + 1
                break
            if seq not in counted:
                found.append(seq)
        counted.add(first, latest)
    return found


def _shown_backwards(connection: Connection, tenant: str, first: int, last: int) -> Iterator[int]:
    shown = select(requests.c.seq).where(requests.c.tenant == tenant, requests.c.shown > 0)
    latest = shown.order_by(requests.c.seq.desc()).limit(PAGE_ROWS)
    while True:
        seqs = connection.scalars(latest.where(requests.c.seq.between(first, last))).all()
        yield from seqs
        if len(seqs) < PAGE_ROWS:
            return
        last = seqs[-1] - 1
