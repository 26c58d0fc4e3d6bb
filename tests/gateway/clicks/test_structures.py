import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.clicks import in_process, simulate
from gateway.clicks.interval_set import IntervalSet
from gateway.clicks.position_bias import PositionBias


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 6))))
def test_intervals_are_a_set(runs):
    spans, missing = IntervalSet(), set(range(1, 70))
    for first, more in runs:
        spans.add(first, first + more)
        missing -= set(range(first, first + more + 1))
    assert {number for number in range(1, 70) if number not in spans} == missing
    assert spans.first_missing == min(missing)


def test_an_order_that_never_changes_says_nothing_about_position():
    bands = np.tile(np.arange(4), 500)
    bias = PositionBias.fit(bands.astype(np.int64), bands, bands == 0)
    assert bias.by_band == pytest.approx(PositionBias.starting().by_band)


@pytest.mark.parametrize(
    ("model", "low", "high"), [("position", 0.07, 0.16), ("cascade", 0.16, 0.6)]
)
async def test_the_stage_learns_the_order_and_the_bias_while_it_moves_items(model, low, high):
    luck = random.Random(0)
    queries = [
        {
            "query": f"query {number}",
            "candidates": [{"label": luck.randrange(4)} for _ in range(15)],
            "scored": [(index, 0.9 - index / 50) for index in range(15)],
        }
        for number in range(60)
    ]
    async with in_process() as learner:
        history = await simulate(learner, queries, model, searches=80, seed=0, rate=1.5)
        bias = await learner.position_bias()
    assert history[-1] > history[0] + 0.15
    assert low < bias.at(10) < high
