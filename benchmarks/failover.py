"""Kills the aggregating worker again and again under load, and checks the sums against the log.

python -m benchmarks.failover [--database sqlite] [--seconds 60] [--per-second 100]

Two replicas share a database. In turn, the leader is killed whole, or only its subprocess.
"""

import asyncio
import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from cyclopts import App

from benchmarks.click_tenants import search
from benchmarks.harness import Client, Server
from benchmarks.made_up_log import DATABASES, aggregate_all, database_of, with_database, zipf
from benchmarks.processes import aggregator_pids
from benchmarks.reports import assert_reports_equal
from gateway.clicks.statistics import ClickLearning
from gateway.experiments.version import ExperimentVersion
from gateway.storage.log_reader import read_requests
from gateway.tenants.config.loading import load_config
from policies.request.search import SearchRequest
from tests.shop import ids

QUERIES = 30
ITEMS = 10
POLICY = {
    "pipelines": {"default": {"stages": [{"type": "clicks"}]}, "plain": {"stages": []}},
    "experiments": [{"name": "test", "mode": "split", "variant": "plain"}],
}

app = App(help=__doc__)


async def shop(server, per_second, seconds, seed):
    """Each search is a new shopper's, and is clicked. Returns how many clicks were acknowledged."""
    chance, began, acknowledged = random.Random(seed), time.monotonic(), set()

    async def visit(client, body, place):
        with suppress(aiohttp.ClientError):
            if (reply := await client.post(body)).status == 200:
                event = {"request_id": reply.body["request_id"], "id": ids(reply.body)[place]}
                await asyncio.sleep(chance.random())
                events = {"events": [event | {"type": "click"}]}
                if (await client.post(events, path="/v1/feedback")).status == 202:
                    acknowledged.add(event["request_id"])

    async with Client(server.url) as client, asyncio.TaskGroup() as visits:
        for number in range(int(per_second * seconds)):
            await asyncio.sleep(began + number / per_second - time.monotonic())
            body = search(zipf(chance, QUERIES), ITEMS, user={"id": f"{seed}-{number}"})
            visits.create_task(visit(client, body, zipf(chance, ITEMS) - 1))
    return acknowledged


def keep_killing(servers, seconds):
    """The leader is the replica that has a subprocess, which a busy log gives it."""
    chance, ends, kills = random.Random(0), time.monotonic() + seconds, Counter()
    while time.monotonic() < ends:
        time.sleep(0.1)
        if leaders := [(one, pids[0]) for one in servers if (pids := aggregator_pids(one))]:
            time.sleep(1.5 + chance.random())
            server, pid = leaders[0]
            if kills.total() % 2:
                kills["subprocess"] += 1
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            else:
                kills["worker"] += 1
                server.kill()
                server.start()
    return kills


async def load(servers, per_second, seconds):
    shoppers = [shop(one, per_second, seconds, seed) for seed, one in enumerate(servers)]
    kills, *clicks = await asyncio.gather(
        asyncio.to_thread(keep_killing, servers, seconds), *shoppers
    )
    return kills, set().union(*clicks)


async def check(database, config, acknowledged):
    await aggregate_all(database)
    policy = config.policies["shop"]
    version = ExperimentVersion.of("shop", policy, policy.experiments[0], config.settings.providers)
    samples = database.read_sync(lambda connection: assert_reports_equal(connection, version))
    logged = database.read_sync(lambda connection: list(read_requests(connection, "shop")))
    expected = Counter((one.query, event.id) for one in logged for event in one.events)
    lost = {one.request_id for one in logged if not one.events} & acknowledged

    learning = ClickLearning(database, 2**24, serving=False)
    await learning.start()
    statistics, counted = learning.statistics_for("shop", policy), 0
    for (query, item), clicks in expected.items():
        asked = SearchRequest(query=query, locale="en-GB")
        evidence = await statistics.look_up(asked, None)(time.monotonic() + 60)
        (found,) = evidence.by_item([item])
        assert round(found.clicks) == clicks, (query, item)  # They have decayed a little.
        counted += round(found.clicks)
    await learning.close()
    print(f"  both reports equal those recomputed from {samples:,} logged searches")
    print(f"  {counted:,} of their {expected.total():,} clicks are counted; {len(lost)} were lost")


@app.default
def main(*, database: tuple[str, ...] = DATABASES, seconds: float = 60, per_second: float = 100):
    """`per_second` is for each replica."""
    for kind in database:
        with TemporaryDirectory() as folder, database_of(kind) as (url, settings, env):
            with ExitStack() as stack:
                servers = [
                    stack.enter_context(
                        Server(settings, {"shop": POLICY}, env=env, data=Path(folder))
                    )
                    for _ in range(2)
                ]
                kills, acknowledged = asyncio.run(load(servers, per_second, seconds))
                config = load_config(servers[0].config)
            print(
                f"{kind}: killed {kills['worker']} leaders, and {kills['subprocess']} subprocesses"
            )
            with_database(
                Path(folder), url, partial(check, config=config, acknowledged=acknowledged)
            )


if __name__ == "__main__":
    app()
