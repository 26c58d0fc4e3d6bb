"""A busy tenant leaves a quiet one its share of connections, rate and memory."""

import asyncio
import random
from collections import Counter

import pytest

from providers.resilience.limits import FairSemaphore
from providers.resilience.store import ENTRY_OVERHEAD_BYTES, BoundedMemory, Store
from tests.providers.chain import outcomes
from tests.server import eventually

TEXTS = ["blue suitcase", "red backpack", "red wine"]
VALUE = bytes(1000 - ENTRY_OVERHEAD_BYTES)


async def test_a_quiet_tenant_finds_a_free_connection(chain_on, vendor):
    chain = await chain_on(jina={"max_concurrency": 14})
    vendor.behave("hang")
    flood = asyncio.gather(*(chain.score(f"q {n}", TEXTS) for n in range(50)))
    await asyncio.to_thread(eventually, lambda: vendor.calls["jina"] >= 12)
    vendor.behave("ok")
    assert outcomes(await chain.score("q", TEXTS, tenant="other")) == [("jina", "ok")]
    assert vendor.calls["jina"] == 13
    flood.cancel()
    await asyncio.wait([flood])
    flood.exception()


async def test_a_call_that_queued_too_long_is_not_paid_for(chain_on, vendor):
    chain = await chain_on(cohere={"max_concurrency": 1})
    vendor.behave(delay_s=0.6)
    answers = await asyncio.gather(*(chain.score(q, TEXTS, deadline_ms=1100) for q in "ab"))
    assert list(map(outcomes, answers)) == [[("cohere", "ok")], [("cohere", "skipped")]]
    assert vendor.calls["cohere"] == 1


async def test_a_sole_tenant_gets_every_slot():
    slots = FairSemaphore(128, {"only"})
    assert not any([await slots.acquire("only") for _ in range(128)])


async def test_slots_even_out_and_none_is_lost_to_a_cancellation():
    slots, held, chance = FairSemaphore(26, {"a", "b"}), Counter(), random.Random(0)

    async def client(tenant):
        while True:
            await slots.acquire(tenant)
            held[tenant] += 1
            try:
                assert held.total() <= 26
                for _ in range(chance.randint(5, 30)):
                    await asyncio.sleep(0)
            finally:
                held[tenant] -= 1
                slots.release(tenant)

    clients = [asyncio.create_task(client(tenant)) for tenant in "a" * 200 + "b" * 20]
    totals = Counter()
    for _ in range(1000):
        await asyncio.sleep(0)
        totals += held
    assert totals["b"] == pytest.approx(totals["a"], rel=0.15)
    for task in chance.sample(clients, len(clients)):
        task.cancel()
        await asyncio.sleep(0)
    ends = await asyncio.gather(*clients, return_exceptions=True)
    assert ({type(end) for end in ends}, slots.free) == ({asyncio.CancelledError}, 26)


async def fill(store, tenant, count, ttl_s=60):
    for number in range(count):
        await store.put(f"kind:{tenant}/{number}", VALUE, ttl_s)


async def kept(store, tenant):
    return sum([await store.get(f"kind:{tenant}/{number}") is not None for number in range(500)])


async def test_memory_goes_to_whoever_needs_it_and_is_taken_from_the_largest():
    store = Store(BoundedMemory(200_000))
    await fill(store, "busy", 500)
    assert await kept(store, "busy") == 200
    for number in range(100):
        await fill(store, f"tiny{number}", 1)
    await fill(store, "quiet", 20)
    await fill(store, "busy", 500)
    assert [await kept(store, name) for name in ("busy", "quiet", "tiny0")] == [80, 20, 1]


async def test_an_idle_tenants_expired_entries_make_room():
    store = Store(BoundedMemory(200_000))
    await fill(store, "gone", 100, ttl_s=0.01)
    await asyncio.sleep(0.02)
    await fill(store, "busy", 500)
    assert await kept(store, "busy") == 200


async def test_memory_stays_bounded_and_never_returns_an_old_value():
    memory, latest, chance = BoundedMemory(50_000), {}, random.Random(0)
    store = Store(memory)
    for _ in range(5000):
        key = f"kind:{chance.randrange(12)}/{chance.randrange(10)}"
        assert await store.get(key) in (None, latest.get(key))
        latest[key] = chance.randbytes(int(2 ** chance.uniform(0, 16)))
        await memory.set(key, latest[key], ttl=chance.choice([1e-6, 60]))
        assert 0 <= memory.size_bytes <= 50_000
