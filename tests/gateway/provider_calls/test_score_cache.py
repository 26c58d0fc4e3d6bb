"""The score cache and single-flight, as a search's response shows them."""

import asyncio

import pytest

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


async def test_truncation_is_reported_from_the_cache_too(shop_on):
    shop = await shop_on(stage={"max_tokens_per_doc": 8}, jina={})
    for _ in range(2):
        assert (await shop.rank(QUERY, ["short", "long " * 200]))["meta"]["truncated"] == 1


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
