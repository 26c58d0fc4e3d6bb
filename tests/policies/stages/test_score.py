import json

import pytest

from policies.errors import BadRequest
from tests.policies.support import ids, outcomes, policy, warning_codes

QUERY = "red school backpack"


@pytest.fixture
def shop_with(open_shop, vendor):
    providers = {kind: vendor.settings(kind) for kind in ("jina", "tei", "llm")}
    return lambda *stages, **rest: open_shop(
        policy(*({"type": "score", "providers": ["jina"]} | stage for stage in stages), **rest),
        providers,
    )


def scores(answer, key="score"):
    return [result[key] for result in answer["results"]]


async def test_score_equals_relevance_and_ties_keep_input_order(shop_with):
    answer = await (await shop_with({})).rank(QUERY, ["red", "red backpack", "school", "red"])
    assert ids(answer) == [1, 0, 2, 3]
    assert scores(answer) == scores(answer, "relevance") == [0.625, 0.375, 0.375, 0.375]


async def test_beyond_depth_items_follow_in_their_order(shop_with, vendor):
    answer = await (await shop_with({"depth": 2})).rank(QUERY, ["mug", "red", "vase", QUERY])
    assert ids(answer) == [1, 0, 2, 3]
    assert scores(answer, "relevance")[2:] == [None, None]
    assert scores(answer) == sorted(set(scores(answer)), reverse=True)
    assert not answer["meta"]["degraded"]


async def test_nested_values_are_read_in_order_and_only_so_far(shop_with, vendor):
    shop = await shop_with({"providers": ["tei"], "fields": ["title", "parts.name"]})
    endless = [[]] * 999 + ["last", "unread"]
    await shop.rank(
        QUERY,
        [
            {"title": ["a", {"x": [1, None, " "], "y": "b"}, [["c"]]]},
            {"title": endless},
            {"parts": [{}] * 999 + [{"name": "lid"}, {"name": "unread"}]},
        ],
    )
    assert vendor.requests[-1].documents == ["a, 1, b, c", "last", "lid"]


async def test_only_the_start_of_a_huge_query_is_read(shop_with):
    shop = await shop_with(rules=[{"action": "hide", "where": 'query.endsWith("end")'}])
    assert ids(await shop.rank("a" * 99_997 + "end" + "less", ["mug"])) == []


async def test_what_a_filter_drops_is_not_sent_and_takes_no_depth(shop_with, vendor):
    rules = [
        {"action": "hide", "where": "item.stock == 0"},
        {"action": "keep", "where": 'provider == "jina" && relevance > 0.3'},
    ]
    shop = await shop_with({"depth": 2}, rules=rules)
    stock = {"gone": 0, "mug": 1, "red": 1, "beyond": 1}
    answer = await shop.rank(QUERY, [{"id": t, "title": t, "stock": n} for t, n in stock.items()])
    assert vendor.requests[-1].documents == ["mug", "red"]
    assert (ids(answer), answer["meta"]["hidden"]) == (["red", "beyond"], 2)


@pytest.mark.parametrize("kind", ["jina", "llm"])
@pytest.mark.parametrize("fields", [None, ["title", "maker.name"]])
async def test_only_the_chosen_fields_leave(shop_with, vendor, kind, fields):
    shop = await shop_with({"providers": [kind], "fields": fields})
    secret = {"margin": "SECRET", "maker": {"name": "Acme", "contact": "SECRET"}}
    await shop.rank(
        QUERY,
        [{"id": f"SECRET-{title}", "title": title, **secret} for title in ("mug", "vase")],
        user={"id": "SECRET", "session_id": "SECRET", "attributes": {"a": "SECRET"}},
        attributes={"page": "SECRET"},
    )
    sent = json.dumps(vendor.requests[-1])
    assert "SECRET" not in sent and "mug" in sent
    assert ("Acme" in sent) == bool(fields)


async def test_with_no_field_to_read_the_request_is_refused(shop_with):
    with pytest.raises(BadRequest, match=r"they have label.*`fields`"):
        await (await shop_with({})).rank(QUERY, [{"label": "mug"}])


@pytest.mark.parametrize(
    ("later", "vectors", "cause"),
    [
        ({"type": "score", "name": "fine", "providers": ["tei"], "fields": "x"}, [], r"reads \(x"),
        ({"type": "personalize", "fields": "x"}, [], r"reads \(x"),
        ({"type": "diversify", "fields": "x"}, [], r"reads \(x"),
        ({"type": "diversify"}, [], r"reads \(title"),
        ({"type": "diversify", "fields": "label"}, [[1, 0], [1, 0], [1]], "use one model"),
    ],
)
async def test_what_a_later_stage_refuses_is_not_paid_for(open_shop, vendor, later, vectors, cause):
    first = {"type": "score", "providers": ["jina"], "fields": "label"}
    providers = {kind: vendor.settings(kind) for kind in ("jina", "tei")}
    shop = await open_shop(policy(first, later), providers)
    candidates = [{"label": "mug", "embedding": vector} for vector in vectors or [None] * 3]
    with pytest.raises(BadRequest, match=cause):
        await shop.rank(QUERY, candidates, user={"context": "likes tea"})
    assert not vendor.calls


async def test_a_named_field_that_nobody_has_is_a_warning(shop_with):
    shop = await shop_with({"fields": ["title", "brnad"]})
    assert warning_codes(await shop.rank(QUERY, [{"title": "mug"}])) == ["missing_field"]


@pytest.mark.parametrize(("query", "texts"), [(" ", ["a", "b"]), ("a", []), ("a", ["", None])])
async def test_with_nothing_to_score_no_call_is_made(shop_with, vendor, query, texts):
    answer = await (await shop_with({})).rank(query, texts)
    assert (ids(answer), outcomes(answer)) == (list(range(len(texts))), [])
    assert (answer["meta"]["cost_usd"], answer["meta"]["degraded"]) == (0, False)


async def test_an_llm_gives_an_order_and_leaves_relevance_alone(shop_with, vendor):
    shop = await shop_with(
        {"name": "first", "fields": "title"}, {"providers": "llm", "fields": "b"}
    )
    candidates = [{"title": "red", "b": "mug"}, {"title": "mug", "b": "red"}]
    answer = await shop.rank(QUERY, candidates, explain=True, user={"context": "a teacher"})
    assert "a teacher" in json.dumps(vendor.requests[-1].body)
    assert (ids(answer), answer["meta"]["provider"]) == ([1, 0], "llm")
    assert scores(answer, "relevance") == [0.125, 0.375]
    assert scores(answer) == pytest.approx([0.125, 0.125])
    assert answer["results"][0]["explanation"]["stages"] == [
        {"stage": "first", "position": 2, "score": 0.125},
        {"stage": "score", "position": 1, "score": 0.375},
    ]


@pytest.mark.parametrize(("max_lift", "position"), [(None, 0), (0, 9), (3, 6), (50, 0)])
async def test_max_lift_bounds_how_far_an_llm_raises_an_item(shop_with, max_lift, position):
    shop = await shop_with({"providers": ["llm"], "max_lift": max_lift})
    answer = await shop.rank(QUERY, [*(f"thing {n}" for n in range(9)), QUERY])
    assert ids(answer).index(9) == position


async def test_the_local_model_scores_from_the_top_for_as_long_as_it_may(open_shop):
    shop = await open_shop(policy({"type": "score", "providers": ["local"]}))
    texts = [f"Item {n}. " + "A sturdy bag with many pockets. " * 20 for n in range(3000)]
    answer = await shop.rank(QUERY, texts, deadline_ms=2000)
    scored = sum(value is not None for value in scores(answer, "relevance"))
    assert 0 < scored < 3000
    assert sorted(ids(answer)[:scored]) == list(range(scored))
    assert ids(answer)[scored:] == list(range(scored, 3000))
    assert (outcomes(answer), answer["meta"]["degraded"]) == ([("local", "partial")], True)
