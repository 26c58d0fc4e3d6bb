"""The `lexical` provider in a `score` stage."""

import pytest

from providers.lexical.provider import Lexical, LexicalSettings
from tests.policies.support import ids, outcomes, policy

STAGE = {"type": "score", "providers": ["lexical"]}


def lexical(**settings):
    return Lexical(LexicalSettings(type="lexical", **settings))


async def weighted_shop(open_shop, **weights):
    return await open_shop(policy(STAGE), {"lexical": {"type": "lexical", "weights": weights}})


async def test_repeating_a_word_does_not_beat_having_it_in_the_category(open_shop):
    shop = await weighted_shop(open_shop, title=2, category=1)
    candidates = [
        {"id": "case", "title": "iPad case for iPad Air and iPad Pro", "category": "Cases"},
        {"id": "mini", "title": "iPad Mini", "category": "iPads"},
    ]
    assert ids(await shop.rank("ipad", candidates)) == ["mini", "case"]


async def test_a_weightier_field_beats_a_rarer_match(open_shop):
    shop = await weighted_shop(open_shop, title=2, brand=1)
    jacket = {"id": "jacket", "title": "Quilted jacket", "brand": "Polo Ralph Lauren"}
    shirts = [{"id": n, "title": f"Polo shirt {n}", "brand": "Tern"} for n in range(5)]
    assert ids(await shop.rank("polo", [jacket, *shirts])) == [*range(5), "jacket"]


async def test_it_needs_no_settings(open_shop):
    shop = await open_shop(policy(STAGE))
    answer = await shop.rank("mugs for tea", ["Gifts for her", "Mug", "Tea mug"])
    assert ids(answer) == [2, 1, 0]
    assert [result["relevance"] for result in answer["results"]] == [0.5, 1 / 3, 0]
    assert outcomes(answer) == [("lexical", "ok")]


async def test_the_locale_chooses_the_stemmer(open_shop):
    shop = await open_shop(policy(STAGE))
    assert ids(await shop.rank("evler", ["Evren", "Ev"], locale="tr_TR")) == [1, 0]


@pytest.mark.parametrize(
    "others", [["Hammer"], ["Claw hammer with a wooden handle for the home"] * 9]
)
async def test_a_short_query_is_stemmed_without_a_locale(open_shop, others):
    shop = await open_shop(policy(STAGE))
    assert ids(await shop.rank("schrauben", [*others, "Schraube"]))[0] == len(others)
