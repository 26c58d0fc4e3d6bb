import sqlite3
from contextlib import closing

import pytest

from gateway.quotas import ledger
from gateway.reports.usage import usage_report
from gateway.storage import feedback
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.request_log import RequestLog
from gateway.storage.tables import feedback as feedback_table
from providers.billing.limits import Charge
from tests.gateway.storage.support import (
    budget,
    call,
    click,
    entry,
    eventually,
    exhaust,
    logged,
    rows_in,
)

BUDGET = budget(month=10)


@pytest.fixture
def ride_out(started, monkeypatch):
    """Puts every part through an outage, and returns the calls that were allowed during it."""

    async def scenario(database, begin, end):
        books = await started(ledger.SqlLedger(database))
        log = await started(RequestLog(database))
        store = await started(feedback.FeedbackStore(database))
        calls = await call(books, BUDGET, 0.01)
        events = [click("r1", event_id="e1")]

        begin()
        with monkeypatch.context() as hasty:
            hasty.setattr(ledger, "LEASE_WAIT_S", 0.2)
            hasty.setattr(feedback, "WAIT_S", 0.2)
            log.add(entry("r1"))
            books.record(Charge("acme", "default", "cohere", 0.01))
            during = await exhaust(books, BUDGET, 0.01)
            with pytest.raises(StorageUnavailable):
                await store.add("acme", events, 30)
        end()

        await eventually(lambda: call(books, BUDGET, 0.01))
        calls += 1 + during + await exhaust(books, BUDGET, 0.01, clients=8)
        await store.add("acme", events, 30)
        await eventually(lambda: logged(database))
        await books.close()
        assert calls + (not during) == 1000  # With no lease to cover it, the charge counts too.
        assert (await rows_in(database, feedback_table), log.dropped) == (1, 0)
        assert (await usage_report(ledger.SqlLedger(database))).calls == 1
        return during

    return scenario


@pytest.mark.parametrize("fault", ["stop", "pause"])
async def test_postgresql_goes_away_and_comes_back(tmp_path, postgres, started, ride_out, fault):
    database = await started(Database(tmp_path, postgres.url))
    assert 0 < await ride_out(database, getattr(postgres, fault), postgres.start) <= 11


async def test_postgresql_is_down_at_start_up(tmp_path, postgres, started, ride_out):
    postgres.stop()
    database = await started(Database(tmp_path, postgres.url))
    assert await ride_out(database, lambda: None, postgres.start) == 0


async def test_sqlite_is_locked_by_another_program(tmp_path, started, ride_out):
    database = await started(Database(tmp_path, None))
    with closing(sqlite3.connect(tmp_path / "gateway.sqlite3", timeout=20)) as other:
        assert (
            0
            < await ride_out(database, lambda: other.execute("BEGIN IMMEDIATE"), other.rollback)
            <= 11
        )
