import json
from importlib.resources import files

import pytest

from tests.policies.support import ids, outcomes, policy

CATALOGUE = json.loads((files("policies") / "examples/catalogue.json").read_text(encoding="utf-8"))
QUERY = "red backpack for school"
PERSONALIZE = {"type": "personalize"}
SHOPPERS = [
    ({"context": "teenager; likes beauty and fashion"}, "backpack-rose"),
    ({"context": "plays football and loves sport"}, "backpack-striker"),
    ({"context": "parent of a young child"}, "backpack-dino"),
    ({"liked": ["Wireless headphones", "USB-C charger"]}, "backpack-laptop"),
    ({"context": "student", "liked": ["Red velvet lipstick"]}, "backpack-rose"),
]


def not_bags(answer):
    """The bi-encoder puts the red handbag so near the threshold that processors disagree on it."""
    bags = ("backpack", "rucksack", "handbag")
    return {one: place for place, one in enumerate(ids(answer)) if not one.startswith(bags)}


@pytest.mark.parametrize("scorer", ["local", "lexical", "embedding"])
async def test_each_shopper_gets_their_backpack_and_nothing_irrelevant_rises(open_shop, scorer):
    shop = await open_shop(policy({"type": "score", "providers": [scorer]}, PERSONALIZE))
    plain = await shop.rank(QUERY, CATALOGUE)
    assert outcomes(plain) == [(scorer, "ok")]
    for user, favourite in SHOPPERS:
        answer = await shop.rank(QUERY, CATALOGUE, user=user)
        assert ids(answer)[0] == favourite, user
        assert not_bags(answer) == not_bags(plain), user


async def test_with_no_scores_the_model_judges_what_is_relevant(open_shop):
    shop = await open_shop(policy(PERSONALIZE))
    sent = ["backpack-striker", "lipstick-red", "backpack-rose", "nail-set"]
    candidates = [product for one in sent for product in CATALOGUE if product["id"] == one]
    answer = await shop.rank(QUERY, candidates, user=SHOPPERS[0][0])
    assert ids(answer) == ["backpack-rose", "lipstick-red", "backpack-striker", "nail-set"]


async def test_with_no_query_every_item_may_move(open_shop):
    shop = await open_shop(policy(PERSONALIZE))
    candidates = ["Garden hose", {"price": 3}, "Red lipstick"]
    assert ids(await shop.rank("", candidates, user=SHOPPERS[0][0])) == [2, 1, 0]


async def test_a_broken_model_leaves_the_order(open_shop, tmp_path):
    broken = {"embedding": {"type": "embedding", "model": str(tmp_path)}}
    shop = await open_shop(policy(PERSONALIZE), broken)
    answer = await shop.rank("", ["Garden hose", "Red lipstick"], user=SHOPPERS[0][0])
    assert (ids(answer), answer["meta"]["degraded"]) == ([0, 1], True)
