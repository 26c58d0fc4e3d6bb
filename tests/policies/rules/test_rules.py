from datetime import datetime

import pytest

from policies.ranker import RankCall, run_pipeline
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from policies.run.context import RunOptions
from tests.policies.support import ids, mistakes_in, policy, warning_codes


def items(**columns):
    """Candidates a, b, c… with one field for each column. `...` leaves a field out."""
    rows = zip(*columns.values(), strict=True)
    return [
        {"id": chr(ord("a") + number), "title": "thing"}
        | {name: value for name, value in zip(columns, row, strict=True) if value is not ...}
        for number, row in enumerate(rows)
    ]


@pytest.fixture
def order(open_shop):
    async def order(rules, candidates, query="gift", **rest):
        shop = await open_shop(policy(rules=rules))
        return "".join(ids(await shop.rank(query, candidates, **rest)))

    return order


@pytest.mark.parametrize(
    ("action", "on_unknown", "expected"),
    [
        ("hide", "no_match", "bcd"),
        ("hide", "match", "b"),
        ("keep", "no_match", "a"),
        ("keep", "match", "acd"),
    ],
)
async def test_missing_and_null_fields_are_unknown(order, action, on_unknown, expected):
    rule = {"action": action, "where": "item.stock == 0", "on_unknown": on_unknown}
    assert await order([rule], items(stock=[0, 3, ..., None])) == expected


@pytest.mark.parametrize(
    ("user", "expected"),
    [({}, "b"), ({"attributes": {"age": 17}}, "b"), ({"attributes": {"age": 18.0}}, "ab")],
)
async def test_an_unknown_age_can_be_treated_as_too_young(order, user, expected):
    rule = {
        "action": "hide",
        "when": "user.attributes.age < 18",
        "on_unknown": "match",
        "where": 'item.category == "wine"',
    }
    assert await order([rule], items(category=["wine", "toys"]), user=user) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("item.price * 2 > 79", "b"),
        ("item.price * 0.5 == 19.5", "a"),
        ("item.price == 39.0", "a"),
        ("item.price * 0.5 > 19 && item.price / 2.0 < 20 && item.was * 0.5 == 30", "a"),
        ("double(item.price) in [39, 40]", "a"),
        ("math.round(item.price * 1.0) == 40", "b"),
        ("item.price > (has(item.extra) ? 39 : 39.5)", "b"),
        ('string(int(item.was * 100000)) == "6000000"', "a"),
        ("item.price in [39, 40]", "a"),
        ("(item.was - item.price) / item.was > 0.3", "a"),
        ("item.was % 2 == 1", "b"),
        ("item.price <= user.attributes.balance", "a"),
        ('item["price"] > 39', "b"),
        ('"sale" in item.tags', "a"),
        ('item.tags.exists(tag, tag.lowerAscii() == "new")', "b"),
        ('item.brand.name == "Acme"', "b"),
        ('"extra" in item', "b"),
        ('item.id == "a" && query == "red bag" && pipeline == "default"', "a"),
        ('!has(item.extra) && locale.startsWith("en")', "a"),
        ('item.title == "item.price"', ""),
        ("item.price == 39 // Don't\n && item.was == 60 && item.id == 'a'", "a"),
        ('item.title != """5" tall""" && item.was == 60 && item.id == "a"', "a"),
    ],
)
async def test_conditions_read_as_a_merchandiser_expects(order, where, expected):
    candidates = items(
        price=[39, 39.99],
        was=[60, 41],
        tags=[["sale"], ["NEW"]],
        brand=[{"name": "Other"}, {"name": "Acme"}],
        extra=[..., 1],
    )
    request = {"query": "  Red Bag ", "locale": "en-GB", "user": {"attributes": {"balance": 39}}}
    assert await order([{"action": "keep", "where": where}], candidates, **request) == expected


async def test_values_that_python_finds_equal_are_still_told_apart(order):
    rules = [{"action": "keep", "where": "item.flag == true"}]
    assert await order(rules, items(flag=[1, True, 1.0, "yes"])) == "b"
    rules = [{"action": "keep", "where": 'item.seller == "acme"'}]
    assert await order(rules, items(seller=["acme\0 clone", "acme"])) == "b"


@pytest.mark.parametrize(
    "where",
    ["item.id in user.attributes.bought", "item.id == attributes.at", "attributes.at == item.id"],
)
async def test_ids_in_the_request_compare_as_strings_too(open_shop, where):
    shop = await open_shop(policy(rules=[{"action": "hide", "where": where}]))
    for sent in (1234567, "1234567"):
        request = {"attributes": {"at": sent}, "user": {"attributes": {"bought": [5, sent]}}}
        answer = await shop.rank("q", [{"id": 1234567}, {"id": "1234567"}, {"id": 2}], **request)
        assert ids(answer) == [2]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("item.id == item.parent", [1, "3"]),
        ("item.parent != item.id", [2]),
        ("item.id in item.family", [1, "3"]),
        ("item.parent == user.id", [1, 2]),
        ("user.id in item.family", [1, 2]),
        ("user.id in attributes.staff", [1, 2, "3"]),
        ("item.ean == 123456789012345678", [1, 2]),
    ],
)
async def test_ids_match_exactly_as_text_or_as_numbers(open_shop, where, expected):
    shop = await open_shop(policy(rules=[{"action": "keep", "where": where}]))
    sent = [
        {"id": 1, "parent": 1, "family": [1, 2], "ean": 123456789012345678},
        {"id": 2, "parent": 1, "family": [1], "ean": "123456789012345678"},
        {"id": "3", "parent": "3", "family": ["3"], "ean": "123456789012345679"},
    ]
    assert ids(await shop.rank("", sent, user={"id": 1}, attributes={"staff": [1]})) == expected


async def test_a_number_sent_as_text_equals_that_number(order):
    stocks = items(stock=["0", ["0.0"], "3", "plenty"])
    assert await order([{"action": "hide", "where": "item.stock == 0"}], stocks) == "cd"
    both = 'item.stock == 7 || item.stock == "3"'
    assert await order([{"action": "keep", "where": both}], stocks) == "c"


@pytest.mark.parametrize(
    ("where", "values"),
    [
        ("item.x < 3", ["2", "$2.50", "12"]),
        ("item.x in [0, 1]", ["0", 1, "2"]),
        ("item.x == true", ["True", True, "false"]),
        (
            'timestamp(item.x) > timestamp("2027-01-01T00:00:00Z")',
            ["2027-03-01", 1_900_000_000, "5 Dec 2026"],
        ),
    ],
)
async def test_text_is_read_as_what_it_is_compared_with(order, where, values):
    assert await order([{"action": "keep", "where": where}], items(x=values)) == "ab"


async def test_long_loops_give_a_verdict_or_a_warning(open_shop):
    rule = {"action": "hide", "where": "attributes.seen.exists(one, one == item.title)"}
    shop = await open_shop(policy(rules=[rule]))
    sent = [{"title": str(number)} for number in range(40)]
    answer = await shop.rank("q", sent, attributes={"seen": [*["x"] * 300, "7"]})
    assert (len(ids(answer)), warning_codes(answer)) == (39, [])
    answer = await shop.rank("q", sent[:2], attributes={"seen": ["x"] * 10_001})
    assert (ids(answer), warning_codes(answer)) == ([0, 1], ["condition_failed"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("item.id in attributes.ids", "a"),
        ("item.id in attributes.ids && size(attributes.ids) == 2", "a"),
        ('item.id in attributes.ids && size(attributes["i" + "ds"]) == 2', "a"),
        ("item.parts.exists(item, item.id in attributes.ids)", "b"),
    ],
)
async def test_a_list_of_ids_is_shortened_only_where_that_cannot_show(order, where, expected):
    sent = items(parts=[[], [{"id": "z"}]])
    rules = [{"action": "keep", "where": where}]
    assert await order(rules, sent, attributes={"ids": ["a", "z"]}) == expected


async def test_a_flat_key_with_a_dot_does_not_pass_for_a_nested_one(open_shop):
    shop = await open_shop(policy(rules=[{"action": "hide", "where": 'item.brand.name == "A"'}]))
    assert warning_codes(await shop.rank("q", [{"brand.name": "A"}])) == ["missing_field"]


@pytest.mark.parametrize(
    "rule",
    [
        {"action": "hide", "where": "item.stock == 0 || relevance < 0.1"},
        {"action": "keep", "where": "relevance >= 0.1 && item.stock > 0"},
    ],
)
async def test_what_is_dropped_whatever_its_score_is_not_sent(open_shop, vendor, rule):
    written = policy({"type": "score", "providers": ["jina"]}, rules=[rule])
    shop = await open_shop(written, {"jina": vendor.settings("jina")})
    answer = await shop.rank("red", items(stock=[0, 1], title=["red hat", "red bag"]))
    assert (ids(answer), vendor.requests[0].documents) == (["b"], ["red bag"])


async def test_time_is_kept_only_for_rules_that_will_need_it(open_shop):
    async def kept_s(rule):
        tenant = (await open_shop(policy(rules=[rule] * 100))).tenant
        request = validate(RankRequest, {"query": "q", "candidates": items(n=range(50))})
        run = await run_pipeline(RankCall(tenant, request), "default")
        return round(run.call.options.arrived + 30 - run.state.deadline, 3)

    bury = {"action": "bury", "where": "item.n == 1"}
    assert await kept_s({"action": "pin", "id": "a", "position": 1}) == 0.008
    assert await kept_s(bury | {"when": 'query == "other"'}) == 0.008
    assert 0.008 < await kept_s(bury) < await kept_s(bury | {"where": "relevance < 0.1"})


async def test_absent_fields_and_failing_conditions_are_named(open_shop):
    rules = [
        {"name": "typo", "action": "hide", "where": "item.stok == 0"},
        {"name": "types", "action": "hide", "where": "item.price > 10"},
        {"name": "guarded", "action": "hide", "where": "has(item.banned) && item.banned"},
    ]
    answer = await (await open_shop(policy(rules=rules))).rank("q", items(price=["dear", 5]))
    assert ids(answer) == ["a", "b"]
    assert warning_codes(answer) == ["missing_field", "condition_failed"]
    missing, failed = (warning["message"] for warning in answer["meta"]["warnings"])
    assert '"typo"' in missing and '"stok"' in missing and '"types"' in failed


@pytest.mark.parametrize("rule", [("keep", "relevance > 0.9"), ("hide", "relevance < 0.9")])
@pytest.mark.parametrize("on_unknown", ["match", "no_match"])
async def test_an_unscored_item_is_never_filtered_for_relevance(order, rule, on_unknown):
    rules = [{"action": rule[0], "where": rule[1], "on_unknown": on_unknown}]
    assert await order(rules, items(x=[1, 2])) == "ab"


async def test_precedence_is_fixed_whatever_the_order_in_the_file(order):
    rules = [
        {"action": "pin", "id": "a", "position": 1},
        {"action": "pin", "id": "e", "position": 2},
        {"action": "bury", "where": "item.n == 2"},
        {"action": "boost", "where": "item.n in [1, 2, 4]", "by": 10},
        {"action": "hide", "where": "item.n == 1"},
    ]
    assert await order(rules, items(n=[1, 2, 3, 4, 5])) == "decb"


@pytest.mark.parametrize(
    ("brands", "limits", "expected"),
    [
        ("xxxyzx", [{"at_most": 2, "within": 4}], "abdecf"),
        ("xXxy", [{"at_most": 1, "within": 3}], "adbc"),
        ("xxxx", [{"at_most": 1, "within": 3}], "abcd"),
        ([..., ..., ..., "x"], [{"at_most": 1, "within": 3}], "abcd"),
        ("xxxyyz", [{"at_most": 1, "within": 2}, {"at_most": 2, "within": 5}], "adbefc"),
        ("xxyyz", [{"at_most": 1, "within": 4, "where": 'item.brand == "y"'}], "abced"),
    ],
)
async def test_limit_defers_the_excess(order, brands, limits, expected):
    rules = [{"action": "limit", "field": "brand"} | limit for limit in limits]
    assert await order(rules, items(brand=list(brands))) == expected


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        ([("d", 2)], "adbce"),
        ([("a", 3)], "bcade"),
        ([("e", 1), ("d", 1)], "edabc"),
        ([("e", 1), ("d", 1), ("c", 2)], "ecdab"),
        ([("unsent", 1), ("e", 2)], "aebcd"),
        ([("a", 99)], "bcdea"),
        ([("a", 99), ("b", 5)], "cdeab"),
        ([("c", 1), ("c", 4)], "cabde"),
    ],
)
async def test_pins_hold_their_positions(order, pins, expected):
    rules = [{"action": "pin", "id": item, "position": position} for item, position in pins]
    assert await order(rules, items(n=range(5))) == expected


async def test_pins_compare_ids_as_strings(open_shop):
    rules = "rules: [{action: pin, id: 007, position: 1}, {action: pin, id: '7', position: 2}]"
    shop = await open_shop(f"pipelines: {{default: {{}}}}\n{rules}")
    assert ids(await shop.rank("q", [{"id": 1}, {"id": 7}, {"id": "007"}])) == ["007", 7, 1]


@pytest.mark.parametrize("written", ["123_456", "0x1F", "+44"])
async def test_an_id_that_yaml_could_read_as_a_number_stays_as_written(open_shop, written):
    rules = f"rules: [{{action: pin, id: {written}, position: 1}}]"
    shop = await open_shop(f"pipelines: {{default: {{}}}}\n{rules}")
    assert ids(await shop.rank("q", [{"id": 1}, {"id": written}])) == [written, 1]


async def test_an_emoji_escaped_by_a_json_writer_is_one_character(order):
    assert await order([{"action": "hide", "where": 'item.n == "🎁"'}], items(n=["🎁", "x"])) == "b"


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("2027-11-30T22:59:59Z", "ab"),
        ("2027-11-30T23:00:00Z", "ba"),
        ("2027-12-26T00:00:00Z", "ab"),
    ],
)
async def test_a_campaign_runs_from_its_start_until_its_end(order, now, expected):
    times = {"from": "2027-12-01T00:00:00+01:00", "until": "2027-12-26T00:00:00Z"}
    rules = [{"action": "pin", "id": "b", "position": 1} | times]
    options = RunOptions(now=datetime.fromisoformat(now))
    assert await order(rules, items(n=[1, 2]), options=options) == expected


async def test_explain_names_the_rules_that_touched_and_hid(open_shop):
    rules = [
        {"name": "sold-out", "action": "hide", "where": "item.n == 1"},
        {"action": "bury", "where": "item.n == 2"},
    ]
    answer = await (await open_shop(policy(rules=rules))).rank(
        "q", items(n=[1, 2, 3]), explain=True
    )
    assert [result["explanation"]["rules"] for result in answer["results"]] == [
        [],
        [{"name": "bury-2", "action": "bury"}],
    ]
    assert [(item["id"], item["rule"]) for item in answer["hidden"]] == [("a", "sold-out")]


SLOTS = {"action": "pin", "where": "item.paid", "positions": [4, 2]}
COLLAPSE = {"action": "collapse", "field": "family"}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"ids": ["e", "unsent", "c"], "position": 2}], "aecbdf"),
        ([{"ids": ["c", "b", "a"], "position": 5}], "defcba"),
        ([{"id": "f", "position": 2}, {"ids": ["e", "d", "c"], "position": 1}], "efdcab"),
        ([SLOTS], "acbedf"),
        ([SLOTS | {"positions": [1, 9]}], "cabdef"),
        ([SLOTS, {"id": "c", "position": 1}], "ceafbd"),
    ],
)
async def test_ordered_pins_and_slots(order, rules, expected):
    candidates = items(paid=[False, False, True, False, True, True])
    assert await order([{"action": "pin"} | rule for rule in rules], candidates) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (None, [("a", ["c", "f"]), ("b", ["g"]), ("d", None), ("e", None)]),
        (
            {"action": "bury", "where": 'item.id == "a"'},
            [("b", ["g"]), ("c", ["f", "a"]), ("d", None), ("e", None)],
        ),
        (
            {"action": "pin", "id": "f", "position": 2},
            [("b", ["g"]), ("f", ["a", "c"]), ("d", None), ("e", None)],
        ),
    ],
)
async def test_collapse_shows_the_best_of_each_group(open_shop, rule, expected):
    shop = await open_shop(policy(rules=[COLLAPSE, *filter(None, [rule])]))
    answer = await shop.rank("q", items(family=["x", 7, "X", "", ..., ["x"], 7.0]))
    assert [(one["id"], one.get("variants")) for one in answer["results"]] == expected
    assert (answer["meta"]["total"], answer["meta"]["hidden"]) == (4, 0)


async def test_two_pins_in_one_group_draw_a_warning(open_shop):
    pins = {"action": "pin", "ids": ["c", "b", "d"], "position": 1}
    answer = await (await open_shop(policy(rules=[COLLAPSE, pins]))).rank("q", items(family="xyyz"))
    assert (ids(answer), warning_codes(answer)) == (["c", "d", "a"], ["pin_collapsed"])


@pytest.mark.parametrize(
    "keys",
    [
        {"id": "a"},
        {"position": 1},
        {"id": "a", "ids": ["b"], "position": 1},
        {"ids": ["a", "a"], "position": 1},
        {"ids": ["a"], "positions": [1]},
        {"positions": [1]},
    ],
)
def test_a_pin_has_one_form(tmp_path, keys):
    assert len(mistakes_in(tmp_path, policy(rules=[{"action": "pin"} | keys]))) == 1
