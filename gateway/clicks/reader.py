"""Feeds one tenant's statistics from the database: what is new, and the past, latest first.

A search's impressions are counted once it, or one of the tenant's next `QUIET_SEARCHES`, has
feedback. So they do not count during an outage of feedback, and do if it arrives late.
"""

import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, func, select

from gateway.clicks.impressions import MAX_IDS_CHARACTERS, ShownPage
from gateway.clicks.interval_set import IntervalSet
from gateway.clicks.reactions import reaction_to
from gateway.clicks.statistics import ClickStore
from gateway.storage.clock import HOUR_S
from gateway.storage.log_reader import ITS_REQUEST, Cursor
from gateway.storage.sql import read_all
from gateway.storage.tables import feedback, requests

QUIET_SEARCHES = 100
# However quiet the tenant, no more of other tenants' requests than this are searched through.
MAX_SCANNED_ROWS = 100_000
EVENT_ROWS = 500
PAGE_ROWS = 1000
REQUEST_ROWS = 20_000
MAX_PAST_SEARCHES = 20_000_000

_PAGE = [
    *(requests.c[name] for name in ShownPage.__struct_fields__[:-1]),
    func.substr(requests.c.ids, 1, MAX_IDS_CHARACTERS),
]


class _EventRow(ShownPage, array_like=True, gc=False):
    item_id: str
    type: str
    dwell_ms: float | None


class ClickLogReader:
    """Reads the log in steps, each of which may be repeated after a failure.

    The statistics are passed in, not held, so that they are freed when no policy uses them.
    """

    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.retention_s = 0.0
        self._counted = IntervalSet()
        self._searches = 0
        self._forgot_at = time.time()
        self._began: Cursor | None = None
        self._cursor = Cursor()
        self._past = range(0)
        """The numbers of the events from before it began that have yet to be read."""

    @property
    def has_past(self) -> bool:
        return self._began is None or (bool(self._past) and self._searches < MAX_PAST_SEARCHES)

    def read_new(self, connection: Connection, statistics: ClickStore, end: Cursor) -> bool:
        """Take a step towards `end`, and say whether it is still ahead."""
        if self._began is None:
            first = connection.execute(select(func.min(feedback.c.seq))).scalar_one()
            self._past = range(first or end.event + 1, end.event + 1)
            self._began = self._cursor = end
        old = self._cursor
        new = Cursor(
            min(max(end.request, old.request), old.request + REQUEST_ROWS),
            min(max(end.event, old.event), old.event + EVENT_ROWS),
        )
        # `+ 0` keeps the planner off that index, so each join starts from the new rows.
        if new.request > old.request and old.event:
            late_rows = requests.c.seq.between(old.request + 1, new.request)
            if not self._learn(connection, statistics, late_rows, feedback.c.seq + 0 <= old.event):
                return True
        if new.event > old.event:
            events = feedback.c.seq.between(old.event + 1, new.event)
            if not self._learn(connection, statistics, events, requests.c.seq + 0 <= new.request):
                return True
        self._cursor = new
        if time.time() - self._forgot_at > HOUR_S:
            self._forgot_at = time.time()
            statistics.forget_shoppers(before=self._forgot_at - self.retention_s)
        return new.request < end.request or new.event < end.event

    def read_past(self, connection: Connection, statistics: ClickStore) -> None:
        if self._began and self.has_past:
            numbers = self._past[-EVENT_ROWS:]
            events = feedback.c.seq.between(numbers[0], numbers[-1])
            earlier = requests.c.seq + 0 <= self._began.request
            if self._learn(connection, statistics, events, earlier):
                self._past = self._past[:-EVENT_ROWS]

    def _learn(
        self, connection: Connection, statistics: ClickStore, *chosen: ColumnElement[bool]
    ) -> bool:
        """Count the chosen events. False means that work is left, and the step must be repeated."""
        columns = *_PAGE, feedback.c.item_id, feedback.c.type, feedback.c.dwell_ms
        own = feedback.c.tenant + "" == self.tenant  # Spares looking up other tenants' requests.
        events = select(*columns).where(own, ITS_REQUEST, *chosen, *self._usable())
        reactions = [
            reacted
            for event in read_all(connection, events, _EventRow)
            if (reacted := event.match(event.item_id, reaction_to(event.type, event.dwell_ms)))
        ]
        done = self._count_searches(connection, statistics, {one.page.seq for one in reactions})
        if done and reactions:
            statistics.count_reactions(reactions)
        return done

    def _count_searches(
        self, connection: Connection, statistics: ClickStore, answered: Collection[int]
    ) -> bool:
        """Count the impressions of these searches and of the quiet ones before them.

        False if some are left: where clicks are rare, each event brings 100 searches with it.
        """
        earliest, enough = min(answered, default=0), self._searches + PAGE_ROWS
        for latest in sorted(answered, reverse=True):
            first, last = self._counted.gap_up_to(latest)
            first = max(first, last - MAX_SCANNED_ROWS)
            quiet = latest - last - 1
            if first > last or quiet >= QUIET_SEARCHES:
                continue
            if self._searches >= enough:
                return False
            limit = min(PAGE_ROWS, latest - earliest + 1 + QUIET_SEARCHES)
            rows = select(*_PAGE).where(requests.c.seq.between(first, last), *self._usable())
            rows = rows.order_by(requests.c.seq.desc()).limit(limit)
            pages = sorted(read_all(connection, rows, ShownPage), key=lambda page: -page.seq)
            if len(pages) == limit:
                first = pages[-1].seq
            for place, page in enumerate(pages):
                quiet = 0 if page.seq in answered else quiet + 1
                if quiet > QUIET_SEARCHES:
                    pages, first = pages[:place], page.seq + 1
                    break
            if pages:
                statistics.count_pages(pages)
            self._counted.add(first, last)
            self._searches += len(pages)
        return True

    def _usable(self) -> tuple[ColumnElement[bool], ...]:
        # `+ ""` and `+ 0` keep the query planner from choosing an index on tenant or expiry.
        own = requests.c.tenant + "" == self.tenant
        return own, requests.c.shown > 0, requests.c.expires + 0 > time.time()
