"""Budgets that hold across workers and restarts, and the figures of what was spent."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from math import inf

import msgspec
import structlog
from sqlalchemy import Connection

from gateway.quotas.leases import Account, Grant, Lease, grant_leases, read_leases
from gateway.quotas.usage import (
    BudgetPeriod,
    UsageBuffer,
    call_nanos,
    dollars,
    nanos,
    recorded_spend,
)
from gateway.storage.clock import Period, SteadyClock, period_around
from gateway.storage.database import Database
from gateway.storage.periodic import PeriodicTask
from gateway.storage.sql import upsert
from gateway.storage.tables import usage
from providers.billing.limits import Budget, Charge, Reservation, parse_scope
from providers.errors import OverBudget

SYNC_INTERVAL_S = 0.5
LEASE_WAIT_S = 1.0
BACKGROUND_PERCENT = 80

log = structlog.get_logger()


class BudgetSpend(msgspec.Struct):
    scope: str
    period: Period
    cap_usd: float
    spent_usd: float
    leased_usd: float
    """Not known to be spent, but set aside by workers, including any that were killed."""
    resets_at: datetime


class SqlLedger:
    """Reserves money from leases in memory. A background task renews them and saves the usage."""

    def __init__(
        self,
        database: Database,
        *,
        clock: Callable[[], float] | None = None,
        on_charge: Callable[[Charge], None] = lambda _: None,
    ) -> None:
        self._on_charge = on_charge
        self.database = database
        self.clock = clock or SteadyClock()
        self._accounts: dict[BudgetPeriod, Account] = {}
        self._current: dict[tuple[str, Period], Account] = {}
        self.usage_buffer = UsageBuffer(self.clock)
        self.count_request = self.usage_buffer.count_request
        self._syncer = PeriodicTask(self._sync, SYNC_INTERVAL_S)
        self._synced = asyncio.Event()
        self._overdue_at = inf
        """When the sync under way becomes overdue. After a failed sync it is in the past."""

    async def start(self) -> None:
        self._syncer.start()

    async def close(self) -> None:
        """Hand back the leases and save the usage figures."""
        await self._syncer.close()
        if unsaved := self.usage_buffer.unsaved():
            log.warning("usage_not_saved", rows=len(unsaved))

    def record(self, charge: Charge) -> None:
        self.usage_buffer.record(charge)
        self._on_charge(charge)

    async def reserve(
        self, budgets: Sequence[Budget], amount_usd: float, *, background: bool = False
    ) -> Reservation:
        amount = nanos(amount_usd)
        while True:
            accounts = self._accounts_with_room(budgets, amount, background)
            if not amount or all(account.free >= amount for account in accounts):
                break
            await self._await_leases(accounts, amount)
        for account in accounts:
            account.hold(amount)
            if account.free < account.refill_below and self._overdue_at == inf:
                self._syncer.wake()
        return _Reservation(accounts, amount)

    async def spend(self, budgets: Sequence[Budget]) -> list[BudgetSpend]:
        """Where each cap stands in its current period."""
        caps = [
            (BudgetPeriod(scope, *period_around(period, self.clock())), period, cap_usd)
            for scope, period, cap_usd in _each_cap(budgets)
        ]
        own = {term: {a.worker: Lease(a.leased, a.spent)} for term, a in self._accounts.items()}

        def read(connection: Connection) -> list[BudgetSpend]:
            terms = [term for term, _, _ in caps]
            stored, recorded = read_leases(connection, terms), recorded_spend(connection, terms)
            spends = []
            for term, period, cap_usd in caps:
                held = (stored[term] | own.get(term, {})).values()
                spent = max(sum(lease.spent for lease in held), recorded[term])
                spends.append(
                    BudgetSpend(
                        scope=term.scope,
                        period=period,
                        cap_usd=cap_usd,
                        spent_usd=dollars(spent),
                        leased_usd=dollars(max(sum(lease.leased for lease in held) - spent, 0)),
                        resets_at=datetime.fromtimestamp(term.ends, UTC),
                    )
                )
            return spends

        return await self.database.report(read, timeout_s=15)

    def _accounts_with_room(
        self, budgets: Sequence[Budget], amount: int, background: bool
    ) -> list[Account]:
        now, used_at = self.clock(), time.monotonic()
        accounts = []
        for scope, period, cap_usd in _each_cap(budgets):
            cap = nanos(cap_usd)
            account = self._current.get((scope, period))
            if account is None or not account.term.starts <= now < account.term.ends:
                term = BudgetPeriod(scope, *period_around(period, now))
                account = self._accounts.setdefault(term, Account(term, cap))
                self._current[scope, period] = account
            account.set_cap(cap)
            account.used_at, account.call = used_at, amount or account.call
            # Background work leaves a part for live traffic, except in an experiment's budget.
            if background and parse_scope(scope)[0] != "experiment":
                cap = cap * BACKGROUND_PERCENT // 100
            if amount and (account.others or 0) + account.spent + account.held + amount > cap:
                purpose = "background work" if background else "this call"
                raise OverBudget(
                    f"the budget of {scope} for this {period} (${cap_usd:g}) "
                    f"has too little left for {purpose}",
                    limit_of=scope,
                )
            if account not in accounts:
                accounts.append(account)
        return accounts

    async def _await_leases(self, accounts: list[Account], amount: int) -> None:
        timeout_s = min(self._overdue_at - time.monotonic(), LEASE_WAIT_S)
        if timeout_s > 0 and not self._syncer.closing:
            for account in accounts:
                account.awaited += amount
            self._syncer.wake()
            try:
                async with asyncio.timeout(timeout_s):
                    await self._synced.wait()
                return
            except TimeoutError:
                pass
            finally:
                for account in accounts:
                    account.awaited -= amount
        raise OverBudget("the budget cannot be checked while the database is down or slow")

    async def _sync(self) -> None:
        self.clock()  # So that it notices a step of the system clock even while no calls come.
        now = time.monotonic()
        accounts = self._accounts_in_use(now)
        requests = [
            account.request_lease(now, closing=self._syncer.closing) for account in accounts
        ]
        rows = self.usage_buffer.unsaved()

        def write(connection: Connection) -> list[Grant]:
            upsert(connection, usage, rows)
            return grant_leases(connection, requests)

        if not requests and not rows:
            return
        self._overdue_at = min(self._overdue_at, now + LEASE_WAIT_S)
        try:
            grants = await self.database.run(write)
        except Exception:
            self._overdue_at = now
            raise
        else:
            self._overdue_at = inf
            self.usage_buffer.mark_saved(rows)
            for account, request, grant in zip(accounts, requests, grants, strict=True):
                account.accept(request, grant)
        finally:
            self._synced.set()
            self._synced = asyncio.Event()

    def _accounts_in_use(self, now: float) -> list[Account]:
        in_use, current = [], set(self._current.values())
        for term, account in list(self._accounts.items()):
            if not account.is_idle(now):
                in_use.append(account)
            elif account in current:
                account.others = None
            else:
                del self._accounts[term]
        return in_use


class _Reservation:
    __slots__ = ("_accounts", "_amount")

    def __init__(self, accounts: list[Account], amount: int) -> None:
        self._accounts = accounts
        self._amount = amount

    def settle(self, cost_usd: float) -> None:
        cost = call_nanos(cost_usd)
        while self._accounts:
            account = self._accounts.pop()
            account.held -= self._amount
            account.spent += cost


def _each_cap(budgets: Sequence[Budget]) -> Iterator[tuple[str, Period, float]]:
    periods: tuple[Period, ...] = ("hour", "day", "month")
    for scope, caps in budgets:
        for period in periods:
            if (cap_usd := getattr(caps, period)) is not None:
                yield scope, period, cap_usd
