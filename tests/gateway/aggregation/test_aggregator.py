import asyncio
import random
import time
from collections import Counter

import pytest
from sqlalchemy import BigInteger, Column, MetaData, Table, Text
from structlog.testing import capture_logs

from gateway.aggregation.aggregator import Aggregator, commit, prepare
from gateway.reports.unmatched import aggregate_unmatched, count_unmatched
from gateway.storage.aggregates.changes import MAX_EVENTS
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog, ShadowEntry, ShadowLog
from gateway.storage.tables import retractions
from tests.gateway.aggregation.support import aggregate
from tests.gateway.storage.support import click, entry, logged, rows_in

sums = Table(
    "sums", MetaData(), Column("name", Text, primary_key=True), Column("total", BigInteger)
)


def count(batch):
    """Counts searches, events and shadows' results."""
    totals = Counter()
    for change in batch.changes:
        for sign, search in zip((-1, 1), change, strict=True):
            if search:
                assert search.query != "poison"
                totals["searches"] += sign
                totals["events"] += sign * len(search.events)
                totals["shadows"] += sign * bool(search.shadow)
    batch.add(sums, [{"name": name, "total": total} for name, total in totals.items()])


@pytest.fixture
async def log(database):
    await database.run(sums.create)
    return RequestLog(database)


async def counted(database):
    return dict(await database.read(lambda c: c.execute(sums.select()).all()))


@pytest.mark.parametrize("seed", range(3))
async def test_each_row_counts_once_in_any_order_of_arrival(database, log, started, seed):
    chance, shadows = random.Random(seed), ShadowLog(database)
    feedback = await started(FeedbackStore(database))
    unlogged, shadowed = chance.sample(range(40), 40), set()
    for _ in range(150):
        step, number = chance.random(), chance.randrange(40)
        if step < 0.3 and unlogged:
            number = unlogged.pop()
            log.add(entry(f"r{number}", user_id=f"u{number % 7}"))
            await log.flush()
        elif step < 0.65:
            await feedback.add("acme", [click(f"r{number}")], 30)
        elif step < 0.75 and number not in unlogged:
            shadows.add(ShadowEntry("acme", f"r{number}", None, entry("").time, 30, "[]"))
            shadowed.add(f"r{number}")
            await shadows.flush()
        elif step < 0.78:
            await erase(database, "acme", f"u{number % 7}")
        else:
            await aggregate(database, [count], rows=chance.choice([1, 3, 50]), steps=1)
    await aggregate(database, [count])

    left = await logged(database)
    assert await counted(database) == {
        "searches": len(left),
        "events": sum(len(search.events) for search in left),
        "shadows": sum(search.request_id in shadowed for search in left),
    }
    assert await rows_in(database, retractions) == 0


async def test_aggregators_that_race_count_nothing_twice(database, log):
    for number in range(60):
        log.add(entry(f"r{number}"))
    await log.flush()
    await asyncio.gather(*(aggregate(database, [count], rows=rows) for rows in (2, 5, 7)))
    assert (await counted(database))["searches"] == 60


async def test_an_erasure_voids_the_batch_that_had_read_its_searches(database, log):
    log.add(entry("r1", user_id="u1"))
    log.add(entry("r2", user_id="u2"))
    await log.flush()
    batch = await database.read(lambda c: prepare(c, read_progress(c), 10, [count]))
    await erase(database, "acme", "u1")
    assert not await database.run(lambda c: commit(c, batch, leader=1))
    await aggregate(database, [count])
    assert (await counted(database))["searches"] == 1


async def test_an_erasure_of_other_searches_lets_the_batch_commit(database, log):
    log.add(entry("r1", user_id="u1"))
    await log.flush()
    await aggregate(database, [count])
    log.add(entry("r2", user_id="u2"))
    await log.flush()
    batch = await database.read(lambda c: prepare(c, read_progress(c), 10, [count]))
    await erase(database, "acme", "u1")
    assert await database.run(lambda c: commit(c, batch, leader=1))
    await aggregate(database, [count])
    assert (await counted(database))["searches"] == 1


async def test_a_row_that_cannot_be_aggregated_stops_no_other(database, log):
    for number in range(30):
        log.add(entry(f"r{number}", query="poison" if number == 17 else "mug"))
    await log.flush()
    aggregator = Aggregator(database, [count])
    with capture_logs() as logs:
        while (progress := await database.read(read_progress)).is_behind:
            await aggregator.step(progress, leader=1)
    assert (await counted(database))["searches"] == 29
    assert [line["event"] for line in logs] == ["aggregation_skipped"]


async def test_a_skipped_row_takes_no_feedback_or_erasure_with_it(database, log, started):
    log.add(entry("kept"))
    log.add(entry("erased", user_id="u1"))
    await log.flush()
    await aggregate(database, [count])
    log.add(entry("skipped", query="poison"))
    await log.flush()
    await (await started(FeedbackStore(database))).add("acme", [click("kept")], 30)
    await erase(database, "acme", "u1")
    aggregator = Aggregator(database, [count])
    while (progress := await database.read(read_progress)).is_behind:
        await aggregator.step(progress, leader=1)
    assert await counted(database) == {"searches": 1, "events": 1, "shadows": 0}


@pytest.mark.parametrize("rows", [300, 5000])
async def test_of_a_flood_of_events_on_one_search_only_the_first_count(
    database, log, started, rows
):
    log.add(entry("flooded"))
    log.add(entry("other"))
    await log.flush()
    events = [click("flooded")] * 3 * MAX_EVENTS + [click("other"), click("stray")]
    await (await started(FeedbackStore(database))).add("acme", events, 30)
    await aggregate(database, [count, aggregate_unmatched], rows=rows)
    assert (await counted(database))["events"] == MAX_EVENTS + 1
    assert await database.read(lambda c: count_unmatched(c, "acme", time.time() + 600)) == 1


async def test_searches_wait_for_more_unless_feedback_has_come(database, log, started, monkeypatch):
    monkeypatch.setattr("gateway.aggregation.aggregator.LINGER_S", 600)
    aggregator, feedback = Aggregator(database, [count]), await started(FeedbackStore(database))

    async def steps_after_logging(request_id):
        log.add(entry(request_id))
        await log.flush()
        progress = await database.read(read_progress)
        return aggregator.is_due(progress) and await aggregator.step(progress, leader=1)

    assert await steps_after_logging("r1")
    assert not await steps_after_logging("r2")
    await feedback.add("acme", [click("r4")], 30)
    assert await steps_after_logging("r3")
    assert await steps_after_logging("r4")
    assert await counted(database) == {"searches": 4, "events": 1, "shadows": 0}
