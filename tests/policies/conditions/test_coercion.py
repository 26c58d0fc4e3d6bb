"""Conditions give one verdict however a value is spelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.request.search import normalised, normalised_locale
from tests.policies.support import ids, policy, warning_codes


@pytest.fixture
def kept(open_shop):
    async def kept(where, candidates, query="", when=True, **request):
        shop = await open_shop(policy(rules=[{"action": "keep", "where": where, "when": when}]))
        answer = await shop.rank(query, [{"fields": one} for one in candidates], **request)
        assert warning_codes(answer) == []
        return ids(answer)

    return kept


def as_text(value):
    if isinstance(value, dict):
        return {key: as_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(as_text, value))
    return f"{value:.2f}" if isinstance(value, float) else str(value)


MATCHING = {"stock": 0, "price": 9.0, "was": 100, "sale": True, "sizes": [9, 40]} | {
    "inventory": {"stock": 0},
    "variants": [
        {"stock": 0, "sizes": [9], "sale": True},
        {"stock": 0, "sizes": [8], "sale": False},
    ],
}
OTHER = {"stock": 12, "price": 100.5, "was": 99, "sale": False, "sizes": [100, 200]} | {
    "inventory": {"stock": 3},
    "variants": [
        {"stock": 0, "sizes": [7], "sale": False},
        {"stock": 2, "sizes": [], "sale": False},
    ],
}
ATTRIBUTES = {
    "balance": 39,
    "size": 40,
    "price": 9,
    "sizes": [0, 1],
    "member": True,
    "key": "stock",
}


@pytest.mark.parametrize(
    "where",
    [
        "0 == item.stock",
        "item.inventory.stock == 0",
        'item["inventory"]["stock"] < 1',
        "item.inventory[attributes.key] == 0",
        "item.variants.all(v, v.stock == 0)",
        "item.variants.all(v, has(v.stock) && v.stock == 0)",
        "item.variants.exists(v, v.sale && v.sizes.exists(size, size > 8))",
        "item.variants.exists_one(v, 9 in v.sizes)",
        "item.variants.filter(v, v.stock == 0).size() == 2",
        "item.variants.filter(v, v.sale).exists(v, 9 in v.sizes)",
        "item.variants.map(v, v.stock) == [0, 0]",
        "item.variants.map(v, v.sale, v.stock + 1) == [1]",
        "item.sizes.exists(item, item < 10)",
        "item.sizes[0] < 10",
        "item.sizes == [9, 40]",
        "40 in item.sizes",
        "attributes.size in item.sizes",
        "item.stock in attributes.sizes",
        'item.stock in [0, "none"]',
        "math.greatest(item.sizes) == 40 && math.least(item.price, item.was) < 10",
        "item.price <= user.attributes.balance",
        "item.price == attributes.price",
        "item.price < item.was",
        "item.price + item.stock < attributes.balance",
        "item.price + item.stock == attributes.price",
        "item.price + item.was == 109",
        "(item.was - item.price) / item.was > 0.3",
        "-item.price > -10",
        "(has(item.offer) ? item.offer : item.price) < 10",
        "[item.price, item.was].exists(amount, amount < 10)",
        'item.stock == 0 && item.stock == "0" && string(item.was).startsWith("10")',
        "item.sale",
        "!item.sale ? false : true",
        "true == item.sale && attributes.member",
        "item.sale == attributes.member",
    ],
)
async def test_numbers_and_booleans_count_alike_as_text(kept, where):
    for attributes in (ATTRIBUTES, as_text(ATTRIBUTES)):
        request = {"attributes": attributes, "user": {"attributes": attributes}}
        sent = [MATCHING, OTHER, as_text(MATCHING), as_text(OTHER)]
        assert await kept(where, sent, **request) == [0, 2]


async def test_text_counts_as_a_number_in_when_and_in_routes(open_shop):
    written = policy(
        routes=[{"when": "attributes.page > 9 && user.attributes.member", "pipeline": "late"}],
        rules=[{"action": "hide", "when": "user.attributes.age < 18", "where": True}],
    )
    written["pipelines"]["late"] = {}
    user = {"attributes": {"age": "9", "member": "TRUE"}}
    answer = await (await open_shop(written)).rank("", ["x"], attributes={"page": "10"}, user=user)
    assert (ids(answer), answer["meta"]["pipeline"]) == ([], "late")


@pytest.mark.parametrize(
    "where",
    [
        'item.added > timestamp("2027-01-01T00:00:00Z")',
        'timestamp(item.added) > timestamp(attributes.since) - duration("1h")',
        'item.added - duration("24h") > timestamp(attributes.since)',
        '"2027-01-01" <= item.added',
        'item.added == "2027-03-01"',
        "item.added.getFullYear() == 2027",
        "item.history.exists(at, at > timestamp(attributes.since))",
        'item.history.all(at, at > timestamp(attributes.since) && at != "soon")',
    ],
)
async def test_dates_count_alike_in_any_spelling(kept, where):
    dates = ["2027-03-01", "1 Mar 2027", 1803859200, "1803859200000", "2027-03-01T01:00:00+01:00"]
    sent = [{"added": one, "history": [one]} for one in [*dates, "5 Dec 2026", "2026-12-05"]]
    assert await kept(where, sent, attributes={"since": "01.01.2027"}) == [0, 1, 2, 3, 4]


async def test_two_dates_compare_in_time(kept):
    sent = [{"a": "9 Mar 2027", "b": "2027-04-01"}, {"a": "1 May 2027", "b": "2027-04-01"}]
    assert await kept("item.a < item.b", sent) == [0]


@pytest.mark.parametrize(
    ("where", "same", "different"),
    [
        ('item.x == "01234"', "01234", "1234"),
        ('item.x == "1234"', 1234, "01234"),
        ("item.x == attributes.zip", "01234", 1234),
        ("item.x in attributes.codes", "12E3", "12000"),
        ("item.x in attributes.codes", "1" * 30, "1" * 29 + "2"),
        ("item.x in attributes.by_sku", 12345, "012345"),
        ('item.x.startsWith("123") && item.x > 100', "12345", "012345"),
        ("size(item.x) == 5", "01234", "1234"),
        ('item.x + item.x == "1212"', "12", "606"),
        ("item.x + attributes.zip == attributes.label", "D-", "F-"),
        ("item.x < attributes.label", "Acme", "Zeta"),
    ],
)
async def test_real_text_stays_text(kept, where, same, different):
    attributes = {"zip": "01234", "codes": ["12E3", "1" * 30], "label": "D-01234"}
    attributes["by_sku"] = {"12345": 1}
    assert await kept(where, [{"x": same}, {"x": different}], attributes=attributes) == [0]


@pytest.mark.parametrize(
    ("condition", "queries"),
    [
        ('query.contains("gift card")', ["Gift  card", "gift\u3000card", "gi\xadft card\u200b"]),
        ('query == "café"', ["cafe\u0301", " CAFÉ"]),
        ('"Cafe\u0301 " == query', ["café"]),
        ('query in ["indirim", "ışık"]', ["İndirim", "INDIRIM", "IŞIK", "ışık"]),
        ('query.contains("straße")', ["Straße", "HAUPTSTRASSE"]),
        ('"straße" in query.split(" ")', ["die Straße"]),
        ('query.lowerAscii().trim().endsWith("καφές")', ["ΚΑΦΈΣ", "καφές"]),
        ('(" " + query + " ").contains(" fuß ")', ["Fuß creme"]),
        ('["größe", "ｉＰａｄ"].exists(word, query.contains(word))', ["GRÖSSE", "ipad"]),
        ("item.words.exists(word, query.contains(word))", ["fußball rot", "FUSSBALL"]),
        ("query in item.words", ["fußball"]),
        ("item.title.lowerAscii().contains(query)", ["fußball", "FUSSBALL"]),
        ('query.matches("^größe [0-9]+$")', ["Größe  4", "GRÖSSE ４"]),
        ('query.matches("^fu[ßs]ball")', ["Fußball"]),
        ("query.matches(item.pattern)", ["Fußball"]),
        ('query.contains("men\'s")', ["Men’s hat"]),
        ('query.endsWith("end")', ["word " * 1000 + "end"]),
    ],
)
async def test_a_query_matches_however_it_is_typed(kept, condition, queries):
    sent = [{"words": ["Fußball"], "title": "Roter Fußball", "pattern": "^fuß"}]
    for query in queries:
        assert await kept(condition, sent, query) == [0], query
    assert await kept(condition, sent, "fussel giftcard cafe") == []


@pytest.mark.parametrize("literal", ["\u200b", "  ", " card"])
async def test_a_literal_does_not_lose_what_makes_it_selective(kept, literal):
    assert await kept(f'query.contains("{literal}")', [{}], "red postcard") == []


@pytest.mark.parametrize(
    "condition",
    [
        'locale == "de-DE"',
        '"de_DE" == locale',
        'locale in ["fr", "de-DE"]',
        'locale.startsWith("de")',
        'locale.endsWith("-DE")',
        'locale.split("-")[1] == "DE"',
        'locale.matches("^de[-_](DE|AT)$")',
        'locale.matches("^de_DE$")',
        '(locale != "" ? locale : "en-US") == "de-DE"',
        '"%s!".format([string(locale)]).startsWith("de-DE")',
        "locale in item.locales",
        "locale == attributes.home",
        "locale in item.prices && item.prices[locale] < 10",
        'item["title_" + locale] == "Hut"',
        'locale in {"de-DE": 1, "de_DE": 1}',
    ],
)
async def test_a_locale_matches_however_it_is_written(kept, condition):
    sent = [{"locales": ["de-DE"], "prices": {"de-DE": "9"}, "title_de-DE": "Hut"}]
    for locale, expected in {"de-DE": [0], "de_de": [0], " DE-de": [0], "en-GB": []}.items():
        assert await kept(condition, sent, locale=locale, attributes={"home": "de-DE"}) == expected


@given(st.text(max_size=20))
def test_normal_forms_are_stable(text):
    assert normalised(normalised(text)) == normalised(text)
    if len(locale := normalised_locale(text)) <= 64:
        assert normalised_locale(locale) == locale
