import pytest

from tests.server import Server, eventually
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


@pytest.mark.parametrize("whole", [{}, {"top_n": 10}])
async def test_a_page_of_a_whole_list_is_ranked_anew(shop, whole):
    second = await page(shop, 2, await shop.rank("q", catalogue(), **whole), catalogue())
    assert (ids(second), warning_codes(second)) == ([3, 4, 5], ["page_expired"])
    assert "returned whole" in second["meta"]["warnings"][0]["message"]


async def test_a_full_first_page_is_kept_for_further_candidates(shop):
    first = await shop.rank("q", catalogue()[:3], top_n=3)
    assert ids(await page(shop, 2, first, catalogue()[5::-1])) == [5, 4, 3]


def test_any_worker_serves_the_next_page(tmp_path):
    (deep := tmp_path / ("long" * 30)).mkdir()  # Too long for a socket's address.
    options = {"args": ["--workers", "2"], "env": {"TMPDIR": str(deep)}}
    with Server(None, {"shop": policy(rules=[SOLD_OUT])}, **options) as server:
        server.client.headers["connection"] = "close"

        def pages_came_from_both_workers():
            first = server.rank("q", catalogue(), top_n=3)
            turn = {"top_n": 3, "page_of": first["request_id"]}
            second = server.rank("q", catalogue()[::-1], offset=3, **turn)
            # The gap that item 4 leaves is kept only if the second page was recorded.
            third = server.rank("q", catalogue([4])[::-1], offset=6, **turn)
            assert ids(first) + ids(second) + ids(third) == list(range(9))
            return first["request_id"][-6:] != second["request_id"][-6:]

        for _ in range(5):
            eventually(pages_came_from_both_workers)
        for unknown in ("0" * 32, "../../x", ""):
            assert ids(server.rank("q", catalogue(), offset=7, page_of=unknown)) == [7, 8]


async def test_candidates_that_share_an_id_each_come_once(open_shop):
    shop = await open_shop(policy({"type": "score", "providers": ["lexical"]}))
    chunks = [{"id": "manual", "text": text} for text in ["a", "b", "c", "q", "q", "q"]]
    first = await shop.rank("q", chunks, top_n=3)
    second = await page(shop, 2, first, chunks)
    assert [one["index"] for one in first["results"] + second["results"]] == [3, 4, 5, 0, 1, 2]


async def test_candidates_without_ids_are_recognised_by_their_text(shop):
    texts = list("abcdefg")
    first = await shop.rank("q", texts, top_n=3)
    second = await page(shop, 2, first, texts[1:])
    assert [texts[1:][one["index"]] for one in second["results"]] == ["d", "e", "f"]
