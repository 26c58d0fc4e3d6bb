import asyncio
import tracemalloc

import msgspec
import pytest

from providers.resilience.store import BoundedMemory, Store
from tests.shop import ids, outcomes, policy

TEXTS = ["blue suitcase", "red backpack", "red wine"]
QUERY = "red backpack"


async def test_only_new_documents_are_sent_and_each_once(shop_on, vendor):
    shop = await shop_on(jina={})
    await shop.rank(QUERY, TEXTS)
    answer = await shop.rank(QUERY, ["backpack", "red wine", "backpack", "red backpack"])
    assert vendor.requests[-1].documents == ["backpack"]
    assert ids(answer) == [3, 0, 1, 2]
    assert answer["meta"]["cache"] == {"hits": 2, "misses": 2}

    again = await shop.rank(QUERY, TEXTS, top_n=1)
    assert (ids(again), outcomes(again)) == ([1], [("jina", "cached")])
    assert (again["meta"]["cost_usd"], vendor.calls["jina"]) == (0, 2)


@pytest.mark.parametrize("order", [{"llm": {}}, {"jina": {"model": "jina-reranker-v3"}}])
async def test_listwise_answers_are_kept_only_for_the_whole_list(shop_on, vendor, order):
    shop = await shop_on(**order)
    for texts in (TEXTS, TEXTS, TEXTS[::-1], TEXTS[:2]):
        await shop.rank(QUERY, texts)
    assert [request.documents for request in vendor.requests] == [TEXTS, TEXTS[::-1], TEXTS[:2]]


@pytest.mark.parametrize(
    ("provider", "stage", "request_"),
    [
        ({"model": "gpt-5.4-mini"}, {}, {}),
        ({}, {"fields": ["title", "brand"]}, {}),
        ({}, {"max_tokens_per_doc": 50}, {}),
        ({}, {"prompt": "<query>{{ query }}</query>\n{{ documents }}"}, {}),
        ({}, {}, {"user": {"context": "a teacher"}}),
        ({}, {}, {"user": {"liked": ["a satchel"]}}),
        ({}, {}, {"tenant": "other"}),
    ],
)
async def test_whatever_changes_a_score_is_a_miss(open_shop, vendor, provider, stage, request_):
    providers = {"a": vendor.settings("llm"), "b": vendor.settings("llm", **provider)}
    pipelines = {
        "default": {"stages": [{"type": "score", "providers": ["a"]}]},
        "edited": {"stages": [{"type": "score", "providers": ["b"], **stage}]},
    }
    written = policy(pipelines=pipelines)
    shop = await open_shop(written, providers, other=written)
    candidates = [{"title": text, "brand": "Acme"} for text in TEXTS]
    for _ in range(2):
        await shop.rank(QUERY, candidates)
    assert vendor.calls["llm"] == 1
    await shop.rank(QUERY, candidates, pipeline="edited", **request_)
    assert vendor.calls["llm"] == 2


async def test_one_stage_never_mixes_two_providers(shop_on, vendor):
    shop = await shop_on(jina={}, tei={})
    await shop.rank(QUERY, TEXTS)
    vendor.behave("nonsense", only="jina")
    await shop.rank(QUERY, [*TEXTS, "new"])
    assert (vendor.requests[-1].kind, vendor.requests[-1].documents) == ("tei", [*TEXTS, "new"])


async def test_truncation_is_reported_from_the_cache_too(shop_on):
    shop = await shop_on(stage={"max_tokens_per_doc": 8}, jina={})
    for _ in range(2):
        assert (await shop.rank(QUERY, ["short", "long " * 200]))["meta"]["truncated"] == 1


@pytest.mark.parametrize("ttl_s", [0, 0.05])
async def test_scores_expire(shop_on, vendor, ttl_s):
    shop = await shop_on({"cache": {"ttl_s": ttl_s}}, jina={})
    await shop.rank(QUERY, TEXTS)
    await asyncio.sleep(ttl_s)
    await shop.rank(QUERY, TEXTS)
    assert vendor.calls["jina"] == 2


async def test_rules_run_fresh_on_cached_scores(shop_on):
    shop = await shop_on({"rules": [{"action": "hide", "where": "item.stock == 0"}]}, jina={})
    await shop.rank(QUERY, [{"title": text, "stock": 1} for text in TEXTS])
    answer = await shop.rank(QUERY, [{"title": t, "stock": int(t != QUERY)} for t in TEXTS])
    assert (ids(answer), outcomes(answer)) == ([2, 0], [("jina", "cached")])


async def test_identical_requests_share_one_call_and_one_bill(shop_on, vendor):
    shop = await shop_on(cohere={})
    vendor.behave(delay_s=0.2)
    answers = await asyncio.gather(*(shop.rank(QUERY, TEXTS) for _ in range(200)))
    assert vendor.calls["cohere"] == 1
    assert {tuple(ids(answer)) for answer in answers} == {(1, 2, 0)}
    assert sum(answer["meta"]["cost_usd"] for answer in answers) == 0.002


@pytest.mark.parametrize("leaving", ["timeout", "disconnect"])
async def test_the_first_caller_leaving_does_not_fail_the_others(shop_on, vendor, leaving):
    shop = await shop_on(cohere={})
    vendor.behave(delay_s=1)
    first = asyncio.create_task(shop.rank(QUERY, TEXTS, deadline_ms=500))
    second = asyncio.create_task(shop.rank(QUERY, TEXTS))
    if leaving == "timeout":
        assert outcomes(await first) == [("cohere", "timeout")]
    else:
        await asyncio.sleep(0.1)
        first.cancel()
    assert (outcomes(await second), (await second)["meta"]["cost_usd"]) == (
        [("cohere", "ok")],
        0.002,
    )
    assert vendor.calls["cohere"] == 1


async def test_one_hung_call_does_not_hold_a_popular_query(shop_on, vendor):
    shop = await shop_on(cohere={})
    vendor.behave("hang", times=1)
    asked = []
    for _ in range(15):
        asked.append(asyncio.create_task(shop.rank(QUERY, TEXTS, deadline_ms=1000)))
        await asyncio.sleep(0.1)
    answers = await asyncio.gather(*asked)
    assert (answers[0]["meta"]["degraded"], answers[-1]["meta"]["degraded"]) == (True, False)
    assert sum(answer["meta"]["cost_usd"] for answer in answers) == 0.004
    assert vendor.calls["cohere"] == 2


async def test_a_failing_cache_is_a_miss(shop_on, monkeypatch):
    async def fail(*_, **__):
        raise ConnectionError

    shop = await shop_on(jina={})
    monkeypatch.setattr(BoundedMemory, "_get", fail)
    monkeypatch.setattr(BoundedMemory, "_set", fail)
    for _ in range(2):
        assert outcomes(await shop.rank(QUERY, TEXTS)) == [("jina", "ok")]


async def test_memory_is_bounded_and_keeps_what_is_used():
    memory = BoundedMemory(max_bytes=10_000)
    store = Store(memory)
    await store.put("popular", b"x", 60)
    for number in range(100):
        await store.put(str(number), bytes(1000), 60)
        assert await store.get("popular") == b"x"
    assert memory.size_bytes <= 10_000
    assert (await store.get("0"), await store.get("99")) == (None, bytes(1000))


@pytest.mark.parametrize("scores", [100, 130, 1000])
async def test_memory_holds_no_more_than_it_counts(scores):
    store = Store(BoundedMemory(max_bytes=1_000_000))
    entry = {number.to_bytes(16): 0.5 for number in range(scores)}
    tracemalloc.start()
    try:
        for number in range(500):
            await store.put(str(number), msgspec.msgpack.encode(entry), 60)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 800_000 < held < 1_050_000
