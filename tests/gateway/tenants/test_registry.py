"""Edits and readiness while providers are slow to start, or cannot."""

import asyncio

import pytest

from gateway.tenants import reloader
from gateway.tenants.config import watch
from providers.errors import ProviderError
from providers.lexical.provider import Lexical
from providers.resilience import managed
from tests.server import write_config
from tests.shop import ids, opened, outcomes, policy, warning_codes

SCORE = {"type": "score", "providers": ["words"]}
WORDS = {"words": {"type": "lexical"}}


class Start:
    """What starting a `lexical` provider does."""

    def __init__(self):
        self.fails = False
        self.allowed = asyncio.Event()
        self.allowed.set()

    async def __call__(self):
        await self.allowed.wait()
        if self.fails:
            raise ProviderError("the hub is down")


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(watch, "INTERVAL_S", 0.01)
    monkeypatch.setattr(managed, "RESTART_AFTER_S", 0.02)
    monkeypatch.setattr(reloader, "MAX_START_WAIT_S", 0.05)
    monkeypatch.setattr(Lexical, "start", start := Start())
    monkeypatch.setenv("A_KEY", "key-a")
    monkeypatch.setenv("B_KEY", "key-b")
    return start


@pytest.fixture
async def shop(tmp_path, start):
    async with opened(tmp_path, policy(api_keys_env="A_KEY"), WORDS) as shop:
        shop.folder = tmp_path / "config"
        following = asyncio.create_task(reloader.Reloader(shop.gateway.registry, shop.folder).run())
        yield shop
        following.cancel()


async def until(check):
    async with asyncio.timeout(20):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def has_stages(shop):
    return shop.gateway.tenants.by_name["shop"].policy.pipelines["default"].stages


async def test_a_refused_provider_is_switched_to_once_it_starts(shop, start):
    start.fails = True
    write_config(shop.folder, shop=policy(SCORE, api_keys_env="A_KEY"))
    await until(lambda: shop.gateway.registry.config.all_mistakes())
    answer = await shop.rank("red", ["blue", "red"])
    assert (ids(answer), warning_codes(answer)) == ([0, 1], ["stale_policy"])

    start.fails = False
    await until(lambda: has_stages(shop))
    answer = await shop.rank("red", ["blue", "red"])
    assert (ids(answer), warning_codes(answer)) == ([1, 0], [])
    assert not shop.gateway.registry.config.all_mistakes()


async def test_a_slow_provider_holds_up_only_its_own_tenant(shop, start):
    start.allowed.clear()
    scored = policy(SCORE, api_keys_env="A_KEY")
    write_config(shop.folder, shop=scored, other=policy(api_keys_env="B_KEY"))
    await until(lambda: shop.gateway.tenants.with_key("key-b"))
    answer = await shop.rank("red", ["blue", "red"])
    assert (outcomes(answer), warning_codes(answer)) == ([], [])
    start.allowed.set()
    await until(lambda: has_stages(shop))


async def test_a_tenant_that_is_held_back_changes_its_keys_all_the_same(shop, start):
    start.fails = True
    scored = policy(SCORE, api_keys_env="B_KEY")
    write_config(shop.folder, shop=scored, other=policy(api_keys_env="A_KEY"))
    tenants = shop.gateway.tenants
    await until(lambda: "other" in tenants.by_name and shop.gateway.registry.config.mistakes)
    assert [tenants.with_key(key).name for key in ("key-a", "key-b")] == ["other", "shop"]
    assert not has_stages(shop)


@pytest.mark.parametrize(("stage", "ready"), [("diversify", True), ("personalize", False)])
async def test_readiness_waits_only_for_a_model_that_is_needed(tmp_path, stage, ready):
    broken = {"embedding": {"type": "embedding", "model": str(tmp_path)}}
    async with opened(tmp_path, policy({"type": stage}), broken) as shop:
        assert [bool(one.start_failure) for one in shop.gateway.registry.managed_providers] == [
            True
        ]
        assert shop.gateway.registry.is_ready() == ready
