import asyncio
import json
import time

import pytest
from sqlalchemy import func, select

from gateway.experiments import background
from gateway.experiments.background import BackgroundJob, BackgroundQueue
from gateway.reports.experiments.comparison import average_overlap
from gateway.reports.experiments.sums import periods
from gateway.reports.usage import usage_report
from gateway.storage.erasure import erase
from gateway.storage.log_reader import read_requests
from gateway.storage.retention import purge_batch
from gateway.storage.tables import shadows
from tests.gateway.experiments.support import (
    AS_SENT,
    QUERY,
    REVERSED,
    arm_of,
    codes,
    report_of,
    scored_by,
    search,
    trying,
)
from tests.shop import ids, opened, outcomes


@pytest.fixture
def paid(vendor):
    return {"paid": vendor.settings("jina", price={"per_1m_tokens": 100}, retries=0)}


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def stored_shadows(shop):
    await shop.gateway.experiments.shadow_log.flush()
    return await shop.gateway.database.read(lambda c: c.scalar(select(func.count(shadows.c.seq))))


def test_overlap_weighs_the_top_most():
    assert average_overlap("abc", "abc") == average_overlap("", "") == 1
    assert average_overlap("abc", "acb") == pytest.approx((1 + 1 / 2 + 1) / 3)
    assert average_overlap("abc", "bac") == pytest.approx((0 + 1 + 1) / 3)
    assert average_overlap("abc", "xyz") == average_overlap("abc", "") == 0


async def test_a_shadow_compares_pages_and_claims_no_winner(open_shop, vendor):
    shop = await open_shop(
        trying("shadow", scored_by("cohere")), {"cohere": vendor.settings("cohere")}
    )
    for query in (QUERY, QUERY, "x", "a1"):
        answer = await search(shop, query=query, top_n=len(AS_SENT))
        assert (ids(answer), arm_of(answer), outcomes(answer)) == (AS_SENT, "control", [])
        report = await report_of(shop)
    await search(shop, private=True)
    await search(shop, shown=0)
    await search(shop, query="a1", offset=3, page_of=answer["request_id"])

    report = await report_of(shop)
    assert (report.verdict, report.samples, report.dropped, report.pending) == (
        "undecided",
        4,
        0,
        0,
    )
    assert "changes the first ten results of 75.0% of pages" in report.summary
    worst, other = report.agreement.differences
    assert (worst.query, worst.samples, worst.control, worst.variant) == (
        QUERY,
        2,
        AS_SENT,
        REVERSED,
    )
    assert (other.query, report.agreement.identical_rate) == ("a1", 0.25)
    variant = report.variant
    assert (variant.cost_per_1k_usd, variant.uncached_cost_per_1k_usd) == (1.5, 2)
    assert (variant.cache_hit_rate, report.control.cost_per_1k_usd) == (0.25, 0)
    assert (await usage_report(shop.gateway.ledger)).background_cost_usd == 0.006


async def test_a_shadow_and_live_traffic_never_fill_each_others_cache(open_shop, paid):
    shop = await open_shop(trying("shadow", scored_by("paid")), paid)
    await search(shop, query="first", pipeline="new")
    await search(shop, query="first")
    await search(shop, query="second")
    assert (await report_of(shop)).variant.cache_hit_rate == 0
    assert outcomes(await search(shop, query="second", pipeline="new")) == [("paid", "ok")]


@pytest.mark.parametrize("fault", ["status", "throttle"])
async def test_a_failing_shadow_does_not_shut_out_live_calls(open_shop, vendor, paid, fault):
    shop = await open_shop(trying("shadow", scored_by("paid")), paid)
    vendor.behave(fault, retry_after=60)
    for number in range(8):
        assert not (await search(shop, query=f"q{number}"))["meta"]["degraded"]
    report = await report_of(shop)
    assert (report.samples, report.variant.failure_rate, codes(report)) == (8, 1, ["degraded"])
    vendor.behave("ok")
    assert outcomes(await search(shop, pipeline="new")) == [("paid", "ok")]


@pytest.mark.parametrize(
    ("provider", "experiment", "reason"),
    [
        ({}, {"budget_usd": {"month": 0.005}}, "budget"),
        ({"budget_usd": {"month": 0.006}}, {}, "budget"),
        ({"rate_limit": "4/day"}, {}, "overloaded"),
        ({"max_concurrency": 2}, {}, "overloaded"),
    ],
)
async def test_giving_way_is_a_drop_and_no_failure(open_shop, vendor, provider, experiment, reason):
    policy = trying("shadow", scored_by("cohere"), experiment=experiment)
    shop = await open_shop(policy, {"cohere": vendor.settings("cohere", **provider)})
    vendor.behave(delay_s=0.3 if "max_concurrency" in provider else 0)
    for number in range(10):
        await search(shop, query=f"q{number}")
    report = await report_of(shop)
    assert 0 < report.samples == vendor.calls["cohere"] < 10
    assert (report.left_out, report.variant.failure_rate) == ({reason: 10 - report.samples}, 0)
    assert outcomes(await search(shop, pipeline="new")) == [("cohere", "ok")]


@pytest.mark.parametrize("bound", [("MAX_WAITING", 3), ("MAX_BYTES", 1500)])
async def test_every_drop_is_counted_after_a_restart(tmp_path, vendor, paid, monkeypatch, bound):
    monkeypatch.setattr(background, *bound)
    monkeypatch.setattr(background, "MAX_RUNNING", 1)
    monkeypatch.setattr(background, "DRAIN_S", 0.05)
    vendor.behave("hang")
    policy = trying("shadow", scored_by("paid"))
    async with opened(tmp_path, policy, paid) as shop:
        for _ in range(20):
            assert ids(await search(shop)) == AS_SENT
        await until(lambda: vendor.calls)
        await shop.gateway.request_log.flush()
        assert len(await shop.gateway.database.read(lambda c: list(read_requests(c, "shop")))) == 20
    async with opened(tmp_path, policy, paid) as shop:
        report = await report_of(shop)
    assert (report.samples, report.dropped, report.pending) == (0, 20, 0)
    assert set(report.left_out) == {"overloaded", "shutdown"}
    assert report.left_out["shutdown"] <= 4


async def test_shutdown_finishes_quick_shadows(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "DRAIN_S", 30)
    async with opened(tmp_path, trying("shadow")) as shop:
        for _ in range(5):
            await search(shop)
    async with opened(tmp_path, trying("shadow")) as shop:
        assert (await report_of(shop)).samples == 5


async def test_a_result_that_never_comes_is_pending_and_then_lost(open_shop, monkeypatch):
    shop = await open_shop(trying("shadow"))
    monkeypatch.setattr(shop.gateway.experiments.shadow_log, "add", lambda _: None)
    await search(shop)
    assert (await report_of(shop)).pending == 1
    monkeypatch.setattr(periods, "LOST_AFTER_S", 0)
    assert (await report_of(shop)).left_out == {"lost": 1}


async def test_erasure_and_expiry_remove_results_even_of_runs_under_way(open_shop, vendor, paid):
    shop = await open_shop(trying("shadow", scored_by("paid")), paid)
    await search(shop, "stays")
    await search(shop, "goes")
    await report_of(shop)
    vendor.behave(delay_s=0.3)
    await search(shop, "goes", "later")
    await erase(shop.gateway.database, "shop", "goes")
    assert (await report_of(shop)).samples == await stored_shadows(shop) == 1
    await shop.gateway.database.run(lambda c: purge_batch(c, time.time() + 31 * 86_400))
    assert await stored_shadows(shop) == 0


async def test_nothing_starts_while_the_loop_or_the_cores_are_busy(monkeypatch):
    ran, busy = [], {"loop": True, "cores": True}

    def job(name, needs_cores):
        async def run():
            ran.append(name)

        return BackgroundJob(run, ran.append, 0, needs_cores)

    # A thread that is at work all the time has used as much as the clock shows.
    monkeypatch.setattr(time, "thread_time", lambda: time.monotonic() if busy["loop"] else 0)
    runner = BackgroundQueue(lambda: busy["cores"])
    assert runner.submit(job("local", True)) and runner.submit(job("remote", False))
    await runner.drain(0.05)
    assert ran == []
    busy["loop"] = False
    await until(lambda: ran)
    monkeypatch.setattr(background, "MAX_WAIT_S", 0)
    await runner.drain(20)
    assert ran == ["remote", "overloaded"]


async def test_a_request_with_embeddings_is_shadowed_and_captured(open_shop):
    experiment = {"name": "e", "mode": "shadow", "control": "default", "variant": "other"}
    pipelines = {"default": {}, "other": {"stages": [{"type": "diversify", "provider": None}]}}
    shop = await open_shop(
        {"pipelines": pipelines, "experiments": [experiment | {"sample": 1}], "log": {"capture": 1}}
    )
    answer = await shop.rank("q", [{"title": "a", "embedding": [0.1, n]} for n in range(3)])
    assert answer["meta"]["experiment"] == {"name": "e", "arm": "control"}
    await shop.gateway.request_log.flush()
    [logged] = await shop.gateway.database.read(
        lambda c: list(read_requests(c, "shop", captured=True))
    )
    assert json.loads(logged.capture)["candidates"][2]["embedding"] == [0.1, 2]
