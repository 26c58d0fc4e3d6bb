from dataclasses import replace
from datetime import datetime

import pytest

from policies.curations import validation
from policies.curations.queries import query_key
from policies.curations.review import review
from policies.curations.validation import parse_curations
from policies.merchandising import Merchandising
from policies.run.context import RunOptions
from tests.policies.support import ids, policy, warning_codes

ITEMS = [{"id": one, "title": "thing"} for one in "abcde"]


def parsed(*rows):
    curations, mistakes = parse_curations([{"query": "boots", "id": "e"} | row for row in rows])
    assert not mistakes
    return curations


@pytest.fixture
def curated(open_shop):
    async def curated(*rows, **settings):
        shop = await open_shop(policy(**settings))
        shop.tenant = replace(shop.tenant, merchandising=Merchandising(1, parsed(*rows)))
        return shop

    return curated


async def order(shop, query="boots", **rest):
    return "".join(ids(await shop.rank(query, ITEMS, **rest)))


@pytest.mark.parametrize(
    "spellings",
    [
        "t-shirt|T Shirts|tshirt| t‑shirt |ＴＳＨＩＲＴＳ",
        "café|CAFE|cafe\u0301s|caf\xadé",
        "men's watch|mens watches|Men’s  Watch",
        "battery|batteries",
        "hoodie|hoodies",
        "dress|dresses",
        "lens|lenses",
        "menu|menus",
        "tv|TVs",
        "iphone 15|iPhone15",
        "Straße|strasse",
        "IŞIK|ışık|isik",
        "赤い 靴|赤い靴",
        "c++|Ｃ＋＋",
        "c#|C♯|Ｃ＃",
        "2.5 kg|２．５ｋｇ|2,5 kg",
        "levi's|levi´s|levi`s|levi‘s|leviʼs",
        "1 1/2 inch|1½ inch",
        "10x20|10×20|10 x 20",
        "ايفون 15|آيفون ١٥|ایفون ۱۵",
        "كتاب|کتاب",
        "जूता 9|जूता ९",
        "boots|boot\u200bs",
        "|*|  ",
    ],
)
def test_spellings_of_one_query_match(spellings):
    assert len(set(map(query_key, spellings.split("|")))) == 1


@pytest.mark.parametrize(
    "queries",
    [
        "c|c++|c#",
        "1,500|1.500",
        "1½|11/2",
        "2.5 mm|25 mm|2 5 mm",
        "iphone 6|iphone 6s",
        "new|news",
        "🎁|🎄|",
        "バス|パス",
    ],
)
def test_different_queries_stay_apart(queries):
    assert len(set(map(query_key, queries.split("|")))) == len(queries.split("|"))


@pytest.mark.parametrize(
    ("row", "request_", "applies"),
    [
        ({}, {"query": "red boots"}, False),
        ({"match": "contains"}, {"query": "red Boot laces"}, True),
        ({"match": "contains"}, {"query": "reboots"}, False),
        ({"match": "contains", "query": "t shirt"}, {"query": "red tshirts"}, True),
        ({"match": "contains", "query": "red boots"}, {"query": "red rain boots"}, False),
        ({"match": "contains", "query": "靴"}, {"query": "赤い靴下"}, True),
        ({"locale": "de"}, {"locale": "de_AT"}, True),
        ({"locale": "de-DE"}, {"locale": "de-AT"}, False),
        ({"locale": "de"}, {}, False),
        ({"category": "Shoes"}, {"attributes": {"category": "shoes"}}, True),
        ({"category": "Shoes"}, {}, False),
        ({"query": "", "category": 7}, {"query": " ", "attributes": {"category": [3, 7]}}, True),
        ({"query": "", "category": "x"}, {"attributes": {"category": "x"}}, False),
    ],
)
async def test_which_requests_a_row_is_for(curated, row, request_, applies):
    assert await order(await curated(row), **request_) == ("eabcd" if applies else "abcde")


@pytest.mark.parametrize(
    ("zone", "now", "applies"),
    [
        (None, "2027-11-30T23:59:59Z", False),
        (None, "2027-12-26T23:59:59Z", True),
        (None, "2027-12-27T00:00:00Z", False),
        ("America/New_York", "2027-12-01T04:59:00Z", False),
        ("America/New_York", "2027-12-27T04:59:00Z", True),
    ],
)
async def test_dates_are_whole_days_in_the_tenants_zone(curated, zone, now, applies):
    shop = await curated({"from": "2027-12-01", "until": "2027-12-26"}, time_zone=zone)
    options = RunOptions(now=datetime.fromisoformat(now))
    assert await order(shop, options=options) == ("eabcd" if applies else "abcde")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{}, {"id": "d"}, {"id": "c", "position": 2}], "ecdab"),
        ([{"id": "a", "action": "bury"}, {"id": "b", "action": "hide"}], "cdea"),
        ([{"id": "d", "action": "boost"}], "adbce"),
        (
            [{"id": "d", "action": "boost"}, {"id": "d", "action": "boost", "query": "boot"}],
            "adbce",
        ),
        ([{"position": 1}, {"action": "hide"}], "abcd"),
    ],
)
async def test_actions(curated, rows, expected):
    assert await order(await curated(*rows)) == expected


async def test_the_files_rules_come_first(curated):
    rules = [
        {"action": "hide", "where": 'item.id == "e"'},
        {"action": "pin", "id": "c", "position": 1},
    ]
    assert await order(await curated({}, {"id": "d", "position": 1}, rules=rules)) == "cdab"


async def test_an_index_is_no_id(curated):
    answer = await (await curated({"id": 1, "action": "hide"})).rank("boots", ["x", "y"])
    assert ids(answer) == [0, 1]


async def test_explanations_name_each_row_and_what_it_displaced(curated):
    shop = await curated({"id": "c", "campaign": "winter"}, {"action": "hide"})
    answer = await shop.rank("boots", ITEMS, explain=True)
    pin = {"name": "published:1", "action": "pin", "campaign": "winter"}
    displaced = [pin | {"displaced": True}]
    assert [one["explanation"]["rules"] for one in answer["results"]] == [
        [pin],
        displaced,
        displaced,
        [],
    ]
    assert [(one["id"], one["rule"]) for one in answer["hidden"]] == [("e", "published:2")]


async def test_a_pin_that_was_not_sent_is_named_unless_it_is_hidden(curated):
    rows = [{"id": "x"}, {"id": "y"}, {"id": "y", "action": "hide"}, {"id": "z"}]
    shop = await curated(*rows, rules=[{"action": "hide", "where": 'item.id == "z"'}])
    for candidates in (ITEMS, []):
        answer = await shop.rank("boots", candidates)
        assert warning_codes(answer) == ["pin_missing"]
        assert '"published:1" pins "x"' in answer["meta"]["warnings"][0]["message"]


def test_every_mistake_has_its_row():
    good = {"query": "boots", "id": "a"}
    wrong = [
        {"id": None},
        {"query": " "},
        {"action": "pinn"},
        {"position": 0},
        {"position": True},
        {"by": 2},
        {"action": "boost", "position": 2},
        {"locale": "German"},
        {"until": "01/02/2027"},
        {"from": "2027-02-02", "until": "2027-02-01"},
        {"untill": "2027-02-01"},
        {"id": "1.23E+11"},
        {"id": "a\u200b"},
    ]
    curations, mistakes = parse_curations([good, *(good | one for one in wrong), "boots"])
    assert not curations
    assert [mistake.row for mistake in mistakes] == list(range(2, len(wrong) + 3))


def test_limits(monkeypatch):
    monkeypatch.setattr(validation, "MAX_PER_QUERY", 2)
    monkeypatch.setattr(validation, "MAX_CURATIONS", 3)
    rows = [{"query": "boots", "id": number} for number in range(4)]
    assert [one.row for one in parse_curations(rows[:3])[1]] == [3]
    assert [one.message for one in parse_curations(rows)[1]] == [validation.TOO_MANY]


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ({"position": 1}, {"id": "d", "position": 1, "query": "Boot"}, "conflict"),
        ({"position": 1}, {"position": 2}, "conflict"),
        ({}, {"action": "hide"}, "conflict"),
        ({"locale": "de"}, {"action": "hide", "locale": "de-AT"}, "conflict"),
        ({}, {}, "duplicate"),
        ({}, {"until": "2026-12-31"}, "expired"),
        ({}, {"query": "boots, wellies"}, "several"),
        ({}, {"id": "d"}, None),
        ({"locale": "de"}, {"action": "hide", "locale": "fr"}, None),
        ({"until": "2027-05-01"}, {"action": "hide", "from": "2027-05-02"}, None),
    ],
)
def test_review(first, second, kind):
    flags = review(parsed(first, second), datetime.fromisoformat("2027-01-01T00:00Z"))
    assert [(flag.place, flag.kind) for flag in flags] == ([(1, kind)] if kind else [])
