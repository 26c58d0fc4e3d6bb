"""From the log and the feedback table to the evidence, on both databases."""

import gc
import itertools
import time
import weakref
from pathlib import Path

import pytest

from gateway.clicks import reader
from gateway.clicks.learning import ClickLearning
from gateway.clicks.statistics import ClickStore
from gateway.storage.clock import DAY_S
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackStore
from gateway.storage.log_reader import Cursor
from gateway.storage.request_log import RequestLog
from policies.config.references import Scope
from policies.policy import Policy
from policies.request.search import SearchRequest
from policies.run.click_stats import ClickCounts, NoClicks
from tests.gateway.storage.support import click, entry, eventually


def read_policy(written):
    return Policy.model_validate(written, context=Scope({}, Path()))


LEARNING = read_policy({"pipelines": {"default": {"stages": [{"type": "clicks"}]}}})
PLAIN = read_policy({"pipelines": {"default": {}}})
IDS = ["a", 7, "c"]


def about(*values):
    values = tuple(ClickCounts(*values))
    return pytest.approx(values, abs=0.01)


class Worker:
    def __init__(self, database, tenant="acme"):
        self.learning = ClickLearning(database)
        self.statistics = self.learning.statistics_for(tenant, LEARNING)

    async def evidence(self, item="a", query="red backpack", locale=None):
        """Looks, clicks and short clicks."""
        await self.learning.catch_up()
        return ClickCounts(
            *self.statistics.evidence(SearchRequest(query=query, locale=locale), [item])[0][:3]
        )


class Traffic:
    def __init__(self, log, feedback):
        self.log, self.feedback = log, feedback
        self._ids = map(str, itertools.count())

    async def search(self, times=1, **changes):
        """The last request's id."""
        for request_id in itertools.islice(self._ids, times):
            self.log.add(entry(request_id, **{"ids": IDS} | changes))
        await self.log.flush()
        return request_id

    async def click(self, request_id, tenant="acme", **changes):
        await self.feedback.add(tenant, [click(request_id, **changes)], 30)


@pytest.fixture
async def traffic(database, started):
    return Traffic(await started(RequestLog(database)), await started(FeedbackStore(database)))


@pytest.fixture
async def worker(database):
    worker = Worker(database)
    await worker.learning.catch_up()
    return worker


async def test_evidence_is_kept_by_tenant_locale_and_normalised_query(traffic, worker, database):
    other = Worker(database, "other")
    request = await traffic.search(3, query=" RED  Backpack", locale="en_GB")
    await traffic.click(request)
    await traffic.click(request, tenant="other", id=7)
    assert await worker.evidence(locale="en-gb") == about(3, 1, 0)
    assert await worker.evidence("7", locale="en-GB") == about(3 * 2**-0.7, 0, 0)
    assert await worker.evidence(locale="nl") == ClickCounts()
    assert await worker.evidence(query="blue", locale="en-GB") == ClickCounts()
    assert await other.evidence(7, locale="en-GB") == ClickCounts()


async def test_only_what_was_shown_counts_and_at_its_rank_in_the_whole_list(traffic, worker):
    await traffic.click(await traffic.search(shown=0))
    request = await traffic.search(shown=2, offset=9)
    for item in ("c", "never served"):
        await traffic.click(request, id=item)
    assert await worker.evidence() == ClickCounts()
    await traffic.click(request)
    assert await worker.evidence() == about(10**-0.7, 1, 0)
    assert await worker.evidence("c") == await worker.evidence("never served") == ClickCounts()


async def test_shoppers_and_what_came_below_the_first_page_are_counted(traffic, worker):
    await traffic.click(await traffic.search(user_id="x", offset=9), type="purchase")
    await traffic.click(await traffic.search(user_id="y", offset=10), type="cart")
    await traffic.click(await traffic.search(user_id="z"), dwell_ms=10)
    for shoppers, deep_looks, deep_clicks in ((2, 15**-0.7, 2), (1, 0, 0)):
        await worker.learning.catch_up()
        (found,) = worker.statistics.evidence(SearchRequest(query="red backpack"), ["a"])
        assert found[3:] == pytest.approx((shoppers, deep_looks, deep_clicks), abs=0.01)
        await erase(traffic.feedback._database, "acme", "y")


async def test_a_new_scope_is_learned_from_the_log_beside_the_old(traffic, worker):
    await traffic.click(await traffic.search(attributes={"store": "north"}))
    scope, pipelines = ("attributes.store",), LEARNING.model_dump()["pipelines"]
    pipelines["by_store"] = {"stages": [{"type": "clicks", "scope": scope}]}
    both = worker.learning.statistics_for("acme", read_policy({"pipelines": pipelines}))
    await worker.learning.catch_up()
    for store, used, clicks in (("north", scope, 1), ("south", scope, 0), ("south", None, 1)):
        search = SearchRequest(query="red backpack", attributes={"store": store})
        assert both.evidence(search, ["a"], used)[0].clicks == pytest.approx(clicks, abs=0.01)


async def test_an_event_may_come_before_its_request(traffic, worker):
    await traffic.click("0")
    assert await worker.evidence() == ClickCounts()
    assert await traffic.search() == "0"
    assert await worker.evidence() == about(1, 1, 0)


@pytest.mark.parametrize("who", ["user_id", "session_id"])
async def test_one_shopper_counts_once_across_requests(traffic, worker, who):
    for _ in range(3):
        request = await traffic.search(**{who: "x"})
        await traffic.click(request)
        await traffic.click(request)
        assert await worker.evidence() == about(1, 1, 0)
    await traffic.click(await traffic.search(**{who: "y"}))
    assert await worker.evidence() == about(2, 2, 0)


async def test_the_most_telling_reaction_stands(traffic, worker):
    request = await traffic.search()
    for event, expected in [
        ({}, (1, 0)),
        ({"dwell_ms": 800}, (0, 1)),
        ({"dwell_ms": 60_000}, (1, 0)),
        ({"type": "cart"}, (2, 0)),
        ({"type": "purchase"}, (4, 0)),
        ({"dwell_ms": 800}, (4, 0)),
    ]:
        await traffic.click(request, **event)
        assert await worker.evidence() == about(1, *expected)


async def test_old_evidence_fades(traffic, worker):
    await traffic.click(await traffic.search(time=time.time() - 14 * DAY_S))
    assert await worker.evidence() == about(0.5, 0.5, 0)


async def test_commands_such_as_eval_do_not_explore(traffic, worker):
    await traffic.click(await traffic.search())
    assert await worker.evidence() == about(1, 1, 0)
    assert not worker.statistics.has_recent_feedback


async def test_impressions_wait_for_feedback_and_an_outage_is_left_out(traffic, worker):
    await traffic.search(150)
    assert await worker.evidence() == ClickCounts()
    await traffic.click("9")
    assert await worker.evidence() == about(10, 1, 0)
    await traffic.click(await traffic.search(150))
    assert await worker.evidence() == about(10 + 1 + reader.QUIET_SEARCHES, 2, 0)
    await traffic.click("105")  # The missing feedback is sent after all.
    await traffic.click("198")
    assert await worker.evidence() == about(300, 4, 0)


async def test_a_restart_rebuilds_the_same_evidence(traffic, worker, database, monkeypatch):
    monkeypatch.setattr(reader, "EVENT_ROWS", 3)
    for number in range(12):
        who = {"user_id": number % 4} if number % 3 else {}
        request = await traffic.search((5, 99, 130)[number % 3], ids=IDS[number % 2 :], **who)
        await traffic.click(request, id="c", type=("click", "cart")[number % 5 == 0])
        await worker.learning.catch_up()
    restarted = Worker(database)
    assert (await worker.evidence("c")).clicks > 5
    for item in IDS:
        assert await restarted.evidence(item) == about(*await worker.evidence(item))


async def test_a_step_stays_short_where_clicks_are_few(traffic, database, monkeypatch):
    monkeypatch.setattr(reader, "PAGE_ROWS", 120)
    statistics, follower = ClickStore(), reader.ClickLogReader("acme")

    def looks_after_each(step):
        def looks(connection):
            step(connection)
            return round(statistics.evidence(SearchRequest(query="red backpack"), ["a"])[0].looks)

        return [database.read_sync(looks) for _ in range(3)]

    async def six_clicks():
        for _ in range(6):
            await traffic.click(await traffic.search(50))

    await six_clicks()
    database.read_sync(lambda connection: follower.read_new(connection, statistics, Cursor(300, 6)))
    assert looks_after_each(lambda c: follower.read_past(c, statistics)) == [120, 240, 300]
    await six_clicks()
    new = looks_after_each(lambda c: follower.read_new(c, statistics, Cursor(600, 12)))
    assert new == [420, 540, 600]
    assert statistics.evidence(SearchRequest(query="red backpack"), ["a"])[0] == about(
        600, 12, 0, 12
    )


@pytest.mark.parametrize("name", [int, 'é"\\{}'.format])
async def test_only_the_start_of_a_very_long_page_is_read(traffic, worker, name):
    ids = [name(2**63 + number) for number in range(10_000)]
    request = await traffic.search(ids=ids)
    for place in (0, 200, 9999):
        await traffic.click(request, id=ids[place])
    assert await worker.evidence(ids[0]) == about(1, 1, 0)
    assert await worker.evidence(ids[200]) == about(0, 1, 0)
    assert await worker.evidence(ids[9999]) == ClickCounts()


async def test_an_erased_user_leaves_no_evidence(traffic, worker):
    await traffic.click(await traffic.search(user_id="stays"))
    await traffic.click(await traffic.search(user_id="goes"), type="purchase")
    assert await worker.evidence() == about(2, 5, 0)
    await erase(traffic.feedback._database, "acme", "goes")
    assert await worker.evidence() == about(1, 1, 0)


async def test_only_policies_that_use_statistics_have_them(database):
    learning = ClickLearning(database)
    assert isinstance(learning.statistics_for("acme", PLAIN), NoClicks)
    statistics = learning.statistics_for("acme", LEARNING)
    capturing = read_policy({"pipelines": {"default": {}}, "log": {"capture": 0.1}})
    assert learning.statistics_for("acme", capturing) is statistics
    await learning.catch_up()
    held = weakref.ref(statistics)
    del statistics

    async def freed():  # The database's thread lets go of its job only after it has answered.
        gc.collect()
        return held() is None

    await eventually(freed)
