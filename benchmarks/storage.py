"""What storage costs a request, and how fast the log is written and read.

    python -m benchmarks.storage [--postgresql] [--events 1000000]

PostgreSQL and Redis are started for the run, on loopback. CPU time is this process's own.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
import uuid
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop
from sqlalchemy import text

from gateway.quotas.ledger import SqlLedger
from gateway.quotas.rate_limits import RateLimits
from gateway.storage.database import Database
from gateway.storage.feedback import FeedbackEvent, FeedbackStore
from gateway.storage.log_entries import LogEntry
from gateway.storage.log_reader import read_requests
from gateway.storage.redis_link import RedisLink
from gateway.storage.request_log import RequestLog
from providers.billing.limits import Budget, Caps, Charge
from tests.services import Postgres, Redis, running

IDS = [f"sku-{number:06}" for number in range(100)]


class DurablePostgres(Postgres):
    options = ()


def entry(request_id):
    return LogEntry(
        request_id=request_id,
        tenant="acme",
        time=time.time(),
        retention_days=30,
        pipeline="default",
        policy_version="9f2c1a",
        query="red backpack for school",
        attributes={"page": "search"},
        user_id=request_id[:4],
        session_id=request_id[:5],
        ids=IDS,
    )


async def per_call(name, action, count=3000):
    times = []
    for _ in range(count):
        started = time.perf_counter()
        await action()
        times.append((time.perf_counter() - started) * 1e6)
        await asyncio.sleep(0)
    print(f"{name}: median {statistics.median(times):.1f} µs, longest {max(times):.0f} µs")


async def request_path(ledger, log):
    budgets = [Budget("tenant:acme", Caps(hour=500, day=5000, month=50_000))]
    limits, sample = RateLimits(), entry("repeated")

    async def spend():
        (await ledger.reserve(budgets, 0.002)).settle(0.002)
        ledger.record(Charge("acme", "default", "cohere", 0.002))

    async def add():
        log.add(sample)

    await per_call("reserve, settle and record under three caps", spend)
    await per_call("queue a log entry of 100 results", add)
    await log.flush()
    for rate in ("1000/second", "100000/second"):
        await per_call(f"rate limit in memory, {rate}", lambda r=rate: limits.take("a", r), 1000)


async def rate_limits_on(redis):
    link = RedisLink(redis.url)
    await link.start()
    limits = RateLimits(1, link)
    await per_call("rate limit on Redis", lambda: limits.take("a", "100000/second"))
    redis.pause()
    await per_call("rate limit, Redis frozen", lambda: limits.take("a", "100000/second"))
    redis.resume()
    await link.close()


async def steady_log(log, busy_ms, seconds=2):
    """1,500 entries a second, each after `busy_ms` of other work on the event loop."""
    started, cpu, longest = time.perf_counter(), time.process_time(), 0
    for number in range(1500 * seconds):
        until = time.perf_counter() + busy_ms / 1000
        while time.perf_counter() < until:
            pass
        log.add(entry(uuid.uuid4().hex))
        longest = max(longest, log.queued)
        ahead = started + number / 1500 - time.perf_counter()
        await asyncio.sleep(ahead if ahead > 0.02 else 0)
    await log.flush()
    cpu_us = (time.process_time() - cpu) / (1500 * seconds) * 1e6
    cost = f"{cpu_us:.0f} µs of CPU a row" if not busy_ms else f"{busy_ms} ms of other work a row"
    rate = 1500 * seconds / (time.perf_counter() - started)
    print(f"log at {rate:.0f} rows/s, {cost}: longest queue {longest}, dropped {log.dropped}")


async def feedback_rate(store, clients=64, each=50):
    async def client():
        for _ in range(each):
            name = uuid.uuid4().hex
            await store.add(
                "acme", [FeedbackEvent(request_id=name, id=1, type="click", event_id=name)], 30
            )

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    rate = clients * each / (time.perf_counter() - started)
    print(f"feedback from {clients} clients: {rate:.0f} acknowledged calls/s")


def add_events(connection, count):
    """The same number of clicks for every logged request."""
    each = count // connection.scalar(text("SELECT count(*) FROM requests")) + 1
    connection.execute(
        text(
            "WITH RECURSIVE n(i) AS "
            f"(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {each}) "
            "INSERT INTO feedback (tenant, request_id, item_id, type, time, received, expires) "
            "SELECT tenant, request_id, 'sku-000001', 'click', time, time, expires "
            "FROM requests CROSS JOIN n ORDER BY seq"
        )
    )
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))  # As autovacuum would within a minute.


def bytes_a_request(connection):
    """With indexes. The other tables are small as yet."""
    if connection.dialect.name == "postgresql":
        size = "pg_total_relation_size('requests')"
    else:
        size = "(SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)"
    return connection.scalar(text(f"SELECT {size} / count(*) FROM requests"))


async def reading(database, log, events):
    for number in range(events // 10):
        log.add(entry(uuid.uuid4().hex))
        if number % 5000 == 0:
            await log.flush()
    await log.flush()
    print(f"a logged request takes {await database.report(bytes_a_request)} bytes")
    await database.run(lambda c: add_events(c, events), timeout_s=600)

    def stream(connection):
        counts = [len(request.events) for request in read_requests(connection, "acme")]
        return len(counts), sum(counts)

    started = time.perf_counter()
    rows, joined = await database.report(stream)
    print(f"read {rows} requests with {joined} events: {time.perf_counter() - started:.1f} s")


async def main(options):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(running(DurablePostgres)).url if options.postgresql else None
        database = Database(folder, url)
        ledger, log, store = SqlLedger(database), RequestLog(database), FeedbackStore(database)
        for part in (database, ledger, log, store):
            await part.start()
            stack.push_async_callback(part.close)
        await request_path(ledger, log)
        if options.postgresql:
            await rate_limits_on(stack.enter_context(running(Redis)))
        await steady_log(log, busy_ms=0)
        await steady_log(log, busy_ms=0.5)
        await feedback_rate(store)
        await reading(database, log, options.events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true", help="with Redis, instead of SQLite")
    parser.add_argument("--events", type=int, default=1_000_000)
    uvloop.run(main(parser.parse_args()))
