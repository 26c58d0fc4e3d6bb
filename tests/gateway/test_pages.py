import pytest

from tests.shop import ids, policy, warning_codes

SOLD_OUT = {"action": "hide", "where": "item.stock == 0"}


def catalogue(sold_out=()):
    return [{"id": n, "title": f"thing {n}", "stock": int(n not in sold_out)} for n in range(9)]


@pytest.fixture
async def shop(open_shop):
    return await open_shop(policy(rules=[SOLD_OUT]), other=policy())


async def page(shop, number, first, candidates, query="q", **rest):
    return await shop.rank(
        query, candidates, offset=3 * (number - 1), top_n=3, page_of=first["request_id"], **rest
    )


async def test_later_pages_keep_the_first_order(shop):
    first = await shop.rank("q", catalogue(), top_n=3)
    second = await page(shop, 2, first, catalogue()[::-1])
    third = await page(shop, 3, second, catalogue()[::-1])
    assert ids(first) + ids(second) + ids(third) == list(range(9))
    assert [result["index"] for result in second["results"]] == [5, 4, 3]
    assert (second["meta"]["total"], second["meta"]["attempts"]) == (9, [])


@pytest.mark.parametrize(
    ("sold_out", "expected"), [([1], [3, 4, 5, 6, 7, 8]), ([4], [3, 5, 6, 7, 8])]
)
async def test_an_item_that_sells_out_causes_no_repeat_and_no_skip(shop, sold_out, expected):
    first = await shop.rank("q", catalogue(), top_n=3)
    later = [await page(shop, number, first, catalogue(sold_out)) for number in (2, 3)]
    assert ids(later[0]) == expected[:3]
    assert ids(later[1]) == expected[3:]


async def test_new_candidates_come_last(shop):
    first = await shop.rank("q", catalogue()[:4], top_n=3)
    assert ids(await page(shop, 2, first, [catalogue()[8], *catalogue()[:4]])) == [3, 8]


@pytest.mark.parametrize("change", [{"query": "other"}, {"tenant": "other"}])
async def test_an_order_serves_only_its_own_tenant_and_query(shop, change):
    first = await shop.rank("q", catalogue(), top_n=3)
    second = await page(shop, 2, first, catalogue()[::-1], **change)
    assert ids(second) == [5, 4, 3]
    assert warning_codes(second) == ["page_expired"]


async def test_what_was_hidden_for_its_relevance_stays_hidden(open_shop, vendor):
    rules = [{"action": "hide", "where": "relevance < 0.5"}]
    written = policy({"type": "score", "providers": ["jina"]}, rules=rules)
    shop = await open_shop(written, {"jina": vendor.settings("jina")})
    texts = ["red a", "blue", "red b", "red c", "green", "red d"]
    first = await shop.rank("red", texts, top_n=3)
    second = await page(shop, 2, first, texts, "red")
    again = await page(shop, 2, second, texts, "red")
    assert (ids(first), ids(second), ids(again)) == ([0, 2, 3], [5], [5])
    assert (again["meta"]["total"], again["meta"]["hidden"]) == (4, 2)
