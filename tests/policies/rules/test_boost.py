from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.items.ranking import Item
from policies.rules.boost import apply_boosts
from tests.policies.support import ids, policy

LEXICAL = {"type": "score", "providers": ["lexical"]}


def boost(by, where="item.own"):
    return {"action": "boost", "where": where, "by": by}


def drills(*own):
    return [{"id": at, "title": "drill", "own": at in own} for at in range(1, 101)]


def order(relevances, factors):
    items = [Item(at, at, {}, relevance=one) for at, one in enumerate(relevances)]
    return [item.id for item in apply_boosts(items, {items[at]: by for at, by in factors.items()})]


@pytest.mark.parametrize("stages", [[], [LEXICAL]])
@pytest.mark.parametrize(
    ("factors", "before", "after"),
    [([2], 20, 10), ([2], 2, 1), ([1.01], 20, 20), ([0.5], 5, 10), ([2, 2], 20, 5), ([1], 9, 9)],
)
async def test_by_divides_the_position(open_shop, stages, factors, before, after):
    shop = await open_shop(policy(*stages, rules=list(map(boost, factors))))
    expected = [at for at in range(1, 101) if at != before]
    expected.insert(after - 1, before)
    assert ids(await shop.rank("drill", drills(before))) == expected


async def test_a_brand_gains_ground_by_degrees(open_shop):
    own, counts = {4, 6, 34, 36, 54, 55, 59, 75}, []
    for by in (1.01, 5, 10, 100):
        shop = await open_shop(policy(LEXICAL, rules=[boost(by)]))
        counts.append(len(own.intersection(ids(await shop.rank("drill", drills(*own)))[:10])))
    assert counts == [2, 4, 6, 8]


async def test_diversified_brands_stay_diverse(open_shop):
    stages = LEXICAL, {"type": "diversify", "fields": ["brand"]}
    shop = await open_shop(policy(*stages, rules=[boost(1.2, 'item.brand == "b3"')]))
    sent = [{"title": "drill", "brand": f"b{at // 3}"} for at in range(36)]
    assert len({sent[at]["brand"] for at in ids(await shop.rank("drill", sent))[:12]}) == 12


@pytest.mark.parametrize(
    ("relevances", "factors", "expected"),
    [
        ([0.9, 0.5, 0.4, 0.05], {3: 100}, [0, 3, 1, 2]),
        ([0.9, 0.5, 0.01, 0.001], {0: 0.01}, [1, 0, 2, 3]),
        ([0.9, 9e-5, 1e-5, 1e-7], {3: 100}, [0, 3, 1, 2]),
        ([0.9, 0.8, None, None], {3: 100}, [0, 1, 3, 2]),
    ],
)
def test_it_stops_at_a_tenfold_gap_in_relevance(relevances, factors, expected):
    assert order(relevances, factors) == expected


async def test_it_does_not_pass_an_exact_match(open_shop):
    shop = await open_shop(policy(LEXICAL, rules=[boost(5)]))
    sent = [{"title": "Hose for KX4471", "own": True}, {"title": "Pump", "sku": "KX-4471"}]
    answer = await shop.rank("kx4471", sent)
    assert ids(answer) == [1, 0]
    assert answer["results"][1]["relevance"] > 0.1


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 0, 1e-6, 5e-5, 0.002, 0.03, 0.1, 0.5, 1]),
            st.sampled_from([1, 1, 0.0, 1e-6, 0.5, 0.9, 1.1, 3, 1e6, float("inf")]),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_any_mix_of_boosts(rows):
    relevances, factors = zip(*rows, strict=True)
    ranked = order(relevances, dict(enumerate(factors)))
    assert sorted(ranked) == list(range(len(rows)))
    for upper, lower in combinations(ranked, 2):
        if upper > lower:
            assert factors[upper] > 1 or factors[lower] < 1
            assert (relevances[lower] or 0) <= max(10 * (relevances[upper] or 0), 1e-4)
