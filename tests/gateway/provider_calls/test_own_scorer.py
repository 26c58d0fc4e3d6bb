"""The `http` provider, as a search's response and the scorer's server see it."""

import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.shop import ids, outcomes

EXAMPLE = Path(__file__).parents[3] / "examples/scorer"
ITEMS = [
    {"id": "a", "title": "blue hat", "price": 9.5, "cost": 3, "score": 12.5},
    {"id": 7, "title": "red bag\n🎒", "price": 10**30, "tags": ["x", None], "stock": {"eu": False}},
    {"id": "bare"},
]
STAGE = {"fields": ["title", "price", "tags", "stock.eu"]}
USER = {"id": "u1", "session_id": "s1", "context": "a teacher", "attributes": {"tier": 10**30}}
REQUEST = {"locale": "de-DE", "attributes": {"page": "home"}, "user": USER}
EVERYTHING = ["locale", "attributes", "user.attributes", "user.context", "user.id"]


async def test_it_is_sent_ids_scores_and_the_stages_fields_in_their_types(shop_on, vendor):
    shop = await shop_on(stage=STAGE, http={})
    answer = await shop.rank("red bag", ITEMS, **REQUEST)
    second = {"title": "red bag\n🎒", "price": 10**30, "tags": ["x", None], "stock.eu": False}
    assert vendor.requests[0].body == {
        "query": "red bag",
        "candidates": [
            {"id": "a", "fields": {"title": "blue hat", "price": 9.5}, "score": 12.5},
            {"id": 7, "fields": second, "score": None},
            {"id": "bare", "fields": {}, "score": None},
        ],
    }
    assert (ids(answer), outcomes(answer)) == ([7, "a", "bare"], [("http", "ok")])
    assert answer["meta"]["cost_usd"] == 0


@pytest.mark.parametrize(
    ("send", "sent"),
    [
        ("locale", {"locale": "de-DE"}),
        (["user.id"], {"user": {"id": "u1"}}),
        (EVERYTHING, REQUEST | {"user": {k: v for k, v in USER.items() if k != "session_id"}}),
    ],
)
async def test_it_is_told_only_what_send_lists(shop_on, vendor, send, sent):
    await (await shop_on(http={"send": send})).rank("bag", ITEMS, **REQUEST)
    body = vendor.requests[0].body
    assert {key: body[key] for key in body.keys() - {"query", "candidates"}} == sent


@pytest.mark.parametrize("listwise", [True, False])
async def test_the_cache_key_covers_all_that_is_sent_and_nothing_else(shop_on, vendor, listwise):
    shop = await shop_on(stage=STAGE, http={"send": EVERYTHING, "listwise": listwise})

    async def outcome(item=None, **changes):
        items = [ITEMS[0] | (item or {}), *ITEMS[1:]]
        return outcomes(await shop.rank("bag", items, **REQUEST | changes))[0][1]

    assert await outcome() == "ok"
    assert await outcome({"cost": 4}, user=USER | {"session_id": "s2"}) == "cached"
    for item in ({"id": "b"}, {"score": 1}, {"price": 9}, {"price": "9"}, {"tags": None}):
        assert await outcome(item) == "ok"
        assert len(vendor.requests[-1].documents) == (3 if listwise else 1)
    for user in ({"id": "u2"}, {"context": "a pupil"}, {"attributes": {}}):
        assert await outcome(user=USER | user) == "ok"
    for changes in ({"locale": "en"}, {"attributes": {}}, {"tenant": "other"}):
        assert await outcome(**changes) == "ok"


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ({"mode": "hang"}, "timeout"),
        ({"mode": "nonsense", "nonsense": "missing"}, "invalid"),
    ],
)
async def test_a_text_provider_takes_over(shop_on, vendor, fault, outcome):
    shop = await shop_on({"deadline_ms": 1500}, http={"timeout_ms": 100, "retries": 0}, jina={})
    vendor.behave(only="http", **fault)
    answer = await shop.rank("red bag", ITEMS)
    assert (ids(answer)[0], outcomes(answer)) == (7, [("http", outcome), ("jina", "ok")])
    assert vendor.requests[-1].documents == ["blue hat", "red bag\n🎒"]


async def test_it_takes_over_from_a_text_provider(shop_on, vendor):
    shop = await shop_on(jina={}, http={})
    vendor.behave("status", status=401, only="jina")
    answer = await shop.rank("red bag", ["blue hat", "red bag"])
    assert (ids(answer), outcomes(answer)) == ([1, 0], [("jina", "auth"), ("http", "ok")])


async def test_private_requests_and_hidden_items_never_reach_it(shop_on, vendor):
    shop = await shop_on({"rules": [{"action": "hide", "where": "item.id == 'a'"}]}, http={})
    assert outcomes(await shop.rank("bag", ITEMS, private=True)) == [("http", "skipped")]
    assert not vendor.requests
    await shop.rank("bag", ITEMS)
    assert [one["id"] for one in vendor.requests[0].body["candidates"]] == [7, "bare"]


@pytest.mark.parametrize(
    "scores", [[0.1, 0.2, 0.3], [-2, 0, 3.5], [-9001, -9000, -800], [1e6, 1e6 + 1, 1e9]]
)
async def test_scores_in_any_range_keep_their_order(shop_on, vendor, scores):
    vendor.judge = lambda query, text: float(text)
    answer = await (await shop_on(http={})).rank("bag", list(map(str, scores)))
    assert ids(answer) == [2, 1, 0]
    assert all(0 < result["relevance"] < 1 for result in answer["results"])


async def test_a_list_never_mixes_probabilities_with_logits(shop_on, vendor):
    vendor.judge = lambda query, text: float(text)
    shop = await shop_on(http={"listwise": False})
    items = [{"id": text, "title": text} for text in ("0.9", "1.5")]
    await shop.rank("bag", items[:1])
    assert ids(await shop.rank("bag", items)) == ["1.5", "0.9"]


async def test_long_text_is_cut_and_other_values_are_not(shop_on, vendor):
    shop = await shop_on(stage=STAGE | {"max_tokens_per_doc": 5}, http={})
    answer = await shop.rank("bag", [ITEMS[0] | {"title": "word " * 50}])
    assert vendor.requests[0].body["candidates"][0]["fields"] == {
        "title": "word word word word",
        "price": 9.5,
    }
    assert answer["meta"]["truncated"] == 1


async def test_the_example_server_ranks_by_rating_and_taste(open_shop):
    gateway, tenant = (
        YAML(typ="safe").load(EXAMPLE / "config" / name)
        for name in ("gateway.yaml", "tenants/default.yaml")
    )
    items = [
        {"id": "hat", "title": "Blue hat", "rating": 5},
        {"id": "acme", "title": "Red bag", "brand": "Acme", "rating": 3},
        {"id": "best", "title": "Red bag", "brand": "Other", "rating": 4.5},
    ]
    command = [sys.executable, EXAMPLE / "server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:  # noqa: ASYNC220
        try:
            gateway["providers"]["ours"]["base_url"] = server.stdout.readline().strip()
            shop = await open_shop(tenant | {"deadline_ms": 10_000}, gateway["providers"])
            anyone = await shop.rank("red bag", items)
            fan = await shop.rank(
                "red bag", items, user={"attributes": {"favourite_brand": "Acme"}}
            )
        finally:
            server.terminate()
    assert (ids(anyone), ids(fan)) == (["best", "acme", "hat"], ["acme", "best", "hat"])
    assert outcomes(fan) == [("ours", "ok")]
