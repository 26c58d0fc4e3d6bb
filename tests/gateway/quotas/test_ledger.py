import asyncio
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import event

from gateway.quotas import leases
from gateway.quotas import ledger as ledger_module
from gateway.quotas.leases import Account, Grant
from gateway.quotas.ledger import SqlLedger
from gateway.quotas.usage import BudgetPeriod
from gateway.reports import usage
from gateway.reports.usage import usage_report
from gateway.storage.tables import feedback
from policies.errors import BadRequest
from providers.billing.limits import Charge
from providers.errors import OverBudget
from tests.gateway.storage.support import budget, call, eventually, exhaust, rows_in


class Clock:
    now = datetime(2027, 2, 28, 22, 30, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def worker(database, started, clock):
    return lambda: started(SqlLedger(database, clock=clock))


@pytest.fixture
async def ledger(worker):
    return await worker()


@pytest.mark.parametrize(("cap", "price", "calls"), [(0.3, 0.1, 3), (1, 0.002, 500), (0, 0.1, 0)])
async def test_a_budget_of_n_calls_allows_n(ledger, cap, price, calls):
    assert await exhaust(ledger, budget(day=cap), price, clients=64) == calls
    assert await call(ledger, budget(day=cap), 0)


async def test_processes_migrate_together_and_share_a_budget_and_a_key(spawn):
    outputs = [(await process.stdout.read()).split() for process in await spawn("spend_all", 3)]
    # One can give up while another still holds the last call's worth, so a fourth comes after.
    outputs += [(await process.stdout.read()).split() for process in await spawn("spend_all", 1)]
    assert sum(int(calls) for calls, _ in outputs) == 1000
    assert len({hashed for _, hashed in outputs}) == 1


async def test_a_kill_loses_no_spend_or_feedback_and_little_budget(database, spawn, started):
    (process,) = await spawn("work_until_killed", 1)
    for _ in range(50):
        assert await process.stdout.readline()
    process.kill()
    done = 50 + len((await process.stdout.read()).split())
    assert await rows_in(database, feedback) >= done
    left = await exhaust(await started(SqlLedger(database)), budget(month=20), 0.002, clients=8)
    assert 9890 <= done + left <= 10_000


async def test_a_clean_restart_loses_nothing(worker):
    first = await worker()
    assert await call(first, budget(day=10), 0.01)
    await first.close()
    assert await exhaust(await worker(), budget(day=10), 0.01, clients=8) == 999


async def test_large_reservations_free_what_they_did_not_spend(ledger):
    assert await exhaust(ledger, budget(day=1), 0.5, 0.01) == 51


async def test_all_budgets_hold_or_none(ledger):
    both = budget(hour=5, day=1) + budget("provider:cohere", month=0.3)
    assert await exhaust(ledger, both, 0.1, clients=4) == 3
    assert await exhaust(ledger, budget(hour=5, day=1), 0.1) == 7


async def test_a_cancelled_reservation_holds_nothing(ledger):
    waiting = asyncio.create_task(ledger.reserve(budget(day=1), 1))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert await exhaust(ledger, budget(day=1), 0.5) == 2


async def test_reserving_and_refusing_do_not_wait_for_the_database(ledger):
    def without_waiting(amount):
        with pytest.raises(StopIteration) as finished:
            ledger.reserve(budget(day=100), amount).send(None)
        finished.value.value.settle(amount)

    assert await call(ledger, budget(day=100), 0.002)
    for _ in range(30):
        without_waiting(0.002)
    assert await exhaust(ledger, budget(day=100), 99.938) == 1
    with pytest.raises(OverBudget, match=r"tenant:acme for this day \(\$100\)"):
        without_waiting(0.002)


async def test_an_idle_lease_is_handed_back(worker, monkeypatch):
    monkeypatch.setattr(ledger_module, "SYNC_INTERVAL_S", 0.05)
    monkeypatch.setattr(leases, "ACTIVE_S", 0.1)
    idle, busy = await worker(), await worker()
    calls = await call(idle, budget(day=10), 0.01)

    async def used_to_the_end():
        nonlocal calls
        calls += await exhaust(busy, budget(day=10), 0.01, clients=8)
        return calls >= 1000

    await eventually(used_to_the_end)
    assert calls + await exhaust(idle, budget(day=10), 0.01) == 1000


async def test_a_worker_at_rest_looks_again_before_spending(worker, monkeypatch):
    monkeypatch.setattr(ledger_module, "SYNC_INTERVAL_S", 0.02)
    monkeypatch.setattr(leases, "IDLE_S", 0.1)
    resting, busy = await worker(), await worker()
    assert await call(resting, budget(day=1), 0.01)
    await eventually(lambda: call(busy, budget(day=1), 0.99))
    assert not await call(resting, budget(day=1), 0.01)


async def test_edited_caps_apply_at_once(ledger):
    assert await call(ledger, budget(day=1000), 0.1)
    assert await exhaust(ledger, budget(day=0.3), 0.1) == 2
    assert await exhaust(ledger, budget(day=0.5), 0.1) == 2


async def test_a_new_budget_counts_earlier_spend_once(worker, clock):
    earlier, ledger = await worker(), await worker()
    earlier.record(Charge("acme", "default", "cohere", 0.3))
    earlier.record(Charge("other", "default", "cohere", 0.1))
    await earlier.close()
    clock.now += 3600
    ledger.record(Charge("acme", "default", "jina", 0.2))
    assert await exhaust(ledger, budget(day=1), 0.1) == 5
    assert await exhaust(ledger, budget(hour=1), 0.1) == 8
    assert await exhaust(ledger, budget("provider:cohere", day=1), 0.1) == 6
    await ledger.close()
    assert await exhaust(await worker(), budget(day=1.2), 0.1) == 2


async def test_many_budgets_take_no_more_queries_than_a_few(database, worker):
    earlier, ledger, statements = await worker(), await worker(), []
    for number in range(50):
        earlier.record(Charge(f"t{number}", "default", "cohere", number))
    await earlier.close()
    event.listen(database._engine, "after_cursor_execute", lambda *_: statements.append(1))
    budgets = [one for n in range(50) for one in budget(f"tenant:t{n}", day=99)]
    assert await call(ledger, budgets, 1)
    assert [one.spent_usd for one in await ledger.spend(budgets)] == list(range(1, 51))
    assert len(statements) < 50


async def test_periods_roll_over(ledger, clock):
    caps = budget(hour=0.2, month=0.4)
    late = await ledger.reserve(caps, 0.1)
    assert await exhaust(ledger, caps, 0.1) == 1
    clock.now += 3600
    late.settle(0.1)
    assert await exhaust(ledger, caps, 0.1) == 2
    clock.now += 3600  # March
    assert await exhaust(ledger, caps, 0.1) == 2


async def test_background_work_leaves_a_fifth(ledger):
    assert await exhaust(ledger, budget(day=1), 0.1, background=True) == 8
    assert await exhaust(ledger, budget(day=1), 0.1) == 2
    assert await exhaust(ledger, budget("experiment:acme/x", day=1), 0.1, background=True) == 10


async def test_spend_is_reported_against_each_cap(ledger):
    assert await call(ledger, budget(hour=5, month=50), 1, 0.25)
    hour, month = await ledger.spend(budget(hour=5, month=50))
    assert (hour.period, hour.cap_usd, hour.spent_usd, month.spent_usd) == ("hour", 5, 0.25, 0.25)
    assert month.resets_at == datetime(2027, 3, 1, tzinfo=UTC)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.integers(0, 3000),
    st.lists(
        st.tuples(
            st.integers(0, 2),
            st.sampled_from(["reserve", "reserve", "settle", "claim", "answer", "lose"]),
            st.integers(1, 200),
        ),
        min_size=30,
        max_size=120,
    ),
)
def test_stored_leases_cover_all_use_and_fit_the_cap_in_any_interleaving(cap, steps):
    accounts = [Account(BudgetPeriod("tenant:acme", 0, 3600), cap) for _ in range(3)]
    stored, pending = [0, 0, 0], {}
    for tick, (worker, action, amount) in enumerate(steps):
        account, now = accounts[worker], tick / 10
        if action == "reserve":
            account.call, account.used_at = amount, now
            if account.free >= amount:
                account.hold(amount)
        elif action == "settle":
            account.spent, account.held = account.spent + min(amount, account.held), 0
        elif worker not in pending:
            pending[worker] = account.request_lease(now, closing=False)
        else:
            claim, others = pending.pop(worker), sum(stored) - stored[worker]
            stored[worker] = max(claim.kept, claim.share(others))
            if action != "lose":
                account.accept(claim, Grant(stored[worker], others))
        assert sum(stored) <= cap
        assert account.spent + account.held <= stored[worker]


def count(ledger, tenant="acme", latency_ms=12.0, degraded=False):
    ledger.count_request(
        tenant, "default", degraded=degraded, latency_ms=latency_ms, cache_hits=3, cache_misses=1
    )


async def test_usage_adds_up_saved_and_unsaved_figures_once(worker):
    other, ledger = await worker(), await worker()
    for books in (other, ledger):
        count(books)
        books.record(Charge("acme", "default", "cohere", 0.1))
    await other.close()

    async def saved():
        return (await usage_report(other)).requests == 2

    await eventually(saved)
    count(ledger, degraded=True)
    ledger.record(Charge("acme", "default", "cohere", 0.1, estimated=True))
    ledger.record(Charge("acme", "llm", "llm", 0.4, background=True))
    report = await usage_report(ledger, tenant="acme")
    assert (report.requests, report.degraded, report.calls, report.cache_hits) == (3, 1, 4, 9)
    assert (report.cost_usd, report.estimated_cost_usd) == (0.7, 0.1)
    assert report.background_cost_usd == 0.4


async def test_usage_is_filtered_and_grouped_alike_before_and_after_saving(worker, clock):
    ledger = await worker()
    for tenant, cost in [("acme", 0.1), ("acme", 0.2), ("other", None)]:
        count(ledger, tenant)
        ledger.record(Charge(tenant, "default", "cohere", cost))
        clock.now += 3600
    february = datetime(2027, 2, 1)

    async def check(books):
        assert (await usage_report(books)).requests == 1
        assert (await usage_report(books, tenant="acme", start=february)).cost_usd == 0.3
        assert (
            await usage_report(books, tenant="\0", start=datetime.min, end=datetime.max)
        ).calls == 0
        assert (await usage_report(books, start=february, end=datetime(2027, 2, 28, 23))).calls == 1
        report = await usage_report(books, start=february, group_by=["day", "tenant"])
        assert (report.cost_usd, report.known_cost_usd, report.unpriced_calls) == (None, 0.3, 1)
        groups = [(group.day.day, group.tenant, group.cost_usd) for group in report.groups]
        assert groups == [(28, "acme", 0.3), (1, "other", None)]
        report = await usage_report(books, group_by=["hour", "pipeline", "provider"])
        groups = [(group.provider, group.requests, group.calls) for group in report.groups]
        assert groups == [("cohere", 0, 1), (None, 1, 0)]

    await check(ledger)
    await ledger.close()
    await check(await worker())


async def test_a_report_of_too_many_groups_is_refused(worker, monkeypatch):
    monkeypatch.setattr(usage, "MAX_GROUPS", 2)
    earlier, ledger = await worker(), await worker()
    for tenant in "abc":
        count(earlier, tenant)
    await earlier.close()
    assert len((await usage_report(ledger, group_by=["day"])).groups) == 1
    with pytest.raises(BadRequest, match="more than 2 groups"):
        await usage_report(ledger, group_by=["tenant"])


async def test_latency_percentiles_come_close(ledger):
    for latency_ms in range(1, 1001):
        count(ledger, latency_ms=latency_ms)
    latency = (await usage_report(ledger)).latency_ms
    assert (latency.mean, latency.p50, latency.p95, latency.p99) == (500.5, 500, 950, 990)


async def test_an_absurd_charge_does_not_stop_the_books(worker):
    ledger = await worker()
    for cost in (1e300, float("inf"), float("nan")):
        ledger.record(Charge("acme", "default", "cohere", cost))
    await ledger.close()
    assert (await usage_report(await worker())).calls == 3
