"""What counts against a provider, and for whom."""

import asyncio
import json
import time

import pytest

from providers.base import Job
from providers.errors import BreakerOpen
from providers.resilience import breaker
from tests.providers.chain import outcomes
from tests.server import eventually

TEXTS = ["blue suitcase", "red backpack", "red wine"]


async def firsts(chain, count, **rest):
    """The first outcome of each of so many different searches."""
    return [outcomes(await chain.score(f"q {n}", TEXTS, **rest))[0][1] for n in range(count)]


def completion(finish_reason, **message):
    choice = {"message": message, "finish_reason": finish_reason}
    return {"mode": "status", "status": 200, "body": json.dumps({"choices": [choice]})}


@pytest.mark.parametrize(
    "fault",
    [
        completion("stop", refusal="no"),
        completion("content_filter"),
        completion("length", content='{"ids": [1'),
        {"mode": "status", "status": 400, "body": '{"error": {"code": "content_filter"}}'},
        {"mode": "status", "status": 413},
    ],
)
async def test_what_is_wrong_with_an_input_never_opens_it(chain_on, vendor, fault):
    chain = await chain_on(llm={})
    vendor.behave(**fault)
    assert set(await firsts(chain, 12)) <= {"invalid", "error"}
    assert not chain.providers["llm"].breaker.is_open()


@pytest.mark.parametrize("kind", ["voyage", "llm"])
async def test_unexplained_400s_open_it_only_for_the_tenant_that_drew_them(chain_on, vendor, kind):
    chain = await chain_on(**{kind: {}})
    vendor.behave("status", status=400)
    assert await firsts(chain, 12) == ["error"] * 10 + ["breaker_open"] * 2
    assert chain.providers[kind].breaker.is_open()
    vendor.behave("ok")
    assert await firsts(chain, 1, tenant="other") == ["ok"]


async def test_one_bad_input_sent_again_and_again_does_not_open_it(chain_on, vendor):
    chain = await chain_on(jina={})
    vendor.behave("status", status=400)
    for _ in range(25):
        assert outcomes(await chain.score("the same", TEXTS)) == [("jina", "error")]


@pytest.mark.parametrize(
    ("fault", "for_the_other"),
    [
        ({"mode": "throttle", "retry_after": 30}, "ok"),
        ({"mode": "throttle", "retry_after": None}, "ok"),
        ({"mode": "hang"}, "ok"),
        ({"mode": "status", "status": 500}, "breaker_open"),
        ({"mode": "status", "status": 401}, "breaker_open"),
    ],
)
async def test_only_the_providers_own_failures_shut_out_another_tenant(
    chain_on, vendor, fault, for_the_other
):
    chain = await chain_on(jina={"retries": 0})
    vendor.behave(**fault)
    await asyncio.gather(*(chain.score(f"q {n}", TEXTS, deadline_ms=1000) for n in range(8)))
    await asyncio.sleep(0.01)
    vendor.behave("ok")
    assert await firsts(chain, 1, deadline_ms=1000) == ["breaker_open"]
    assert await firsts(chain, 1, deadline_ms=1000, tenant="other") == [for_the_other]


def test_the_same_trouble_for_five_tenants_opens_it_for_all():
    circuit = breaker.Breaker()
    for tenant in "abcde":
        circuit.admit(1.0, "new")
        circuit.failed("late", 1.0, tenant)
    with pytest.raises(BreakerOpen):
        circuit.admit(1.0, "new")


def test_a_tenant_whose_input_fails_every_probe_leaves_the_others_a_turn(monkeypatch):
    circuit = breaker.Breaker()
    for _ in range(5):
        circuit.failed("server error")
    circuit.failed("refused", tenant="careless", rejected_query=1)
    later = time.monotonic() + 1.5 * breaker.PROBE_INTERVAL_S
    monkeypatch.setattr(time, "monotonic", lambda: later)
    with pytest.raises(BreakerOpen):
        circuit.admit(1.0, "careless")
    assert circuit.admit(1.0, "other")


@pytest.mark.parametrize("settings", [{}, {"timeout_ms": 250, "retries": 0}])
async def test_timeouts_from_a_blocked_event_loop_do_not_count(chain_on, vendor, settings):
    chain = await chain_on(jina=settings)
    vendor.behave("hang")
    searches = asyncio.gather(*(chain.score(f"q {n}", TEXTS, deadline_ms=600) for n in range(8)))
    await asyncio.to_thread(eventually, lambda: vendor.calls["jina"] == 8)
    time.sleep(0.6)  # noqa: ASYNC251
    assert [outcomes(answer) for answer in await searches] == [[("jina", "timeout")]] * 8
    await asyncio.sleep(0.01)
    assert not chain.providers["jina"].breaker.is_open()


async def test_timeouts_after_a_long_wait_for_admission_do_not_count(chain_on, vendor):
    chain = await chain_on(jina={})
    vendor.behave(delay_s=0.5)
    for number in range(6):
        await chain.score(f"q {number}", TEXTS, deadline_ms=1000, arrived=time.monotonic() - 0.9)
    await asyncio.sleep(0.01)
    assert vendor.calls["jina"] == 6
    assert not chain.providers["jina"].breaker.is_open()


async def test_timeouts_after_waiting_for_a_connection_do_not_count(chain_on, vendor):
    chain = await chain_on(jina={"max_concurrency": 6})
    vendor.behave("hang")
    holders = [asyncio.create_task(chain.score(f"held {n}", TEXTS)) for n in range(6)]
    waiters = asyncio.gather(*(chain.score(f"q {n}", TEXTS, deadline_ms=800) for n in range(6)))
    await asyncio.sleep(0.4)
    for holder in holders:
        holder.cancel()
    await waiters
    await asyncio.sleep(0.01)
    assert vendor.calls["jina"] == 12
    assert not chain.providers["jina"].breaker.is_open()


async def test_a_blocked_event_loop_does_not_skew_the_usual_latency(chain_on, vendor):
    chain = await chain_on(jina={})
    vendor.behave(delay_s=0.3)
    await chain.score("calm", TEXTS)
    job = Job("q", [(("title", "red"),)], time.monotonic() + 1)
    usual = chain.providers["jina"].expected_seconds(job)
    search = asyncio.create_task(chain.score("blocked", TEXTS))
    await asyncio.to_thread(eventually, lambda: vendor.calls["jina"] == 2)
    time.sleep(0.6)  # noqa: ASYNC251
    assert outcomes(await search) == [("jina", "ok")]
    assert chain.providers["jina"].expected_seconds(job) == usual >= 0.3
