"""Fallback, retries and hedging, as a search's response shows them."""

import asyncio

import pytest

from providers.resilience import breaker
from providers.text.language import NO_TEXT
from tests.server import eventually
from tests.shop import ids, outcomes, policy

TEXTS = ["blue suitcase", "red backpack", "red wine"]
QUERY = "red backpack"


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ({"mode": "hang"}, "timeout"),
        ({"mode": "drip"}, "timeout"),
        ({"mode": "reset"}, "error"),
        ({"mode": "status", "status": 500}, "error"),
        ({"mode": "status", "status": 401}, "auth"),
        ({"mode": "throttle", "retry_after": 30}, "rate_limited"),
        ({"mode": "nonsense"}, "invalid"),
    ],
)
async def test_the_fallback_is_reached_whatever_the_timeout_says(shop_on, vendor, fault, outcome):
    shop = await shop_on(cohere={"timeout_ms": 60_000}, tei={})
    vendor.behave(**fault, only="cohere")
    answer = await shop.rank(QUERY, TEXTS, deadline_ms=1500)
    assert outcomes(answer) == [("cohere", outcome), ("tei", "ok")]
    assert (ids(answer), answer["meta"]["provider"]) == ([1, 2, 0], "tei")
    assert answer["meta"]["degraded"]


async def test_when_all_fail_the_order_stays_and_no_relevance_is_invented(shop_on, vendor):
    shop = await shop_on(jina={}, tei={})
    vendor.behave("hang")
    answer = await shop.rank(QUERY, TEXTS, deadline_ms=600)
    assert ids(answer) == [0, 1, 2]
    assert {result["relevance"] for result in answer["results"]} == {None}
    assert (answer["meta"]["provider"], answer["meta"]["degraded"]) == (None, True)
    await asyncio.to_thread(eventually, lambda: vendor.open_connections == 0)


async def test_the_last_provider_is_retried_after_the_pause_it_asks_for(shop_on, vendor):
    shop = await shop_on(jina={})
    vendor.behave("throttle", retry_after=0.3, times=1)
    answer = await shop.rank(QUERY, TEXTS)
    assert outcomes(answer) == [("jina", "rate_limited"), ("jina", "ok")]
    assert answer["meta"]["latency_ms"] >= 300
    assert not answer["meta"]["degraded"]


async def test_a_hedge_wins_and_the_abandoned_call_is_paid_for(shop_on, vendor):
    shop = await shop_on(cohere={"hedge_after_ms": 300})
    vendor.behave("hang", times=1)
    meta = (await shop.rank(QUERY, TEXTS))["meta"]
    assert [(one["outcome"], one["cost_usd"], one["estimated"]) for one in meta["attempts"]] == [
        ("cancelled", 0.002, True),
        ("ok", 0.002, False),
    ]
    assert (meta["cost_usd"], meta["degraded"]) == (0.004, False)


async def test_a_tenant_over_its_budget_does_not_use_up_the_probes(open_shop, vendor, monkeypatch):
    monkeypatch.setattr(breaker, "PROBE_INTERVAL_S", 0.5)
    written = policy({"type": "score", "providers": ["cohere"]})
    providers = {"cohere": vendor.settings("cohere", retries=0)}
    shop = await open_shop(written, providers, broke=written | {"budget_usd": {"day": 0}})
    vendor.behave("status", times=5)
    for _ in range(5):
        await shop.rank(QUERY, TEXTS)
    await asyncio.sleep(0.5)
    assert outcomes(await shop.rank(QUERY, TEXTS, tenant="broke")) == [("cohere", "budget")]
    assert outcomes(await shop.rank(QUERY, TEXTS)) == [("cohere", "ok")]


async def test_a_slow_ledger_does_not_open_a_providers_breaker(shop_on, monkeypatch):
    shop = await shop_on({"budget_usd": {"day": 1}}, cohere={})
    with monkeypatch.context() as patch:
        patch.setattr(shop.gateway.ledger, "reserve", lambda *_, **__: asyncio.Event().wait())
        await asyncio.gather(*(shop.rank(f"q {n}", TEXTS, deadline_ms=300) for n in range(8)))
    await asyncio.sleep(0)
    assert not shop.gateway.tenants.by_name["shop"].services.providers["cohere"].breaker.is_open()


async def test_a_long_list_is_split_and_each_score_finds_its_document(shop_on, vendor):
    shop = await shop_on(tei={})
    answer = await shop.rank(QUERY, [*(f"thing {n}" for n in range(32)), QUERY])
    assert ids(answer) == [32, *range(32)]
    assert vendor.calls["tei"] == 2


async def test_one_failed_batch_sends_the_whole_list_to_the_fallback(shop_on, vendor):
    shop = await shop_on(tei={}, jina={})
    vendor.behave("status", only="tei", times=1)
    answer = await shop.rank(QUERY, [f"thing {n}" for n in range(40)])
    assert answer["meta"]["provider"] == "jina"
    assert len(next(one for one in vendor.requests if one.kind == "jina").documents) == 40


async def test_an_llm_is_merged_from_the_blocks_that_answer_in_time(shop_on, vendor):
    shop = await shop_on(llm={})
    texts = [f"thing {n}" for n in range(60)]
    vendor.behave("hang", times=1)
    answer = await shop.rank(QUERY, texts, deadline_ms=2000)
    assert (answer["meta"]["provider"], answer["meta"]["degraded"]) == ("llm", True)
    assert sorted(ids(answer)) == list(range(60))
    assert {outcome for _, outcome in outcomes(answer)} == {"ok", "timeout"}
    assert ("llm", "cached") not in outcomes(await shop.rank(QUERY, texts))


@pytest.mark.parametrize(("fault", "outcome"), [("hang", "timeout"), ("crash", "error")])
async def test_embedding_keeps_to_the_timeout_and_survives_a_crash(open_shop, fault, outcome):
    async def embed(*_, **__):
        await asyncio.sleep(60 if fault == "hang" else 0)
        raise KeyError

    stage = {"type": "personalize", "provider": "vectors"}
    shop = await open_shop(policy(stage), {"vectors": {"type": "embedding", "timeout_ms": 50}})
    vectors = shop.gateway.tenants.by_name["shop"].services.providers["vectors"].provider
    vectors.for_text(NO_TEXT).embed = embed
    answer = await shop.rank(QUERY, TEXTS, user={"context": "a teacher"})
    assert (outcomes(answer), answer["meta"]["degraded"]) == ([("vectors", outcome)], True)
