"""How workers divide a budget between them, in nano-dollars.

A worker spends only what it has leased, and the leases of a period never add up to more than its
cap. A lease includes what has been spent from it, so a worker that dies owes no further write.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, select

from gateway.quotas.usage import BudgetPeriod, recorded_spend
from gateway.storage.sql import lock, upsert
from gateway.storage.tables import leases

UNBUDGETED = 0
"""The worker under which spend from before the budget existed is entered."""

ACTIVE_S = 1.0
IDLE_S = 10.0
RECONCILE_S = 60.0


class Lease(NamedTuple):
    leased: int = 0
    spent: int = 0


class LeaseRequest(NamedTuple):
    """A worker's request to renew its lease."""

    term: BudgetPeriod
    worker: int
    cap: int
    spent: int
    kept: int
    """What the worker may spend while it waits, and so keeps whatever the answer."""
    needed: int
    spare: int
    call: int
    active: bool
    reconcile: bool

    def share(self, others: int) -> int:
        """The lease to grant, given what other workers hold.

        Its spare part shrinks, in whole calls, as the budget runs out, so that none is stranded.
        """
        room = self.cap - others
        fair = max(room - self.needed, 0) // 4
        spare = self.spare if self.spare <= fair else fair * self.active
        return min(self.needed + spare - spare % self.call, room)


class Grant(NamedTuple):
    leased: int
    others: int


@dataclass(slots=True, eq=False)
class Account:
    """A worker's lease and spend in one period of one budget. Times are monotonic."""

    term: BudgetPeriod
    cap: int
    leased: int = 0
    others: int | None = None
    """What everyone else had leased at the last look. None when that is too old to go by."""
    spent: int = 0
    held: int = 0
    """Reserved for calls under way."""
    awaited: int = 0
    """Needed by calls that wait for a larger lease."""
    call: int = 1
    """The size of the latest reservation."""
    refill_below: int = 0
    used_at: float = 0
    worker: int = field(default_factory=lambda: secrets.randbits(62) + 1)
    """The lease's id. It is random, so a clock that steps back cannot overwrite an old lease."""
    _peak: int = 0
    _spent_at_request: int = 0
    _requested_at: float = 0
    _reconcile_at: float = 0
    _stored: Lease = Lease()  # noqa: RUF009

    @property
    def free(self) -> int:
        return self.leased - self.spent - self.held

    def set_cap(self, cap: int) -> None:
        if cap < self.cap:  # What was leased under the old cap may not fit under the new one.
            self.leased = min(self.leased, self.spent + self.held)
        self.cap = cap

    def hold(self, amount: int) -> None:
        self.held += amount
        self._peak = max(self._peak, self.held)

    def is_idle(self, now: float) -> bool:
        """Whether it is unused, and the database knows all about it."""
        settled = self._stored == (self.spent, self.spent) and not self.held and not self.awaited
        return settled and now - self.used_at > IDLE_S

    def request_lease(self, now: float, *, closing: bool) -> LeaseRequest:
        """Build the next request for a lease, and stop using whatever it gives back."""
        used = self.spent + self.held
        per_second = (self.spent - self._spent_at_request) / max(now - self._requested_at, 0.05)
        # Lease five seconds of spending or 32 calls ahead, within 1% of the cap.
        ahead = min(max(int(5 * per_second), 32 * self.call), self.cap // 100)
        spare = max(ahead, 2 * self.call) + self._peak - self.held
        request = LeaseRequest(
            term=self.term,
            worker=self.worker,
            cap=self.cap,
            spent=self.spent,
            kept=used,
            needed=used + self.awaited,
            spare=0 if closing or now - self.used_at > IDLE_S else spare,
            call=self.call,
            active=now - self.used_at < ACTIVE_S,
            reconcile=self.others is None or now >= self._reconcile_at,
        )
        self.leased = max(used, min(self.leased, request.share(self.others or 0)))
        self._peak, self._spent_at_request, self._requested_at = self.held, self.spent, now
        self._stored = Lease(-1, -1)  # Unknown until the answer comes.
        return request._replace(kept=self.leased)

    def accept(self, request: LeaseRequest, grant: Grant) -> None:
        if self.cap >= request.cap:
            self.leased = grant.leased
        self.others = grant.others
        self.refill_below = (grant.leased - request.needed) // 2
        self._stored = Lease(grant.leased, request.spent)
        if request.reconcile:
            self._reconcile_at = self._requested_at + RECONCILE_S


def read_leases(
    connection: Connection, terms: Collection[BudgetPeriod]
) -> dict[BudgetPeriod, dict[int, Lease]]:
    """Read each period's leases, by worker."""
    found: dict[BudgetPeriod, dict[int, Lease]] = defaultdict(dict)
    rows = select(leases).where(
        leases.c.scope.in_({term.scope for term in terms}),
        leases.c.starts.in_({term.starts for term in terms}),
    )
    for row in connection.execute(rows):
        found[BudgetPeriod(row.scope, row.starts, row.ends)][row.worker] = Lease(
            row.leased, row.spent
        )
    return found


def grant_leases(connection: Connection, requests: Sequence[LeaseRequest]) -> list[Grant]:
    if not requests:
        return []
    lock(connection, "leases")
    stored = read_leases(connection, [request.term for request in requests])
    recorded = recorded_spend(
        connection, [request.term for request in requests if request.reconcile]
    )
    grants, changed = [], []
    for request in requests:
        holders = stored[request.term]
        before = holders.pop(request.worker, None)
        others = sum(lease.leased for lease in holders.values())
        if (missing := recorded[request.term] - others - request.kept) > 0:
            earlier = holders.get(UNBUDGETED, Lease()).leased + missing
            changed.append(_row(request.term, UNBUDGETED, Lease(earlier, earlier)))
            others += missing
        lease = Lease(max(request.kept, request.share(others)), request.spent)
        if lease != before:
            changed.append(_row(request.term, request.worker, lease))
        grants.append(Grant(lease.leased, others))
    upsert(connection, leases, changed)
    return grants


def _row(term: BudgetPeriod, worker: int, lease: Lease) -> dict[str, object]:
    return {**term._asdict(), "worker": worker, **lease._asdict()}
