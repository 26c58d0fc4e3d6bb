import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from providers.llm import block_ranking


def block_scores(plan, worth):
    return [[(item, worth[item]) for item in block] for block in plan]


@given(st.integers(2, 30), st.data())
def test_every_item_is_in_some_block_and_none_is_favoured(size, data):
    count = data.draw(st.integers(size + 1, block_ranking.max_items(size)))
    plan = block_ranking.plan(count, size, "seed")
    appearances = Counter(item for block in plan for item in block)
    assert len(plan) <= block_ranking.MAX_BLOCKS
    assert all(len(block) == len(set(block)) == size for block in plan)
    assert appearances.keys() == set(range(count))
    assert min(appearances.values()) >= max(2, max(appearances.values()) - 1)


def test_a_list_that_fits_goes_as_it_is_and_a_hundred_take_fifteen_blocks():
    assert block_ranking.plan(20, 20, "bag") == [range(20)]
    assert len(block_ranking.plan(100, 20, "bag")) == 15


def test_blocks_are_the_same_in_every_process():
    assert block_ranking.plan(4, 3, "bag") == [[1, 3, 2], [0, 2, 1], [0, 3, 2], [0, 1, 3]]
    assert block_ranking.plan(100, 20, "bag") != block_ranking.plan(100, 20, "hat")


def test_merging_finds_the_best_wherever_they_came_in():
    found = 0
    for seed in range(20):
        worth = random.Random(seed).sample(range(100), 100)
        order = block_ranking.merge(
            100, block_scores(block_ranking.plan(100, 20, str(seed)), worth)
        )
        found += sum(worth[item] >= 90 for item in order[:10])
    assert found >= 170


@given(st.integers(21, 120), st.randoms(use_true_random=True), st.integers(1, 4))
def test_items_that_no_block_judged_keep_their_place(count, rng, answered):
    plan = block_ranking.plan(count, 20, "seed")[:answered]
    order = block_ranking.merge(count, block_scores(plan, rng.sample(range(count), count)))
    assert sorted(order) == list(range(count))
    assert all(order[item] == item for item in set(range(count)).difference(*plan))


def test_ties_keep_the_incoming_order():
    assert block_ranking.merge(50, block_scores(block_ranking.plan(50, 20, "seed"), [0] * 50))[
        :3
    ] == [
        0,
        1,
        2,
    ]
