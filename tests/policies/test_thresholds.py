"""No stage or rule takes an irrelevant document past a client's threshold on `score`."""

import pytest

from tests.policies.support import ids, policy

LEXICAL = {"type": "score", "providers": ["lexical"]}
BY_MARGIN = {"type": "blend", "weights": {"score": 0.1, "item.margin": 0.9}}
SENT = [
    {"id": "both", "title": "red mug", "margin": 1, "ranks": {"knn": 3}},
    {"id": "one", "title": "blue mug", "margin": 2, "ranks": {"knn": 2}},
    {"id": "junk", "title": "lamp", "margin": 3, "ranks": {"knn": 1}},
]


def scores(answer):
    return [result["score"] for result in answer["results"]]


@pytest.mark.parametrize(
    ("stages", "rules"),
    [
        ([BY_MARGIN], []),
        ([{"type": "fuse"}], []),
        ([], [{"action": "pin", "id": "junk", "position": 1}]),
        ([], [{"action": "bury", "where": 'item.id != "junk"'}]),
    ],
)
async def test_an_irrelevant_item_at_the_top_still_scores_nothing(open_shop, stages, rules):
    answer = await (await open_shop(policy(LEXICAL, *stages, rules=rules))).rank("red mug", SENT)
    assert ids(answer)[0] == "junk"
    first, second, third = scores(answer)
    assert 1e-9 > first > second > third >= 0


async def test_items_above_a_misplaced_one_keep_their_relevance(open_shop):
    rules = [{"action": "pin", "id": "junk", "position": 2}]
    answer = await (await open_shop(policy(LEXICAL, rules=rules))).rank("red mug", SENT)
    assert scores(answer) == pytest.approx([0.5, 0, 0])


@pytest.mark.parametrize("rules", [[], [{"action": "hide", "where": "relevance < 0.9"}]])
async def test_an_unscored_tail_scores_nothing(open_shop, rules):
    shop = await open_shop(policy(LEXICAL | {"depth": 1}, rules=rules))
    assert scores(await shop.rank("red mug", SENT))[-2:] == pytest.approx([0, 0])
