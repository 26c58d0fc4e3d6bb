"""Reading click counts: from memory where possible, and never past the deadline."""

import asyncio
import threading
import time

import pytest

from gateway.clicks import cache
from gateway.clicks.cache import CountsCache
from gateway.storage.tables import aggregation, click_counts
from tests.gateway.clicks.support import cached_rows
from tests.shop import ids, policy, warning_codes


@pytest.fixture
def reads(monkeypatch):
    """The keys of each read. Clearing `reads.flowing` freezes the database's answers."""

    class Reads(list):
        flowing = threading.Event()

    def recorded(connection, keys):
        made.flowing.wait(30)
        made.append(keys)
        return read_rows(connection, keys)

    made, read_rows = Reads(), cache._read_rows
    made.flowing.set()
    monkeypatch.setattr(cache, "_read_rows", recorded)
    yield made
    made.flowing.set()


async def test_misses_share_one_read_and_a_missing_row_is_remembered(database, started, reads):
    counts = await started(CountsCache(database, 2**20))
    for _ in range(2):
        at_once = [cached_rows(counts, "acme", [1]) for _ in range(5)]
        assert await asyncio.gather(*at_once) == [[b""]] * 5
    assert reads == [[1]]


async def test_a_flood_of_queries_stays_in_bounds_and_evicts_no_other_tenant(
    database, started, reads
):
    counts = await started(CountsCache(database, 30_000))
    await cached_rows(counts, "quiet", [0])
    assert await cached_rows(counts, "noisy", range(1, 5000)) == [b""] * 4999
    await cached_rows(counts, "quiet", [0])
    assert len(reads) == 2
    await cached_rows(counts, "noisy", [1])
    assert len(reads) == 3


async def test_after_very_many_changes_nothing_stale_is_served(worker, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CHANGES", 1)
    assert await worker.counts() == (0, 0, 0)
    await worker.search(query="other")
    await worker.click(await worker.search())
    assert await worker.counts() == pytest.approx((1, 1, 0), abs=0.01)


async def test_after_a_restore_from_a_backup_nothing_stale_is_served(database, started):
    def restore(connection):
        connection.execute(aggregation.update().values(version=3))
        row = {"key": 1, "tenant": "acme", "value": b"restored", "version": 2, "expires": 1e12}
        connection.execute(click_counts.insert().values(row))

    await database.run(lambda c: c.execute(aggregation.update().values(version=9)))
    counts = await started(CountsCache(database, 2**20))
    assert await cached_rows(counts, "acme", [1]) == [b""]
    await database.run(restore)
    await counts.refresh()
    assert await cached_rows(counts, "acme", [1]) == [b"restored"]


async def test_a_frozen_database_costs_the_clicks_and_not_the_deadline(open_shop, reads):
    shop = await open_shop(policy({"type": "clicks"}, deadline_ms=20_000))
    assert not (await shop.rank("cached", ["a", "b"]))["meta"]["degraded"]
    reads.flowing.clear()
    began = time.monotonic()
    answer = await shop.rank("new", ["a", "b"])
    assert time.monotonic() - began < 4  # The database's own timeout is longer.
    assert (ids(answer), warning_codes(answer)) == ([0, 1], ["clicks_unavailable"])
    assert answer["meta"]["degraded"]
    assert not (await shop.rank("cached", ["a", "b"]))["meta"]["degraded"]
    reads.flowing.set()


async def test_rows_are_read_together_while_earlier_stages_run(database, started, reads):
    counts = await started(CountsCache(database, 2**20))
    for lookup in [counts.look_up("acme", 1), counts.look_up("other", 2)]:
        assert await counts.wait([lookup], 30) == [b""]
    assert reads == [[1, 2]]
