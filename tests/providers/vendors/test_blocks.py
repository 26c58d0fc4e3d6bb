import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from providers.vendors import blocks


def verdicts(plan, worth):
    return [[(item, worth[item]) for item in block] for block in plan]


@given(st.integers(2, 30), st.data())
def test_every_item_is_in_some_block_and_none_is_favoured(size, data):
    count = data.draw(st.integers(size + 1, blocks.reach(size)))
    plan = blocks.plan(count, size, "seed")
    appearances = Counter(item for block in plan for item in block)
    assert len(plan) <= blocks.MOST_BLOCKS
    assert all(len(block) == len(set(block)) == size for block in plan)
    assert appearances.keys() == set(range(count))
    assert min(appearances.values()) >= max(2, max(appearances.values()) - 1)


def test_a_list_that_fits_goes_as_it_is_and_a_hundred_take_fifteen_blocks():
    assert blocks.plan(20, 20, "bag") == [range(20)]
    assert len(blocks.plan(100, 20, "bag")) == 15


def test_blocks_are_the_same_in_every_process():
    assert blocks.plan(4, 3, "bag") == [[1, 3, 2], [0, 2, 1], [0, 3, 2], [0, 1, 3]]
    assert blocks.plan(100, 20, "bag") != blocks.plan(100, 20, "hat")


def test_merging_finds_the_best_wherever_they_came_in():
    found = 0
    for seed in range(20):
        worth = random.Random(seed).sample(range(100), 100)
        order = blocks.merge(100, verdicts(blocks.plan(100, 20, str(seed)), worth))
        found += sum(worth[item] >= 90 for item in order[:10])
    assert found >= 170


@given(st.integers(21, 120), st.randoms(use_true_random=True), st.integers(1, 4))
def test_items_that_no_block_judged_keep_their_place(count, chance, answered):
    plan = blocks.plan(count, 20, "seed")[:answered]
    order = blocks.merge(count, verdicts(plan, chance.sample(range(count), count)))
    assert sorted(order) == list(range(count))
    assert all(order[item] == item for item in set(range(count)).difference(*plan))


def test_ties_keep_the_incoming_order():
    assert blocks.merge(50, verdicts(blocks.plan(50, 20, "seed"), [0] * 50))[:3] == [0, 1, 2]
