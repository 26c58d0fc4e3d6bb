"""Items are judged in batches, for speed. No item's verdict may depend on its company."""

import random

import pytest

from policies.language.plain import plain
from tests.shop import ids, policy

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


COLUMNS = [
    [7, 3.5, -1, 0],
    ["a", "ab", "", "é", "7", "true"],
    [True, False],
    [["a"], ["a", "b"], [], [1, "7"]],
    [*VALUES, 2**60],
]
OPERANDS = ["7", "3.5", "-1", '"a"', '"7"', '""', "true", "query", "attributes.n", "attributes.no"]
FORMS = [
    *(f"item.{{field}} {sign} {{operand}}" for sign in ("==", "!=", "<", "<=", ">", ">=")),
    *(f"item.{{field}}.{name}(query)" for name in ("contains", "startsWith", "endsWith")),
    *("{operand} in item.{field}", "has(item.{field})", "item.{field}", "!item.{field}"),
    *('item.{field} in ["a", "7"]', "item.{field} in [7, 0.5]", "item.{field} in [true]"),
]


async def test_plain_conditions_are_judged_as_the_runtime_judges_them(open_shop):
    """Brackets make a condition the runtime's."""
    chance = random.Random(1)

    def test():
        form = chance.choice(FORMS).format(
            field=chance.choice("xy"), operand=chance.choice(OPERANDS)
        )
        return form + chance.choice([" && ", " || "])

    conditions = ["".join(test() for _ in range(chance.randint(1, 3)))[:-4] for _ in range(60)]
    assert all(map(plain, conditions)) and not plain(f"({conditions[0]})")
    boosts = [
        {"action": "boost", "by": 1, "where": where, "on_unknown": on_unknown}
        for where in conditions
        for on_unknown in ("match", "no_match")
    ]
    quick = await open_shop(policy(rules=boosts))
    slow = await open_shop(policy(rules=[one | {"where": f"({one['where']})"} for one in boosts]))
    for xs in COLUMNS:
        for ys in COLUMNS:
            sent = [{"x": x, "y": y} for x in [*xs, None] for y in [*ys[:3], None]]
            request = {"attributes": {"n": 7}, "explain": True}
            one, other = [await shop.rank("a", sent, **request) for shop in (quick, slow)]
            assert one["results"] == other["results"]
            assert one["meta"]["warnings"] == other["meta"]["warnings"]
