import pytest

from tests.policies.support import ids, policy, warning_codes


def retrieved(**lists):
    """Candidates from each retriever's list of one-letter ids."""
    return [
        {
            "id": one,
            "ranks": {name: ids.index(one) + 1 for name, ids in lists.items() if one in ids},
        }
        for one in dict.fromkeys("".join(lists.values()))
    ]


@pytest.mark.parametrize(
    ("settings", "first", "second", "expected"),
    [
        ({"k": 0}, "ABCD", "DECBA", "DABCE"),
        ({"k": 0}, "XaY", "bcY", "XbYac"),
        ({"k": 60}, "XaY", "bcY", "YXbac"),
        ({}, "XaY", "bcY", "YXbac"),
        ({"k": 0, "weights": {"second": 4}}, "XaY", "bcY", "bcYXa"),
        ({"weights": {"first": 0}}, "XaY", "bcY", "bcYXa"),
    ],
)
async def test_orders(open_shop, settings, first, second, expected):
    shop = await open_shop(policy({"type": "fuse", **settings}))
    assert "".join(ids(await shop.rank("", retrieved(first=first, second=second)))) == expected


async def test_first_in_every_list_scores_one_and_the_unlisted_come_last(open_shop):
    shop = await open_shop(policy({"type": "fuse", "k": 0}))
    answer = await shop.rank("mug", [{"id": "?"}, *retrieved(first="AB", second="A")])
    assert ids(answer) == ["A", "B", "?"]
    assert [result["score"] for result in answer["results"]][:2] == [1, 0.25]


async def test_missing_ranks_and_a_mistyped_retriever_are_named(open_shop):
    shop = await open_shop(policy({"type": "fuse", "weights": {"bm52": 2}}))
    answer = await shop.rank("mug", ["b", "a"])
    assert (ids(answer), warning_codes(answer)) == ([0, 1], ["missing_field"])
    (warning,) = (await shop.rank("mug", retrieved(bm25="AB")))["meta"]["warnings"]
    assert "ranks.bm52" in warning["message"]
