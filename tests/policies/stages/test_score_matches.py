"""What a `score` stage must get right whatever its model says: identifiers, noise, long text."""

import pytest

from tests.policies.support import ids, policy

PUMP = {"id": "pump", "sku": "KX-4471-B", "title": "Drain pump", "price": 5}
HOSE = {"id": "hose", "sku": "KX-4471", "title": "Hose, replaces KX series 4471 B", "price": 9}
FILLER = " ".join(f"Shelf {number} of the warehouse is swept every week." for number in range(400))
ANSWER = "The warranty on the kettle lasts for three years."


def score(provider="local", **rest):
    return {"type": "score", "providers": [provider], **rest}


@pytest.mark.parametrize("query", ["KX-4471-B", "kx4471b", " kx 4471/b ", "ＫＸ４４７１Ｂ"])
async def test_an_identifier_comes_first_through_later_stages_and_rules(open_shop, query):
    rules = [
        {"action": "hide", "where": "relevance < 0.000001"},
        {"action": "boost", "where": "item.price > 6", "by": 100},
    ]
    blend = {"type": "blend", "weights": {"item.price": 1}}
    shop = await open_shop(policy(score("lexical", depth=1), blend, rules=rules))
    answer = await shop.rank(query, [HOSE, PUMP])
    assert (ids(answer)[0], answer["results"][0]["score"]) == ("pump", 1)


@pytest.mark.parametrize(
    ("query", "fields", "found"),
    [
        ("012345678905", {"upc": 12345678905}, True),
        ("4006381333931", {"gtin": ["1", "04006381333931"]}, True),
        ("4006381333931", {"ean": 4006381333931.0}, True),
        ("978-3-16-148410-0", {"isbn": "9783161484100"}, True),
        ("kx-٤٤٧١", {"sku": "KX4471"}, True),
        ("007", {"sku": "7"}, False),
        ("red", {"sku": "RED"}, False),
        ("1", {"sku": True}, False),
        ("a1", {"code": "a1"}, False),
    ],
)
async def test_what_counts_as_the_same_identifier(open_shop, query, fields, found):
    shop = await open_shop(policy(score("lexical")))
    answer = await shop.rank(query, [{"title": query}, {"title": "Lamp", **fields}])
    assert ids(answer) == ([1, 0] if found else [0, 1])


async def test_identifiers_are_not_sent_and_need_no_provider(open_shop, vendor):
    stage = score("jina", identifier_fields=["variants.code"])
    shop = await open_shop(policy(stage), {"jina": vendor.settings("jina", retries=0)})
    candidates = [HOSE, {"id": "set", "title": "Set", "variants": [{"code": "Z9"}]}]
    assert ids(await shop.rank("z9", candidates)) == ["set", "hose"]
    assert vendor.requests[-1].documents == [HOSE["title"], "Set"]
    assert ids(await shop.rank("KX-4471-B", [HOSE, PUMP])) == ["hose", "pump"]
    vendor.behave("status", status=500)
    assert ids(await shop.rank("z-9", candidates)) == ["set", "hose"]


@pytest.mark.parametrize("later", [[], [{"type": "blend", "weights": {"score": 1}}]])
async def test_noise_leaves_the_engines_order(open_shop, later):
    titles = ["Wool sweater", "Garden hose", "Steel kettle", "Desk lamp", "Phone case", "Red wine"]
    answer = await (await open_shop(policy(score(), *later))).rank("sweter", titles)
    relevances = [result["relevance"] for result in answer["results"]]
    assert max(relevances) < 1e-4
    assert relevances != sorted(relevances, reverse=True)
    assert ids(answer) == list(range(len(titles)))


@pytest.mark.parametrize("provider", ["local", "embedding", "tei", "compatible"])
@pytest.mark.parametrize("length", [2300, 2600, 5000, len(FILLER)])
async def test_a_late_answer_is_found(open_shop, vendor, provider, length):
    remote = {kind: vendor.settings(kind) for kind in ("tei", "compatible")}
    shop = await open_shop(policy(score(provider)), remote)
    long = {"title": "Manual", "text": f"{FILLER[:length]} {ANSWER}"}
    search = ("how long is the warranty on the kettle", [FILLER, "The shelf is long", long])
    answer = await shop.rank(*search)
    assert (ids(answer)[0], answer["meta"]["degraded"]) == (2, False)
    assert answer["meta"]["truncated"] == (2 if length > 3000 else 1)

    again = await shop.rank(*search)
    assert (again["results"], again["meta"]["cache"]["misses"]) == (answer["results"], 0)
    uncached = await open_shop(policy(score(provider)), remote)
    [alone] = (await uncached.rank(search[0], [long]))["results"]
    assert alone["relevance"] == answer["results"][0]["relevance"]


async def test_each_window_has_the_leading_field_and_a_short_limit_still_cuts(open_shop, vendor):
    tei, long = {"tei": vendor.settings("tei")}, [{"title": "Manual", "text": FILLER}]
    await (await open_shop(policy(score("tei")), tei)).rank("shelf", long)
    sent = vendor.requests[-1].documents
    assert len(sent) == 6
    assert all(text.startswith("title: Manual\n") for text in sent)
    await (await open_shop(policy(score("tei", max_tokens_per_doc=50)), tei)).rank("shelf", long)
    assert len(vendor.requests[-1].documents) == 1


async def test_a_cached_score_does_not_pass_items_that_the_deadline_left_unscored(open_shop):
    shop = await open_shop(policy(score()))
    titles = [f"Red backpack number {number}. {FILLER[:1200]}" for number in range(900)]
    await shop.rank("red backpack", ["Garden hose"])
    answer = await shop.rank("red backpack", [*titles, "Garden hose"], deadline_ms=400)
    assert answer["meta"]["degraded"]
    assert ids(answer)[-2:] == [899, 900]


async def test_a_match_keeps_its_relevance_through_a_stage_that_looks_for_none(open_shop):
    first = {"type": "score", "providers": ["lexical"]}
    shop = await open_shop(policy(first, first | {"name": "again", "identifier_fields": []}))
    sent = [{"id": "a", "title": "x200 case"}, {"id": "b", "title": "camera", "sku": "X200"}]
    best = (await shop.rank("x200", sent))["results"][0]
    assert (best["id"], best["relevance"], best["score"]) == ("b", 1, 1)
