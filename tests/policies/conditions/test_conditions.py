"""Items are judged in batches, for speed. No item's verdict may depend on its company."""

import pytest

from tests.policies.support import ids, policy, warning_codes

VALUES = [
    7,
    3.5,
    None,
    "7",
    [7],
    [7, 1],
    [None],
    {"net": 7},
    {"net": None},
    {"net": 1},
    True,
    False,
]


@pytest.mark.parametrize(
    "where",
    [
        "item.price > 5",
        "item.price",
        "item.price.net * 2 == 14",
        "!has(item.price) || item.price == 7",
        "item.price.exists(item, item == 7)",
        "size(item) == 2",
        'item.id != "x" && item.price / 2 == 3.5 // A comment.',
    ],
)
@pytest.mark.parametrize("on_unknown", ["match", "no_match"])
async def test_together_as_alone(open_shop, where, on_unknown):
    rule = {"action": "keep", "where": where, "on_unknown": on_unknown}
    shop = await open_shop(policy(rules=[rule]))
    sent = [{"id": number, "price": value} for number, value in enumerate(VALUES)]
    alone = {one["id"] for one in sent if ids(await shop.rank("", [one]))}
    assert set() < alone < set(range(len(sent)))
    for company in (sent, sent[:3], sent[::-2], [sent[2], sent[7], sent[8]]):
        expected = [one["id"] for one in company if one["id"] in alone]
        assert ids(await shop.rank("", company)) == expected


@pytest.mark.parametrize("where", ['"sale" in item.tags', "size(item) == 2"])
async def test_an_item_with_too_much_to_read_is_unknown_alone(open_shop, where):
    shop = await open_shop(policy(rules=[{"action": "keep", "where": where}]))
    sent = [{"tags": ["sale"] * count} for count in (30_000, 60_000, 30_000)]
    answer = await shop.rank("", sent)
    assert (ids(answer), warning_codes(answer)) == ([0, 2], ["condition_failed"])


@pytest.mark.parametrize("key", ["when", "where"])
async def test_only_what_is_read_of_a_request_can_be_too_much(open_shop, key):
    rule = {"action": "hide", "where": "true", key: '"a" in attributes.read'}
    shop = await open_shop(policy(rules=[rule]))
    many = ["a"] * 60_000
    assert ids(await shop.rank("", ["x"], attributes={"read": ["a"], "unread": many})) == []
    answer = await shop.rank("", ["x"], attributes={"read": many})
    assert (ids(answer), warning_codes(answer)) == ([0], ["condition_failed"])


async def test_a_list_of_ids_may_be_longer_but_not_endless(open_shop):
    shop = await open_shop(policy(rules=[{"action": "hide", "where": "item.id in attributes.ids"}]))
    for count, expected in ((200_000, ([], [])), (200_001, ([0], ["condition_failed"]))):
        answer = await shop.rank("", ["x"], attributes={"ids": list(range(count))})
        assert (ids(answer), warning_codes(answer)) == expected
