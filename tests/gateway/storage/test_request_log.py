import asyncio
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import event

from gateway.storage import log_reader, retention
from gateway.storage.captures import latest_captures
from gateway.storage.feedback import FeedbackStore
from gateway.storage.log_entries import LoggedExposure
from gateway.storage.log_reader import read_requests
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.request_log import RequestLog
from gateway.storage.sql import insert_new, storable
from gateway.storage.tables import feedback, requests
from tests.gateway.storage.support import click, entry, eventually, logged, rows_in


@pytest.fixture
async def log(database, started):
    return await started(RequestLog(database))


@pytest.fixture
async def store(database, started):
    return await started(FeedbackStore(database))


async def test_an_entry_is_written_by_itself_and_reads_back(database, log):
    experiment = LoggedExposure("try-llm", "v1", "variant", {"teams": [0, 1]})
    log.add(
        entry(
            "r1",
            locale="en-GB",
            attributes={"blob": "x" * 5000, "page": "search"},
            user_id="shopper-1",
            session_id=42,
            offset=20,
            shown=1,
            cost_usd=None,
            experiment=experiment,
            capture=b'{"query": "q"}',
            features=b"[1]",
        )
    )
    await eventually(lambda: logged(database))
    (row,) = await logged(database, captured=True)
    assert (row.ids, row.page_offset, row.shown) == (["a", "7"], 20, 1)
    assert (row.locale, row.cost_usd) == ("en-GB", None)
    stored = await database.read(lambda c: c.execute(requests.select()).one())
    assert stored.attributes == '{"page":"search"}'
    assert stored.relevance == b""
    assert (row.experiment, row.capture, row.features) == (experiment, b'{"query": "q"}', b"[1]")
    hashed = (await database.run(Pseudonyms.load)).of
    assert row.user_hash == hashed("acme", "shopper-1") != hashed("other", "shopper-1")
    assert row.session_hash == hashed("acme", "42")
    assert "shopper-1" not in repr(row)


async def test_closing_flushes_and_a_repeat_is_stored_once(database):
    log = RequestLog(database)
    for number in [*range(1200), 0]:
        log.add(entry(str(number)))
    await log.close()
    assert (await rows_in(database, requests), log.dropped) == (1200, 0)


async def test_the_queue_is_bounded_and_gives_up_captures_first(database):
    by_rows, by_bytes = RequestLog(database, max_rows=3), RequestLog(database, max_bytes=10_000)
    for number in range(5):
        by_rows.add(entry(f"a{number}"))
        by_bytes.add(entry(f"b{number}", capture=b"0" * 3000))
    by_bytes.add(entry("wide", ids=["x" * 9000]))
    assert (by_rows.queued, by_rows.dropped) == (3, 2)
    assert (by_bytes.queued, by_bytes.dropped, by_bytes.dropped_captures) == (5, 1, 4)


async def test_a_bad_entry_does_not_take_its_batch_with_it(database, log):
    for bad in [{"cache_hits": 2**64 - 1}, {"degraded": "no"}, {"attributes": {"a": object()}}]:
        log.add(entry(f"good {bad}"))
        log.add(entry("bad", **bad))
    await log.flush()
    assert (len(await logged(database)), log.dropped) == (3, 3)


HOSTILE = st.text(st.sampled_from("\0\ud800'\"\\%?:;a\u00e9\U0001f392\n"), min_size=1)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(text=HOSTILE, number=st.sampled_from([0, 2**40, 2**63, 10**30]))
async def test_any_text_or_number_is_stored(database, text, number):
    log, start = RequestLog(database), time.time()
    fields = dict.fromkeys(["locale", "user_id", "session_id"], text)
    fields |= {"attributes": {text: [text, number]}, "offset": number, "shown": number}
    log.add(entry(str(start), query=text * 2000, ids=[text, number], **fields))
    await log.flush()
    (row,) = await logged(database, start=start)
    assert row.query == storable(text * 2000)[:1000]
    assert row.ids == [storable(text), str(number)]


async def test_reading_filters_and_joins_across_pages(database, log, store, monkeypatch):
    monkeypatch.setattr(log_reader, "PAGE_ROWS", 2)
    now = time.time()
    for number in range(7):
        log.add(entry(str(number), time=now + number // 3))
    log.add(entry("0", tenant="other"))
    await store.add("acme", [click("5"), click("5", id=7, type="cart")], 30)
    await store.add("other", [click("1")], 30)
    await log.flush()

    async def ids(**filters):
        return "".join(row.request_id for row in await logged(database, **filters))

    assert await ids() == "0123456"
    assert await ids(start=now + 1, end=now + 2) == "345"
    assert await ids(start=now + 1, end=now + 2, backwards=True) == "543"
    assert await ids(answered=True) == "5"
    assert await ids(captured=True) == ""
    rows = database.read_sync(lambda c: list(read_requests(c, "acme")))
    events = [(row.request_id, event.id, event.type) for row in rows for event in row.events]
    assert events == [("5", "a", "click"), ("5", "7", "cart")]


async def test_expired_rows_are_hidden_then_purged(database, store, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 2)
    log = RequestLog(database)
    for number in range(5):
        log.add(entry(str(number), time=time.time() - 31 * 86_400, capture=b"{}"))
    log.add(entry("kept", time=time.time() - 31 * 86_400, retention_days=60))
    log.add(entry("never", retention_days=0))
    await log.flush()
    await store.add("acme", [click("0")], 1e-12)
    await store.add("acme", [click("kept")], 60)
    assert [row.request_id for row in await logged(database)] == ["kept"]
    await log.purge()
    assert (await rows_in(database, requests), await rows_in(database, feedback)) == (1, 1)


@pytest.mark.parametrize("table", [requests, feedback], ids=lambda table: table.name)
async def test_no_row_is_seen_before_one_with_a_lower_number(database, started, monkeypatch, table):
    """Whoever follows a table by its numbers would pass over that one for good."""
    inserted, commit = threading.Event(), threading.Event()

    def linger(connection, table, rows):
        insert_new(connection, table, rows)
        if rows[0]["request_id"] == "slow":
            inserted.set()
            commit.wait(20)

    async def write(request_id):
        if table is feedback:
            await (await started(FeedbackStore(database))).add("acme", [click(request_id)], 30)
        else:
            log = RequestLog(database)
            log.add(entry(request_id))
            await log.flush()

    for module in ("batch_writer", "feedback"):
        monkeypatch.setattr(f"gateway.storage.{module}.insert_new", linger)
    writes = [asyncio.create_task(write("slow"))]
    await asyncio.to_thread(inserted.wait, 20)
    writes.append(asyncio.create_task(write("quick")))
    await asyncio.wait(writes, timeout=0.3)
    meanwhile = await rows_in(database, table)
    commit.set()
    await asyncio.gather(*writes)
    assert (meanwhile, await rows_in(database, table)) == (0, 2)


async def test_long_ids_and_many_missing_pins_make_no_huge_row(database):
    log, ids = RequestLog(database), [f"{number:020000}" for number in range(300)]
    log.add(entry("long", ids=ids, shown=300, campaigns=dict.fromkeys(ids, "sale")))
    log.add(entry("pins", missing_pins=list(map(str, range(5000)))))
    await log.flush()
    long, pins = await logged(database)
    assert (long.ids, long.shown, list(long.merchandising.campaigns)) == (ids[:3], 3, ids[:3])
    assert len(pins.merchandising.missing_pins) == 100


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_captures_are_found_without_reading_the_rest_of_the_log(database):
    def plans(connection):
        statements = []
        event.listen(
            connection, "before_cursor_execute", lambda *sent: statements.append(sent[2:4])
        )
        latest_captures(connection, "acme", 0, 10)
        raw = connection.connection
        reads = [one for one in statements if "FROM requests" in one[0]]
        return [
            str(raw.execute(f"EXPLAIN QUERY PLAN {sql}", values).fetchall())
            for sql, values in reads
        ]

    assert ["requests_by_capture" in plan for plan in database.read_sync(plans)] == [True, True]
