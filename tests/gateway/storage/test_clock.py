"""Steps of the system's clock, faked inside this process."""

import time
from types import SimpleNamespace

import pytest

from gateway.quotas import leases
from gateway.quotas.ledger import SqlLedger
from gateway.storage import clock as clock_module
from gateway.storage import retention
from gateway.storage.clock import DAY_S, HOUR_S, period_around
from gateway.storage.request_log import RequestLog
from gateway.storage.tables import requests
from tests.gateway.storage.support import budget, entry, eventually, exhaust, rows_in


@pytest.fixture
def clock(monkeypatch):
    """At half past an hour. `error` is how wrong it is, and `passed` is time that really passed."""
    began = period_around("hour", time.time())[0] + HOUR_S / 2
    fake = SimpleNamespace(error=0, passed=0)
    fake.time = lambda: began + fake.passed + fake.error
    fake.monotonic = lambda: fake.passed
    for module in (clock_module, retention):
        monkeypatch.setattr(module, "time", fake)
    return fake


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_clock_far_ahead_does_not_delete_the_log(database, clock, restarts):
    log = RequestLog(database)
    log.add(entry("kept", time=clock.time(), retention_days=1))
    await log.flush()
    await log.purge()
    clock.error = 400 * DAY_S
    log = RequestLog(database) if restarts else log
    for _ in range(10):
        clock.passed += 33
        await log.purge()
    assert await rows_in(database, requests) == 1

    clock.error = 0
    clock.passed += DAY_S
    await log.purge()
    assert await rows_in(database, requests) == 0


async def test_purging_catches_up_after_a_long_stop_or_a_step_back(database, clock):
    log = RequestLog(database)
    log.add(entry("old", time=clock.time(), retention_days=5))
    await log.flush()
    await log.purge()
    clock.error = -400 * DAY_S
    await log.purge()
    clock.error, log = 7 * DAY_S, RequestLog(database)
    await log.purge()
    clock.passed += 3 * HOUR_S
    await log.purge()
    assert await rows_in(database, requests) == 0


@pytest.mark.parametrize("step", [400 * DAY_S, HOUR_S, -HOUR_S, -400 * DAY_S])
async def test_a_brief_step_neither_renews_nor_loses_a_budget(database, started, clock, step):
    ledger, caps = await started(SqlLedger(database)), budget(hour=1)
    assert await exhaust(ledger, caps, 0.6) == 1
    clock.error = step
    assert await exhaust(ledger, caps, 0.3) == 1
    clock.passed += 33
    assert await exhaust(ledger, caps, 0.3) == 0
    clock.error = 0
    assert await exhaust(ledger, caps, 0.1) == 1
    clock.passed += HOUR_S
    assert await exhaust(ledger, caps, 0.1) == 10


@pytest.mark.parametrize("step", [400 * DAY_S, -400 * DAY_S])
async def test_spend_is_remembered_after_a_lasting_step(
    database, started, clock, monkeypatch, step
):
    monkeypatch.setattr(leases, "IDLE_S", 0.2)
    ledger, caps = await started(SqlLedger(database)), budget("experiment:acme/x", hour=1)

    async def step_for_good(error):
        clock.error = error
        await ledger.spend(caps)
        clock.passed += clock_module.FOLLOW_STEP_AFTER_S + 1

    async def has_forgotten_the_first_hour():
        return len(ledger._accounts) == 1

    assert await exhaust(ledger, caps, 0.6) == 1
    await step_for_good(step)
    assert await exhaust(ledger, caps, 1) == 1
    await eventually(has_forgotten_the_first_hour)
    await step_for_good(0)
    assert await exhaust(ledger, caps, 0.1) == 4
