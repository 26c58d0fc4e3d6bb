import asyncio
from contextlib import AsyncExitStack

import pytest
from redis.asyncio import Redis
from structlog.testing import capture_logs

from gateway.runtime import Gateway
from gateway.storage import redis_link, redis_stores
from gateway.storage.redis_link import RedisLink
from gateway.storage.redis_stores import LatestStore, SharedStore
from gateway.tenants.config.loading import load_config
from providers.resilience.store import BoundedMemory
from tests.gateway.storage.support import eventually
from tests.server import write_config
from tests.shop import Shop, ids, outcomes, policy, warning_codes

QUERY = "red backpack"
PRODUCTS = [{"id": text, "title": text} for text in ("red backpack", "red mug", "lamp", "chair")]


@pytest.fixture
async def replicas(tmp_path, redis, vendor, monkeypatch):
    monkeypatch.setenv("TEST_REDIS_URL", redis.url)
    settings = {"providers": {"jina": vendor.settings("jina")}, "redis_url_env": "TEST_REDIS_URL"}
    shop = policy({"type": "score", "providers": ["jina"]})
    config = load_config(write_config(tmp_path / "config", settings, shop=shop, other=shop))
    async with AsyncExitStack() as stack:
        yield [
            Shop(await stack.enter_async_context(Gateway(config, tmp_path / name))) for name in "ab"
        ]


@pytest.fixture
async def client(redis):
    async with Redis.from_url(redis.url) as connected:
        yield connected


async def until_stored(client, count):
    async def is_stored():
        return await client.dbsize() >= count

    await eventually(is_stored)


async def test_replicas_share_scores_and_tenants_do_not(patient_with_redis, replicas, client):
    one, two = replicas
    paid = await one.rank(QUERY, PRODUCTS, top_n=len(PRODUCTS))
    await until_stored(client, 2)
    free = await two.rank(QUERY, PRODUCTS)
    assert (outcomes(free), free["results"]) == ([("jina", "cached")], paid["results"])
    assert outcomes(await two.rank(QUERY, PRODUCTS, tenant="other")) == [("jina", "ok")]
    for key in await client.keys():
        assert key.startswith(b"rerank-gateway:")
        assert 0 < await client.ttl(key) <= 86_400


async def test_each_page_may_go_to_another_replica(patient_with_redis, replicas, monkeypatch):
    monkeypatch.setattr(redis_stores, "RETRY_PAUSES_S", [0.005] * 2000)
    page = await replicas[0].rank(QUERY, PRODUCTS, top_n=1)
    seen = ids(page)
    for offset in (1, 2, 3):
        turn = {"page_of": page["request_id"], "offset": offset, "top_n": 1}
        page = await replicas[offset % 2].rank(QUERY, PRODUCTS[::-1], **turn)
        assert (outcomes(page), warning_codes(page)) == ([], [])
        seen += ids(page)
    assert seen == ids(await replicas[0].rank(QUERY, PRODUCTS))


async def test_a_change_by_another_replica_beats_the_copy(patient_with_redis, redis, started):
    links = [await started(RedisLink(redis.url)) for _ in range(2)]
    one, two = (LatestStore(BoundedMemory(10_000), link) for link in links)
    for writer, reader, value in [(one, two, b"old"), (two, one, b"new")]:
        await writer.put("key", value, 60)
        assert await writer.get("key") == value

        async def has_arrived(reader=reader, value=value):
            return await reader.get("key") == value

        await eventually(has_arrived)


@pytest.mark.parametrize("spoil", [("SET", b"\xc1 junk"), ("SET", b"\x91\xa1x"), ("LPUSH", "x")])
async def test_unreadable_entries_are_misses(patient_with_redis, replicas, client, spoil):
    one, two = replicas
    first = await one.rank(QUERY, PRODUCTS, top_n=1)
    await until_stored(client, 2)
    for key in await client.keys():
        await client.delete(key)
        await client.execute_command(spoil[0], key, spoil[1])
    again = await two.rank(QUERY, PRODUCTS, page_of=first["request_id"])
    assert (outcomes(again), warning_codes(again)) == ([("jina", "ok")], ["page_expired"])
    assert two.gateway.redis.available


@pytest.mark.parametrize("fault", ["stop", "pause"])
async def test_an_outage_is_left_alone_until_it_is_over(replicas, redis, fault):
    one, link = replicas[0], replicas[0].gateway.redis
    asked = []

    async def is_down():
        return not await link.check()

    async def command():
        asked.append(True)

    getattr(redis, fault)()
    with capture_logs() as logs:
        first = await one.rank(QUERY, PRODUCTS, top_n=1)
        await eventually(is_down)
        assert (await link.call(command), link.call_nowait(command), asked) == (None, None, [])
        assert outcomes(await one.rank(QUERY, PRODUCTS)) == [("jina", "cached")]
        assert warning_codes(await one.rank(QUERY, PRODUCTS, page_of=first["request_id"])) == []
        redis.start()
        await eventually(link.check)
    assert {"redis_unavailable", "redis_recovered"} <= {line["event"] for line in logs}
    assert redis.password not in str(logs)


async def test_writes_to_a_frozen_redis_are_bounded(redis, started):
    store = SharedStore(BoundedMemory(10_000), await started(RedisLink(redis.url)))
    redis.pause()
    before = len(asyncio.all_tasks())
    for number in range(100):
        await store.put(str(number), bytes(2**20), 60)
    assert len(asyncio.all_tasks()) - before == redis_stores.MAX_UNSENT_BYTES // 2**20


async def test_calls_in_the_background_are_bounded(redis, started):
    link = await started(RedisLink(redis.url))
    calls = [link.call_nowait(lambda: asyncio.sleep(0)) for _ in range(2 * redis_link.MAX_CALLS)]
    assert calls.count(None) == redis_link.MAX_CALLS
