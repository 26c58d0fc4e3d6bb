import random
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.clicks import InProcess, simulate
from gateway.clicks import bias_sample
from gateway.clicks.hash_table import HashTable
from gateway.clicks.impressions import ItemReaction, ShownPage
from gateway.clicks.interval_set import IntervalSet
from gateway.clicks.position_bias import PositionBias
from gateway.clicks.reactions import Reaction
from gateway.clicks.statistics import ClickStore
from policies.request.search import SearchRequest

ROW = np.dtype([("key", "u8"), ("priority", "f8")])


def page(seq, query, ids="[1, 2, 3]"):
    return ShownPage(seq, time.time(), query, None, f"user {seq}", None, 0, 3, "{}", ids)


@given(st.lists(st.dictionaries(st.integers(1, 300), st.integers(1, 9), max_size=80), max_size=6))
def test_a_table_with_room_is_a_dict(batches):
    table, expected = HashTable(ROW, 2**12), {}
    for batch in batches:
        table.put(np.array(list(batch.items()), ROW))
        expected |= batch
    priorities = table.get(np.arange(1, 301, dtype=np.uint64))["priority"]
    assert priorities.tolist() == [expected.get(key, 0) for key in range(1, 301)]


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 6))), st.integers(1, 70))
def test_intervals_are_a_set(runs, number):
    spans, missing = IntervalSet(), set(range(1, number + 1))
    for first, more in runs:
        spans.add(first, first + more)
        missing -= set(range(first, first + more + 1))
    first, last = spans.gap_up_to(number)
    assert last == max(missing, default=0)
    assert set(range(first, last + 1)) <= missing
    assert first - 1 not in missing


def test_a_flood_of_distinct_queries_does_not_displace_a_clicked_item():
    statistics = ClickStore(max_pairs=256, max_user_events=256)
    statistics.count_reactions([ItemReaction(page(1, "kept"), "2", Reaction.CLICK)])
    flood = [page(seq, f"query {seq}") for seq in range(2, 2000)]
    statistics.count_pages(flood)
    assert statistics.evidence(SearchRequest(query="kept"), [2])[0].clicks == pytest.approx(1)
    kept = [statistics.evidence(SearchRequest(query=one.query), [1, 2, 3]) for one in flood]
    assert 100 < sum(item.looks > 0 for items in kept for item in items) <= 256


def test_exploring_stops_when_feedback_does():
    statistics, answered = ClickStore(), page(1, "lamp")
    for hours_ago, hearing in ((37, False), (35, True)):
        answered.time = time.time() - hours_ago * 3600
        statistics.count_reactions([ItemReaction(answered, "2", Reaction.CLICK)])
        assert statistics.has_recent_feedback == hearing


def test_only_the_latest_searches_tell_the_position_bias(monkeypatch):
    monkeypatch.setattr(bias_sample, "MAX_ROWS", 10)
    latest, pairs = bias_sample.BiasSample(), np.ones(30, np.uint64)
    latest.add_impressions(range(30), pairs, 0)
    assert latest.add_clicks([19, 20, 29], pairs[:3]) == 2


def test_an_order_that_never_changes_says_nothing_about_position():
    bands = np.tile(np.arange(4), 500)
    bias = PositionBias.fit(bands.astype(np.uint64), bands, bands == 0)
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
    learner = InProcess()
    history = await simulate(learner, queries, model, searches=80, seed=0, rate=1.5)
    assert history[-1] > history[0] + 0.15
    assert low < learner.statistics.bias.at(10) < high
