import asyncio
import time

from sqlalchemy import func, select

from gateway.storage.feedback import FeedbackEvent
from gateway.storage.log_entries import LogEntry
from gateway.storage.log_reader import read_requests
from providers.billing.limits import Budget, Caps
from providers.errors import OverBudget


def entry(request_id, **changes):
    usual = {
        "tenant": "acme",
        "time": time.time(),
        "retention_days": 30,
        "pipeline": "default",
        "policy_version": "9f2c1a",
        "query": "red backpack",
        "ids": ["a", 7],
    }
    return LogEntry(request_id=request_id, **usual | changes)


def click(request_id, **changes):
    return FeedbackEvent(**{"request_id": request_id, "id": "a", "type": "click"} | changes)


def budget(scope="tenant:acme", **caps):
    return [Budget(scope, Caps(**caps))]


async def call(ledger, budgets, reserved, cost=None, **options):
    """Whether the ledger allowed one call."""
    try:
        reservation = await ledger.reserve(budgets, reserved, **options)
    except OverBudget:
        return False
    await asyncio.sleep(0)
    reservation.settle(reserved if cost is None else cost)
    return True


async def exhaust(ledger, budgets, reserved, cost=None, clients=1, **options):
    """How many calls were allowed before every client had been refused."""

    async def client():
        calls = 0
        while await call(ledger, budgets, reserved, cost, **options):
            calls += 1
        return calls

    return sum(await asyncio.gather(*(client() for _ in range(clients))))


async def logged(database, tenant="acme", **filters):
    return await database.report(lambda c: list(read_requests(c, tenant, **filters)))


async def rows_in(database, table):
    return await database.read(lambda c: c.scalar(select(func.count()).select_from(table)))


async def eventually(check):
    async with asyncio.timeout(30):
        while not await check():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
