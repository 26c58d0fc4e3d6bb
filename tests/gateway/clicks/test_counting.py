"""From the log and the feedback table to the click counts, on both databases."""

import random
import time

import pytest
from sqlalchemy import update

from gateway.clicks import counts
from gateway.clicks.impressions import QUIET_SEARCHES
from gateway.clicks.position_bias import PositionBias
from gateway.storage.clock import DAY_S
from gateway.storage.erasure import erase
from gateway.storage.retention import purge_batch
from gateway.storage.tables import click_counts, click_scopes, keyed_state
from policies.run.click_stats import NoClicks
from tests.gateway.aggregation.support import aggregate
from tests.gateway.clicks.support import IDS, LEARNING, read_policy, working
from tests.gateway.storage.support import rows_in

NOTHING = (0, 0, 0)
BY_STORE = ("attributes.store",)
SCOPED = read_policy(
    {"pipelines": {"default": {"stages": [{"type": "clicks", "scope": BY_STORE}]}}}
)


def about(*values):
    return pytest.approx(values, abs=0.01)


async def test_evidence_is_kept_by_tenant_locale_and_normalised_query(worker):
    other = worker.learning.statistics_for("other", LEARNING)
    request = await worker.search(3, query=" RED  Backpack", locale="en_GB")
    await worker.click(request)
    await worker.click(request, tenant="other", id=7)
    assert await worker.counts(locale="en-gb") == about(3, 1, 0)
    assert await worker.counts("7", locale="en-GB") == about(3 * 2**-0.7, 0, 0)
    assert await worker.counts(locale="nl") == NOTHING
    assert await worker.counts(query="blue", locale="en-GB") == NOTHING
    assert await worker.counts(7, locale="en-GB", statistics=other) == NOTHING


async def test_only_what_was_shown_counts_and_at_its_rank_in_the_whole_list(worker):
    await worker.click(await worker.search(shown=0))
    request = await worker.search(shown=2, offset=9)
    for item in ("c", "never served"):
        await worker.click(request, id=item)
    assert await worker.counts() == NOTHING
    await worker.click(request)
    assert await worker.counts() == about(10**-0.7, 1, 0)
    assert await worker.counts("c") == await worker.counts("never served") == NOTHING


async def test_shoppers_and_what_came_below_the_first_page_are_counted(worker):
    await worker.click(await worker.search(user_id="x", offset=9), type="purchase")
    await worker.click(await worker.search(user_id="y", offset=10), type="cart")
    await worker.click(await worker.search(user_id="z"), dwell_ms=10)
    for shoppers, deep_looks, deep_clicks in ((2, 15**-0.7, 2), (1, 0, 0)):
        (found,) = await worker.by_item(["a"])
        assert found[3:] == about(shoppers, deep_looks, deep_clicks)
        await erase(worker.database, "acme", "y")


async def test_a_new_scope_is_learned_from_the_log_beside_the_old(worker):
    await worker.click(await worker.search(attributes={"store": "north"}))
    await worker.catch_up()
    scoped = {"statistics": worker.learning.statistics_for("acme", SCOPED), "scope": BY_STORE}
    for store, how, clicks in (("north", scoped, 1), ("south", scoped, 0), ("south", {}, 1)):
        assert await worker.counts(attributes={"store": store}, **how) == about(clicks, clicks, 0)


async def test_a_scope_that_is_wanted_again_counts_what_it_missed_and_nothing_twice(worker):
    await worker.click(await worker.search(2))
    await worker.catch_up()
    await worker.database.run(lambda c: c.execute(update(click_scopes).values(wanted_until=0)))
    await worker.click(await worker.search(3))
    assert await worker.counts() == about(2, 1, 0)
    worker.learning.statistics_for("acme", LEARNING)
    assert await worker.counts() == about(5, 2, 0)


async def test_an_event_may_come_before_its_request(worker):
    await worker.click("0")
    assert await worker.counts() == NOTHING
    assert await worker.search() == "0"
    assert await worker.counts() == about(1, 1, 0)


@pytest.mark.parametrize("who", ["user_id", "session_id"])
async def test_one_shopper_counts_once_across_requests(worker, who):
    for _ in range(3):
        request = await worker.search(**{who: "x"})
        await worker.click(request)
        await worker.click(request)
        assert await worker.counts() == about(1, 1, 0)
    await worker.click(await worker.search(**{who: "y"}))
    assert await worker.counts() == about(2, 2, 0)


async def test_the_most_telling_reaction_stands(worker):
    request = await worker.search()
    for event, expected in [
        ({}, (1, 0)),
        ({"dwell_ms": 800}, (0, 1)),
        ({"dwell_ms": 60_000}, (1, 0)),
        ({"type": "cart"}, (2, 0)),
        ({"type": "purchase"}, (4, 0)),
        ({"dwell_ms": 800}, (4, 0)),
    ]:
        await worker.click(request, **event)
        assert await worker.counts() == about(1, *expected)


@pytest.mark.parametrize("old_first", [True, False])
@pytest.mark.parametrize(("days", "clicks"), [(14, 2), (100, 1), (300, 1)])
async def test_a_shoppers_faded_purchase_gives_way_to_their_fresh_click(
    worker, old_first, days, clicks
):
    old = {"time": time.time() - days * DAY_S, "retention_days": 400}, "purchase"
    fresh = {"ids": [7, "a"]}, "click"
    for search, kind in (old, fresh) if old_first else (fresh, old):
        await worker.click(await worker.search(user_id="x", **search), type=kind)
        await worker.catch_up()
    assert await worker.counts() == about(2**-0.7, clicks, 0)


async def test_old_evidence_fades(worker):
    await worker.click(await worker.search(time=time.time() - 14 * DAY_S))
    assert await worker.counts() == about(0.5, 0.5, 0)


async def test_a_search_from_the_future_counts_as_one_from_now(worker):
    await worker.click(await worker.search(time=time.time() + 400 * DAY_S))
    assert await worker.counts() == about(1, 1, 0)


async def test_exploring_stops_when_feedback_does_and_commands_never_explore(worker, database):
    async with working(database, serving=True) as server:
        for hours_ago, hearing in ((37, False), (35, True)):
            await worker.click(await worker.search(time=time.time() - hours_ago * 3600))
            assert (await server.evidence()).has_recent_feedback == hearing
    assert not (await worker.evidence()).has_recent_feedback


async def test_impressions_wait_for_feedback_and_an_outage_is_left_out(worker):
    await worker.search(150)
    assert await worker.counts() == NOTHING
    await worker.click("9")
    assert await worker.counts() == about(10, 1, 0)
    await worker.click(await worker.search(150))
    assert await worker.counts() == about(10 + 1 + QUIET_SEARCHES, 2, 0)
    await worker.click("105")  # The missing feedback is sent after all.
    await worker.click("198")
    assert await worker.counts() == about(300, 4, 0)


@pytest.mark.parametrize("seed", range(2))
async def test_following_the_log_and_reading_it_afterwards_give_the_same_counts(
    worker, seed, monkeypatch
):
    monkeypatch.setattr(PositionBias, "from_log", lambda *_: PositionBias.starting())
    chance, requests = random.Random(seed), []
    for _ in range(25):
        who = chance.choice([{}, {"user_id": chance.randrange(4)}])
        times = chance.choice([1, 5, 99, 130])
        requests.append(await worker.search(times, ids=chance.sample(IDS, 3), **who))
        kind = chance.choice(["click", "cart"])
        await worker.click(chance.choice(requests[-3:]), id=chance.choice(IDS), type=kind)
        await aggregate(worker.database, rows=chance.choice([7, 500]), steps=2)
    followed = await worker.by_item()
    later = worker.learning.statistics_for("acme", SCOPED)
    await worker.learning.ask_for_counts()
    await aggregate(worker.database, rows=90)
    reread = await worker.by_item(statistics=later, scope=BY_STORE)
    assert sum(one.clicks for one in followed) > 10
    for live, again in zip(followed, reread, strict=True):
        assert again == about(*live)


@pytest.mark.parametrize("name", [int, 'é"\\{}'.format, ("x" * 200 + "{}").format])
async def test_only_the_start_of_a_very_long_page_counts(worker, name):
    ids = [name(2**63 + number) for number in range(10_000)]
    request = await worker.search(ids=ids)
    for place in (0, 200, 9999):
        await worker.click(request, id=ids[place])
    assert await worker.counts(ids[0]) == about(1, 1, 0)
    assert await worker.counts(ids[200]) == about(0, 1, 0)
    assert await worker.counts(ids[9999]) == NOTHING


async def test_a_flood_of_items_does_not_displace_a_clicked_one(worker, monkeypatch):
    monkeypatch.setattr(counts, "MAX_ITEMS", 30)
    await worker.click(await worker.search())
    flood = [f"item {number}" for number in range(100)]
    for first in range(0, 100, 10):
        request = await worker.search(ids=flood[first : first + 10])
    await worker.click(request, id=flood[-1])
    assert await worker.counts() == about(1, 1, 0)
    assert 20 < sum(one.looks > 0 for one in await worker.by_item(flood)) <= 30


async def test_an_erased_user_leaves_no_evidence(worker):
    await worker.click(await worker.search(user_id="stays"))
    alone = await worker.evidence()
    remembered = await rows_in(worker.database, keyed_state)
    await worker.click(await worker.search(user_id="goes"), type="purchase")
    assert await worker.counts() == about(2, 5, 0)
    await erase(worker.database, "acme", "goes")
    assert await worker.counts() == about(1, 1, 0)
    assert (await worker.evidence()).click_rate == pytest.approx(alone.click_rate)
    assert await rows_in(worker.database, keyed_state) <= remembered


async def test_nothing_of_a_shopper_or_their_query_outlives_the_log(worker):
    await worker.click(await worker.search(user_id="x"))
    await worker.catch_up()
    assert await rows_in(worker.database, click_counts) == 2
    await worker.database.run(lambda c: purge_batch(c, time.time() + 30 * DAY_S))
    for table in (click_counts, keyed_state):  # What is left is of the scope as a whole.
        assert await rows_in(worker.database, table) == 1


async def test_only_policies_that_use_clicks_have_them_counted(worker):
    plain = read_policy({"pipelines": {"default": {}}})
    capturing = read_policy({"pipelines": {"default": {}}, "log": {"capture": 0.1}})
    assert isinstance(worker.learning.statistics_for("plain", plain), NoClicks)
    assert worker.learning.statistics_for("capturing", capturing).scopes == {None}
    await worker.click(await worker.search(tenant="plain"), tenant="plain")
    await worker.catch_up()
    assert await rows_in(worker.database, click_counts) == 0
