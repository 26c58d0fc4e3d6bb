from datetime import UTC, datetime

import pytest

from policies.run.context import RunOptions
from tests.policies.support import ids, mistakes_in, policy, warning_codes

WORDS = {"type": "score", "name": "words", "providers": ["lexical"]}


def blend(weights, **rest):
    return {"type": "blend", "weights": weights, **rest}


def having(name, *values):
    return [{"title": "mug", name: value} for value in values]


def scores(answer):
    return [result["score"] for result in answer["results"]]


async def test_the_score_is_the_weighted_mean(open_shop):
    shop = await open_shop(policy(WORDS, blend({"words": 6, "first_stage": 1, "item.rating": 3})))
    candidates = [
        {"title": "Teapot", "score": 9, "rating": 5},
        {"title": "Mug", "score": 8, "rating": 3},
        {"title": "Mug", "score": -1, "rating": 4},
    ]
    answer = await shop.rank("mug", candidates, explain=True)
    assert ids(answer) == [2, 1, 0]
    blended = [result["explanation"]["stages"][-1]["score"] for result in answer["results"]]
    assert blended == pytest.approx([0.75, 0.65, 0.4])


@pytest.mark.parametrize(("weight", "expected"), [(1, [2, 1, 0]), (-1, [0, 1, 2])])
async def test_a_missing_value_is_neutral_whichever_way_is_preferred(open_shop, weight, expected):
    shop = await open_shop(policy(blend({"item.price": weight})))
    answer = await shop.rank("mug", having("price", 5, None, "$1,200.00"))
    assert (ids(answer), scores(answer), warning_codes(answer)) == (expected, [1, 0.5, 0], [])


async def test_an_outlier_does_not_flatten_the_rest(open_shop):
    shop = await open_shop(policy(blend({"item.sales": 1})))
    assert scores(await shop.rank("", having("sales", 1, 20, 1e300, 3, 3))) == pytest.approx(
        [1, 0.75, 0.375, 0.375, 0]
    )


async def test_first_stage_is_the_input_order_when_no_scores_are_sent(open_shop):
    shop = await open_shop(policy(blend({"first_stage": 2, "item.rating": 1})))
    assert ids(await shop.rank("", having("rating", 3, 1, 5, 4))) == [0, 2, 1, 3]


async def test_recency_reads_mixed_spellings_and_names_what_it_cannot(open_shop):
    shop = await open_shop(policy(blend({"recency(item.added)": 1})))
    dates = [1_600_000_000, "2026-03-01", "01/02/2027", 1_790_000_000_000, "5 Jan 2024"]
    answer = await shop.rank("", having("added", *dates))
    assert ids(answer) == [3, 1, 2, 4, 0]
    (warning,) = answer["meta"]["warnings"]
    assert "candidates[2].added" in warning["message"]


async def test_recency_can_halve_with_age(open_shop):
    shop = await open_shop(policy(blend({"recency(item.added)": 1}, half_life_days=10)))
    candidates = having("added", "2027-01-01", "2027-01-11", None, "2027-06-01")
    answer = await shop.rank(
        "", candidates, options=RunOptions(now=datetime(2027, 1, 21, tzinfo=UTC))
    )
    assert ids(answer) == [3, 1, 2, 0]
    assert scores(answer) == pytest.approx([1, 0.5, 0.5, 0.25])


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        ("item.margin * item.cvr", [1, 0, 3, 2]),
        ("item.margin*item.cvr*attributes.season", [2, 0, 3, 1]),
        ("item.margin + item.cvr", [2, 0, 3, 1]),
        ("item.cvr-item.margin", [1, 0, 3, 2]),
        ("has(item.cvr) ? item.margin / item.cvr : 0", [2, 0, 1, 3]),
        ("item.margin > 10", [2, 0, 1, 3]),
        ("item.sale-price", [3, 2, 1, 0]),
        ('item["sale-price"]', [3, 2, 1, 0]),
    ],
)
async def test_a_signal_may_be_an_expression(open_shop, signal, expected):
    sent = [
        {"margin": 10, "cvr": 0.1},
        {"margin": "4", "cvr": "0.5"},
        {"margin": "$30", "cvr": 0.01},
    ]
    sent = [one | {"sale-price": at} for at, one in enumerate([*sent, {"margin": 1}])]
    shop = await open_shop(policy(blend({signal: 1})))
    answer = await shop.rank("", sent, attributes={"season": "-1"})
    assert (ids(answer), warning_codes(answer)) == (expected, [])


async def test_an_expression_that_cannot_be_computed_is_named(open_shop):
    shop = await open_shop(policy(blend({"item.margin * 2": 1, "item.margin * item.cvr": 1})))
    answer = await shop.rank("", having("margin", 1, "high", 3))
    assert (ids(answer), warning_codes(answer)) == (
        [2, 1, 0],
        ["condition_failed", "missing_field"],
    )


async def test_unscored_items_stay_below(open_shop):
    shop = await open_shop(policy(WORDS | {"depth": 2}, blend({"words": 1, "item.rating": 9})))
    assert ids(await shop.rank("mug", having("rating", 1, 2, 4, 5))) == [1, 0, 2, 3]


async def test_an_outage_does_not_hand_the_ranking_to_a_minor_signal(open_shop):
    stages = policy(WORDS, blend({"words": 0.9, "item.margin": 0.1}))
    shop = await open_shop(stages, {"lexical": {"type": "lexical", "enabled": False}})
    answer = await shop.rank("mug", having("margin", *range(40)))
    assert ids(answer)[:5] == [0, 1, 2, 3, 4]


async def test_a_field_that_no_candidate_has_is_named(open_shop):
    shop = await open_shop(policy(blend({"item.ratng": 1})))
    answer = await shop.rank("mug", having("rating", 1, 2))
    assert (ids(answer), warning_codes(answer)) == ([0, 1], ["missing_field"])


@pytest.mark.parametrize(
    ("stage", "advice"),
    [
        (blend({"rating": 1}), "item.rating"),
        (blend({"recency:added": 1}), "recency(item.added)"),
        (blend({"word": 1}), 'did you mean "words"'),
        (blend({"item.margin * cvr": 1}), "a field is item.cvr"),
        (blend({"item.margin *": 1}), "Syntax error"),
        (blend({"item.name.trim()": 1}), "not a number"),
        (blend({"[item.margin]": 1}), "not a number"),
        (blend({"2 * 3": 1}), "the same for every item"),
        (blend({"recency(item.added) * 2": 1}), "a weight of its own"),
        (blend({"words": 0}), "other than 0"),
        (blend({"words": 1}, half_life_days=3), "no effect"),
    ],
)
def test_check_says_how_to_name_a_signal(tmp_path, stage, advice):
    (mistake,) = mistakes_in(tmp_path, policy(WORDS, stage))
    assert advice in mistake
