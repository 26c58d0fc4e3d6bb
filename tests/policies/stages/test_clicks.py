"""The `clicks` stage, on given evidence."""

from dataclasses import dataclass

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.items.ranking import Item
from policies.ltr.inputs import LoggedSignals
from policies.request.search import SearchRequest, User
from policies.run.click_stats import ClickCounts, Evidence
from policies.run.context import RunContext, RunOptions, Services
from policies.stages.clicks import Clicks
from tests.policies.support import mistakes_in, policy

METHODS = ["thompson", "wilson"]
BUSY_PAGE = {item: ClickCounts(looks=5000, clicks=500) for item in range(10)}


@dataclass
class Given:
    known: dict
    click_rate: float = 0.1
    has_recent_feedback: bool = True

    def look_up(self, search, scope):
        return self._evidence

    async def _evidence(self, deadline):
        return Evidence(self._counts_of, self.click_rate, self.has_recent_feedback)

    def _counts_of(self, ids):
        return np.array([self.known.get(int(item), ClickCounts()) for item in ids], float)


async def order(statistics, scores=(None,) * 20, session="s", background=False, **settings):
    items = [Item(at, at, {}, score=score, relevance=score) for at, score in enumerate(scores)]
    search = SearchRequest(query="q", user=User(session_id=session))
    services = Services({}, None, clicks=statistics)
    context = RunContext(
        search, items, "shop", "default", services, RunOptions(background=background)
    )
    ranking = await Clicks(type="clicks", **settings).run(items, context)
    assert [item.score for item in ranking] == list(scores)
    return [item.id for item in ranking]


@given(st.lists(st.floats(0, 1)), st.integers(1, 5), st.sampled_from(METHODS))
async def test_without_evidence_the_order_stands(scores, unscored, method):
    scores = sorted(scores, reverse=True) + [None] * unscored
    assert await order(Given({}), scores, method=method) == list(range(len(scores)))


async def test_clicks_raise_and_short_clicks_and_passed_over_looks_lower():
    assert (await order(Given({12: ClickCounts(20, 8)})))[0] == 12
    ignored = (await order(Given({0: ClickCounts(5)}))).index(0)
    assert 0 < ignored < (await order(Given({0: ClickCounts(5, short_clicks=1)}))).index(0)
    assert (await order(Given({12: ClickCounts(20, 8)}), depth=10)) == list(range(20))


async def test_only_the_ratio_to_the_tenants_click_rate_matters():
    def at(rate):
        return Given({item: ClickCounts(3 / rate, item % 5) for item in range(10)}, rate)

    assert await order(at(0.001)) == await order(at(0.25)) != list(range(20))


async def test_exploration_is_stable_in_a_session_and_reaches_below_the_page():
    orders = [await order(Given(BUSY_PAGE), session=str(number)) for number in range(60)]
    assert orders[7] == await order(Given(BUSY_PAGE), session="7")
    assert {item for one in orders for item in one[:10]} >= set(range(10, 16))
    assert 10 in (await order(Given(BUSY_PAGE), method="wilson"))[:10]


async def test_exploration_never_lifts_an_irrelevant_item_over_proven_ones():
    scores = [0.9] * 10 + [0.0] * 90
    for number in range(40):
        assert max((await order(Given(BUSY_PAGE), scores, str(number)))[:5]) < 10


@pytest.mark.parametrize(
    ("has_recent_feedback", "how"),
    [(False, {}), (True, {"background": True}), (True, {"exploration": 0})],
)
async def test_no_exploration_where_nothing_would_be_learned(has_recent_feedback, how):
    for number in range(10):
        ranked = await order(
            Given(BUSY_PAGE, has_recent_feedback=has_recent_feedback), session=str(number), **how
        )
        assert ranked == list(range(20))


def chosen_from_below(shoppers, worth=1):
    looks, clicks = 0.08 * shoppers, worth * shoppers
    return Given({38: ClickCounts(looks, clicks, 0, shoppers, looks, clicks)})


@pytest.mark.parametrize("scores", [[None] * 50, [0.9] * 50, [0.9] * 10 + [0.001] * 40])
async def test_an_item_from_below_rises_only_when_many_choose_it(scores):
    for shoppers in range(1, 6):
        assert await order(chosen_from_below(shoppers, worth=4), scores) == list(range(50))
    places = [(await order(chosen_from_below(many), scores)).index(38) for many in (6, 10, 20)]
    assert places[0] > 20 > places[1] >= places[2] == 0


async def test_a_few_who_filter_down_to_an_irrelevant_item_do_not_raise_it():
    scores = [0.9] * 10 + [0.001] * 40
    assert await order(Given({38: ClickCounts(5, 20, 0, 5)}), scores) == list(range(50))
    assert (await order(Given({38: ClickCounts(20, 20, 0, 20)}), scores))[0] == 38


async def test_an_irrelevant_item_does_not_inherit_a_page_that_nobody_clicks():
    passed_over = {item: ClickCounts(5000, 500 * (item == 0)) for item in range(10)}
    scores = [0.9] * 10 + [0.001] * 40
    for number in range(20):
        assert max((await order(Given(passed_over), scores, str(number)))[:10]) < 10


async def test_looks_from_below_count_once_many_clicks_were_due():
    assert (await order(Given({12: ClickCounts(20, deep_looks=20)}))).index(12) == 12
    assert (await order(Given({12: ClickCounts(900, deep_looks=900)}))).index(12) == 19


async def test_a_few_short_clicks_do_not_clear_the_page():
    bounced = {item: ClickCounts(5 / (item + 1), short_clicks=5) for item in range(10)}
    assert max((await order(Given(bounced), [0.9] * 10 + [0.001] * 40))[:10]) < 10


def test_evidence_that_an_earlier_release_captured_still_opens():
    stored = b'{"order":[0],"scores":{},"clicks":[[3.0,2.0,1.0]],"click_rate":0.1,"time":0}'
    assert msgspec.json.decode(stored, type=LoggedSignals).clicks == [ClickCounts(3, 2, 1)]


def test_a_scope_names_request_attributes(tmp_path):
    (mistake,) = mistakes_in(tmp_path, policy({"type": "clicks", "scope": ["category"]}))
    assert "such as attributes.category" in mistake
