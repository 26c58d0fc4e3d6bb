import asyncio
import time

import pytest
from pydantic import ValidationError

from gateway.http.routes.feedback import Feedback
from gateway.storage import erasure
from gateway.storage.erasure import erase
from gateway.storage.errors import StorageUnavailable
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog, ShadowEntry, ShadowLog
from gateway.storage.tables import feedback, shadows
from policies.errors import BadRequest
from policies.request.validation import validate
from tests.gateway.storage.support import click, entry, logged, rows_in


@pytest.fixture
async def store(database, started):
    return await started(FeedbackStore(database))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("id", True, "a string or a whole number"),
        ("id", 1.5, "a string or a whole number"),
        ("request_id", "", "at least 1"),
        ("event_id", "x" * 257, "at most 256"),
        ("event_id", "\ud800", "unicode"),
        ("type", "view", "'click', 'cart' or 'purchase'"),
        ("dwell_ms", -1, "greater than or equal to 0"),
        ("value", float("inf"), "finite"),
        ("at", "yesterday", "valid datetime"),
        ("dwell", 5, "Extra inputs"),
    ],
)
def test_a_bad_event_names_its_field(field, value, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        click(**{"request_id": "r1", field: value})
    assert [error["loc"] for error in refusal.value.errors()] == [(field,)]


@pytest.mark.parametrize(
    ("keys", "told"), [(1, r'^events\[0\].0: unknown key "0"[^[]*$'), (5000, "5,003 keys")]
)
def test_only_the_first_bad_event_is_gone_through(keys, told):
    event = click("r1").model_dump(exclude_none=True) | dict.fromkeys(map(str, range(keys)), 1)
    with pytest.raises(BadRequest, match=told):
        validate(Feedback, {"events": [event] * 10})


async def test_an_event_id_counts_once_in_each_tenant(database, store):
    twice = [click("r1", event_id=1), click("r1", event_id="1")]
    await asyncio.gather(*(store.add(name, twice, 30) for name in ["acme", "other"] * 20))
    await store.add("acme", [*twice, click("r1"), click("r1")], 30)
    assert await rows_in(database, feedback) == 4


async def test_concurrent_calls_share_commits(database, store, monkeypatch):
    run, commits = database.run, []
    monkeypatch.setattr(database, "run", lambda *a, **k: commits.append(1) or run(*a, **k))
    await asyncio.gather(*(store.add("acme", [click(str(n))], 30) for n in range(200)))
    assert (await rows_in(database, feedback), len(commits)) == (200, 1)


async def test_an_early_event_is_joined_later(database, store):
    log = RequestLog(database)
    await store.add("acme", [click("r1", id="a\0"), click("\0", event_id="\0")], 30)
    log.add(entry("r1", ids=["a\0"]))
    await log.flush()
    (request,) = await logged(database)
    assert [event.id for event in request.events] == request.ids


async def test_times_are_utc_and_never_in_the_future(database, store):
    log = RequestLog(database)
    log.add(entry("r1"))
    await log.flush()
    spellings = ["2020-01-01T00:00:00", "2020-01-01T02:00:00+02:00", 1577836800, 1577836800_000]
    await store.add("acme", [click("r1", at=at) for at in [*spellings, "9999-12-31T23:00:00"]], 30)
    *past, future = (await logged(database))[0].events
    assert {event.time for event in past} == {1577836800}
    assert future.time <= time.time()


async def test_erasure_reaches_stored_and_queued_rows_of_one_user(database, store, monkeypatch):
    monkeypatch.setattr(erasure, "BATCH_ROWS", 1)
    log, shadow_log = RequestLog(database), ShadowLog(database)
    log.add(entry("stored", user_id=7, capture=b"{}"))
    log.add(entry("stored too", user_id="7"))
    log.add(entry("neighbour", user_id="8"))
    log.add(entry("namesake", user_id="7", tenant="other"))
    for request_id, user_id in [("stored", "7"), ("neighbour", "8")]:
        shadow_log.add(ShadowEntry("acme", request_id, user_id, time.time(), 30, "{}"))
    await asyncio.gather(log.flush(), shadow_log.flush())
    log.add(entry("queued", user_id="7"))
    shadow_log.add(ShadowEntry("acme", "stored too", "7", time.time(), 30, "{}"))
    await store.add("acme", [click("stored"), click("queued"), click("neighbour")], 30)

    assert await erase(database, "acme", "7") == 2
    log.add(entry("afterwards", user_id="7"))
    await asyncio.gather(log.flush(), shadow_log.flush())
    assert [row.request_id for row in await logged(database)] == ["neighbour", "afterwards"]
    assert len(await logged(database, "other")) == 1
    assert (await rows_in(database, feedback), await rows_in(database, shadows)) == (1, 1)


async def test_a_flood_of_feedback_delays_and_refuses_only_its_tenant(database, store, monkeypatch):
    monkeypatch.setattr("gateway.storage.feedback.WAITING_EVENTS", 50)
    monkeypatch.setattr("gateway.storage.feedback.BATCH_EVENTS", 10)
    monkeypatch.setattr("providers.scheduling.yielding.TURN_S", 60)
    stored = []

    async def add(tenant, count):
        await store.add(tenant, [click("r1")] * count, 30)
        stored.append(tenant)

    calls = [*(add("noisy", 10) for _ in range(8)), add("quiet", 1)]
    failures = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(one) is StorageUnavailable for one in failures] == [0] * 5 + [1] * 3 + [0]
    assert (stored.index("quiet"), await rows_in(database, feedback)) == (1, 51)
