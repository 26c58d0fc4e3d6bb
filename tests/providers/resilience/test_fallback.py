import asyncio

import pytest

from providers.errors import BreakerOpen
from providers.resilience import breaker
from tests.providers.chain import outcomes

TEXTS = ["blue suitcase", "red backpack", "red wine"]
QUERY = "red backpack"


async def test_a_private_request_and_a_disabled_provider_make_no_call(chain_on, vendor):
    chain = await chain_on(jina={"enabled": False}, tei={})
    answer = await chain.score(QUERY, TEXTS, private=True)
    assert outcomes(answer) == [("jina", "skipped"), ("tei", "skipped")]
    assert not vendor.calls


@pytest.mark.parametrize(
    ("fault", "calls"),
    [
        ({"mode": "throttle", "retry_after": 3600}, 1),
        ({"mode": "status", "status": 400}, 1),
        ({"mode": "status", "status": 503}, 3),
    ],
)
async def test_retries_are_made_only_where_they_fit_and_could_help(chain_on, vendor, fault, calls):
    chain = await chain_on(jina={"retries": 2})
    vendor.behave(**fault)
    await chain.score(QUERY, TEXTS)
    assert vendor.calls["jina"] == calls


async def test_a_retry_is_made_when_the_fallback_is_known_to_be_slower(chain_on, vendor):
    chain = await chain_on(jina={}, tei={})
    await chain.score("learn how fast jina is", TEXTS)
    vendor.behave("status", status=400, only="jina")
    vendor.behave(delay_s=1, only="tei")
    await chain.score("learn how slow tei is", TEXTS)
    vendor.behave("status", status=500, only="jina", times=1)
    assert outcomes(await chain.score(QUERY, TEXTS)) == [("jina", "error"), ("jina", "ok")]


async def test_the_breaker_opens_and_a_probe_closes_it(chain_on, vendor, monkeypatch):
    monkeypatch.setattr(breaker, "PROBE_INTERVAL_S", 1.0)
    chain = await chain_on(jina={}, tei={})
    vendor.behave("status", only="jina")
    firsts = [outcomes(await chain.score(f"query {n}", TEXTS))[0][1] for n in range(7)]
    assert firsts == ["error"] * 5 + ["breaker_open"] * 2
    assert vendor.calls["jina"] == 5

    vendor.behave("ok")
    await asyncio.sleep(1.0)
    for query in ("the probe", "the next"):
        assert outcomes(await chain.score(query, TEXTS)) == [("jina", "ok")]


def test_impatient_callers_do_not_open_the_breaker_for_patient_ones():
    circuit = breaker.Breaker()
    for _ in range(50):
        circuit.failed("late", timed_out_after_s=0.05)
    circuit.admit(allowance_s=2.0)
    with pytest.raises(BreakerOpen):
        circuit.admit(allowance_s=0.06)


def test_an_impatient_probe_leaves_a_patient_caller_its_turn():
    circuit = breaker.Breaker()
    for _ in range(5):
        circuit.failed("server error")
    circuit.failed("late", timed_out_after_s=0.05)
    circuit.admit(allowance_s=2.0)
    with pytest.raises(BreakerOpen):
        circuit.admit(allowance_s=60)


async def test_a_crash_outside_the_call_falls_back_and_is_not_remembered(chain_on, monkeypatch):
    chain = await chain_on(jina={}, tei={})
    jina = chain.providers["jina"].provider
    with monkeypatch.context() as patch:
        patch.setattr(jina, "split", lambda _: 1 / 0)
        assert outcomes(await chain.score(QUERY, TEXTS)) == [("jina", "error"), ("tei", "ok")]
    assert outcomes(await chain.score(QUERY, TEXTS)) == [("jina", "ok")]


async def test_requests_that_a_provider_rejects_do_not_open_its_breaker(chain_on, vendor):
    chain = await chain_on(jina={})
    vendor.behave("status", status=400, times=8)
    for number in range(8):
        await chain.score(f"query {number}", TEXTS)
    assert outcomes(await chain.score(QUERY, TEXTS)) == [("jina", "ok")]


async def test_a_provider_keeps_to_its_concurrency_and_rate(chain_on, vendor):
    chain = await chain_on(jina={"max_concurrency": 2, "rate_limit": "6/hour"})
    vendor.behave(delay_s=0.05)
    answers = await asyncio.gather(*(chain.score(f"query {n}", TEXTS) for n in range(9)))
    assert sorted(outcomes(answer)[0][1] for answer in answers) == ["ok"] * 6 + ["rate_limited"] * 3
    assert (vendor.calls["jina"], vendor.connections_made) == (6, 2)
