import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter, ValidationError
from structlog.testing import capture_logs

from gateway.quotas import rate_limits
from gateway.quotas.rate_limits import RateLimits
from gateway.storage.errors import StorageMisconfigured
from gateway.storage.redis_link import RedisLink
from providers.billing.limits import Rate
from tests.gateway.storage.support import eventually


async def admitted(limits, rate, tries, scope="tenant:acme", **options):
    return [await limits.take(scope, rate, **options) for _ in range(tries)].count(0)


@pytest.fixture(params=["memory", "redis"])
async def limits(request, started, patient_with_redis):
    url = request.getfixturevalue("redis").url if request.param == "redis" else None
    return RateLimits(1, url and await started(RedisLink(url)))


async def test_each_scope_gets_its_rate_and_is_told_how_long_to_wait(limits):
    assert await admitted(limits, "5/hour", 8) == 5
    assert await admitted(limits, "5/hour", 8, "tenant:other") == 5
    assert 3500 < await limits.take("tenant:acme", "5/hour") <= 3600


async def test_a_large_rate_holds_too(limits):
    assert await admitted(limits, "1001/year", 1010) == 1001


async def test_background_work_leaves_a_fifth(limits):
    assert await admitted(limits, "10/hour", 12, background=True) == 8
    assert await admitted(limits, "10/hour", 12) == 2


async def test_workers_divide_the_rate():
    assert await admitted(RateLimits(4, None), "10/hour", 10) == 2
    scarce = RateLimits(4, None)
    assert await admitted(scarce, "2/hour", 3) == 1
    assert await scarce.take("tenant:acme", "2/hour") > 7000


async def test_memory_forgets_what_has_left_the_window(monkeypatch):
    monkeypatch.setattr(rate_limits, "SWEEP_INTERVAL_S", 0)
    windows, start = rate_limits.MemoryWindows(1), time.time()
    monkeypatch.setattr(rate_limits, "time", clock := SimpleNamespace())
    for second in range(200):
        clock.time = clock.monotonic = lambda now=start + second: now
        monkeypatch.setattr(time, "time", clock.time)
        for scope, rate in [("a", "5/second"), ("b", "5000/second"), (str(second), "5/second")]:
            assert await windows.take(scope, rate, False) == 0
    assert {scope for _, scope in windows.windows} == {"a", "b", "199"}


async def test_replicas_share_a_rate_under_a_burst(redis, started, patient_with_redis):
    replicas = [RateLimits(4, await started(RedisLink(redis.url))) for _ in range(2)]
    waits = await asyncio.gather(*(one.take("tenant:acme", "20/hour") for one in replicas * 40))
    assert waits.count(0) == 20


@pytest.mark.parametrize("fault", ["stop", "pause"])
async def test_memory_stands_in_for_redis_until_it_recovers(redis, started, fault):
    limits, scopes = RateLimits(4, await started(RedisLink(redis.url))), itertools.count()
    getattr(redis, fault)()
    with capture_logs() as logs:
        assert await admitted(limits, "8/hour", 10) == 2
    assert redis.password not in str(logs)
    redis.start()

    async def shared_again():
        return await admitted(limits, "8/hour", 10, str(next(scopes))) == 8

    await eventually(shared_again)


@pytest.mark.parametrize("rate", ["200", "0/second", "10/second, 100/minute", "9/hour; 99/day"])
def test_a_rate_that_would_not_be_kept_is_refused(rate):
    with pytest.raises(ValidationError, match="write one rate"):
        TypeAdapter(Rate).validate_python(rate)


def test_a_bad_redis_url_is_explained():
    with pytest.raises(StorageMisconfigured, match="redis://"):
        RedisLink("not a URL")


@pytest.mark.parametrize("rate", ["5/second", "5/minute", "5/hour", "2000/minute"])
async def test_a_clock_that_steps_back_does_not_refuse_everything(limits, monkeypatch, rate):
    await admitted(limits, rate, 5)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    assert await admitted(limits, rate, 5) == 5
    if rate in ("5/minute", "5/hour"):
        assert await admitted(limits, rate, 5) == 0


async def test_tenants_that_share_a_rate_each_leave_some(limits):
    taken = [await admitted(limits, "700/hour", 700, "provider:p", tenant=name) for name in "abc"]
    assert taken == [600, 86, 12]


async def test_a_burst_cannot_take_a_whole_shared_rate(limits):
    burst = (limits.take("provider:p", "21/hour", tenant="busy") for _ in range(40))
    assert (await asyncio.gather(*burst)).count(0) == 18
    assert await admitted(limits, "21/hour", 3, "provider:p", tenant="quiet") == 3
