"""The `clicks` stage, on given evidence and through a gateway."""

import time
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.storage.feedback import Event
from policies.clicks import Evidence
from policies.context import Context, Services
from policies.ranking import Item
from policies.search import Search, User
from policies.stages.clicks import Clicks
from tests.server import Server, eventually
from tests.shop import ids, policy

METHODS = ["thompson", "wilson"]
BUSY_PAGE = {item: Evidence(looks=5000, clicks=500) for item in range(10)}


@dataclass
class Given:
    known: dict
    click_rate: float = 0.1
    hearing: bool = True

    def evidence(self, search, ids):
        return [self.known.get(item, Evidence()) for item in ids]


async def order(statistics, scores=(None,) * 20, session="s", background=False, **settings):
    items = [Item(index, index, {}, score=score) for index, score in enumerate(scores)]
    search = Search(query="q", user=User(session_id=session))
    services = Services({}, None, clicks=statistics)
    context = Context(search, items, "shop", "default", 0, services, background=background)
    ranking = await Clicks(type="clicks", **settings).run(items, context)
    assert [item.score for item in ranking] == list(scores)
    return [item.id for item in ranking]


@given(st.lists(st.floats(0, 1)), st.integers(1, 5), st.sampled_from(METHODS))
async def test_without_evidence_the_order_stands(scores, unscored, method):
    scores = sorted(scores, reverse=True) + [None] * unscored
    assert await order(Given({}), scores, method=method) == list(range(len(scores)))


async def test_clicks_raise_and_short_clicks_and_passed_over_looks_lower():
    assert (await order(Given({12: Evidence(20, 8)})))[0] == 12
    ignored = (await order(Given({0: Evidence(5)}))).index(0)
    assert 0 < ignored < (await order(Given({0: Evidence(5, short_clicks=1)}))).index(0)
    assert (await order(Given({12: Evidence(20, 8)}), depth=10)) == list(range(20))


async def test_only_the_ratio_to_the_tenants_click_rate_matters():
    def at(rate):
        return Given({item: Evidence(3 / rate, item % 5) for item in range(10)}, rate)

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
    ("hearing", "how"), [(False, {}), (True, {"background": True}), (True, {"exploration": 0})]
)
async def test_no_exploration_where_nothing_would_be_learned(hearing, how):
    for number in range(10):
        ranked = await order(Given(BUSY_PAGE, hearing=hearing), session=str(number), **how)
        assert ranked == list(range(20))


async def test_private_requests_read_evidence_and_add_none(open_shop):
    shop = await open_shop(policy({"type": "clicks"}))

    async def buy(item, **how):
        answer = await shop.rank("q", ["a", "b", "c"], **how)
        event = Event(request_id=answer["request_id"], id=item, type="purchase")
        await shop.gateway.feedback.add("shop", [event], 30)
        await shop.gateway.request_log.flush()
        await shop.gateway.clicks.catch_up()
        return ids(await shop.rank("q", ["a", "b", "c"], private=True))

    assert await buy(1, private=True) == [0, 1, 2]
    assert await buy(2) == [2, 0, 1]


def test_every_worker_learns_from_feedback_and_again_after_a_restart():
    def learned():
        orders = {tuple(ids(server.rank("q", ["a", "b", "c"], shown=0))) for _ in range(10)}
        return orders == {(2, 0, 1)}

    with Server(None, {"shop": policy({"type": "clicks"})}, args=["--workers", "2"]) as server:
        server.client.headers["Connection"] = "close"
        answer = server.rank("q", ["a", "b", "c"])
        event = {"request_id": answer["request_id"], "id": 2, "type": "cart", "at": time.time()}
        assert server.post("/v1/feedback", {"events": [event]}).status_code == 202
        eventually(learned)
        server.stop()
        server.start()
        eventually(learned)
