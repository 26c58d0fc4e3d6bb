import asyncio
import tracemalloc

import msgspec
import pytest

from providers.resilience.store import BoundedMemory, Store
from tests.providers.chain import outcomes

TEXTS = ["blue suitcase", "red backpack", "red wine"]
QUERY = "red backpack"


@pytest.mark.parametrize("order", [{"llm": {}}, {"jina": {"model": "jina-reranker-v3"}}])
async def test_listwise_answers_are_kept_only_for_the_whole_list(chain_on, vendor, order):
    chain = await chain_on(**order)
    for texts in (TEXTS, TEXTS, TEXTS[::-1], TEXTS[:2]):
        await chain.score(QUERY, texts)
    assert [request.documents for request in vendor.requests] == [TEXTS, TEXTS[::-1], TEXTS[:2]]


async def test_one_stage_never_mixes_two_providers(chain_on, vendor):
    chain = await chain_on(jina={}, tei={})
    await chain.score(QUERY, TEXTS)
    vendor.behave("nonsense", only="jina")
    await chain.score(QUERY, [*TEXTS, "new"])
    assert (vendor.requests[-1].kind, vendor.requests[-1].documents) == ("tei", [*TEXTS, "new"])


@pytest.mark.parametrize("ttl_s", [0, 0.05])
async def test_scores_expire(chain_on, vendor, ttl_s):
    chain = await chain_on(cache_ttl_s=ttl_s, jina={})
    await chain.score(QUERY, TEXTS)
    await asyncio.sleep(ttl_s)
    await chain.score(QUERY, TEXTS)
    assert vendor.calls["jina"] == 2


async def test_a_failing_cache_is_a_miss(chain_on, monkeypatch):
    async def fail(*_, **__):
        raise ConnectionError

    chain = await chain_on(jina={})
    monkeypatch.setattr(BoundedMemory, "_get", fail)
    monkeypatch.setattr(BoundedMemory, "_set", fail)
    for _ in range(2):
        assert outcomes(await chain.score(QUERY, TEXTS)) == [("jina", "ok")]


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
