"""A busy tenant leaves a quiet one its share of a provider's rate and of the cache."""

import asyncio

from gateway.reports.usage import usage_report
from gateway.tenants.config.loading import load_config
from tests.server import write_config
from tests.shop import outcomes, policy, warning_codes

TEXTS = ["blue suitcase", "red backpack", "red wine"]


async def test_only_calls_that_are_made_use_the_rate(open_shop, vendor):
    written = policy({"type": "score", "providers": ["cohere"]})
    providers = {"cohere": vendor.settings("cohere", rate_limit="5/hour")}
    shop = await open_shop(written, providers, broke=written | {"budget_usd": {"day": 0.002}})
    for number in range(20):
        await shop.rank(f"q {number}", TEXTS, tenant="broke")
    for number in range(4):
        assert outcomes(await shop.rank(f"q {number}", TEXTS)) == [("cohere", "ok")]


async def test_a_call_that_the_rate_refuses_spends_no_budget(shop_on):
    shop = await shop_on({"budget_usd": {"day": 0.004}}, cohere={"rate_limit": "1/hour"})
    firsts = [outcomes(await shop.rank(f"q {n}", TEXTS))[0][1] for n in range(4)]
    assert firsts == ["ok"] + ["rate_limited"] * 3
    assert (await usage_report(shop.gateway.ledger)).calls == 1


async def test_a_flood_leaves_a_quiet_tenant_part_of_the_rate(shop_on, vendor):
    shop = await shop_on(jina={"rate_limit": "50/hour"})
    await asyncio.gather(*(shop.rank(f"q {n}", TEXTS) for n in range(60)))
    assert vendor.calls["jina"] == 43
    for number in range(6):
        assert outcomes(await shop.rank(f"q {number}", TEXTS, tenant="other")) == [("jina", "ok")]


async def test_a_flood_evicts_neither_a_neighbours_scores_nor_its_page_order(shop_on):
    shop = await shop_on(jina={})
    for store in (shop.gateway._scorer._cache, shop.gateway.service.pages._store):
        store._backend._max_bytes = 10_000
    first = await shop.rank("red", TEXTS, tenant="other", top_n=1)
    for number in range(60):
        await shop.rank(f"q {number}", TEXTS, top_n=1)
    assert outcomes(await shop.rank("q 0", TEXTS)) == [("jina", "ok")]
    assert outcomes(await shop.rank("red", TEXTS, tenant="other")) == [("jina", "cached")]
    page = await shop.rank("red", TEXTS, tenant="other", page_of=first["request_id"], offset=1)
    assert warning_codes(page) == []


async def test_a_rate_that_an_edit_adds_is_shared_too(shop_on, vendor, tmp_path):
    shop = await shop_on(jina={})
    registry = shop.gateway.registry
    edited = {"providers": {"jina": vendor.settings("jina", rate_limit="14/hour")}}
    registry.config = load_config(write_config(tmp_path / "edited", edited, shop=policy()))
    for tenant in list(registry.tenants.by_name.values()):
        registry.swap_providers(tenant, registry.successors(tenant))
    await asyncio.gather(*(shop.rank(f"q {n}", TEXTS) for n in range(20)))
    assert vendor.calls["jina"] == 12
