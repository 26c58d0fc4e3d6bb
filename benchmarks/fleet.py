"""Two replicas through a kill and restarts of both stores, and what metrics cost a request.

python -m benchmarks.fleet [outages] [pages] [overhead]
"""

import asyncio
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psycopg
import uvloop

from benchmarks.faults import DEADLINE_MS, KEYS, is_whole, latencies, search, tenant
from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from gateway.admission.scheduler import Scheduler
from gateway.http.middleware import GatewayMiddleware
from gateway.telemetry.request_telemetry import current_request
from policies.ranker import RankCall
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from policies.run.context import RunOptions
from tests.services import Postgres, Redis, running
from tests.shop import opened

TEXTS = made_up_texts(20, words=8)
SEARCHES_A_SECOND = 50
CALL_USD = 0.002
BUDGET_USD = 3.2  # It runs out in the last phase.
STEP_S = 2.5


class Shoppers:
    """Search one replica at a steady rate and click once on each page."""

    def __init__(self, server):
        self.server = server
        self.phase = "calm"
        self.replies = []
        self.unanswered = 0
        self.acknowledged = set()
        self.feedback = Counter()

    async def shop(self, stopped):
        async with Client(self.server.url) as client, asyncio.TaskGroup() as visits:
            began = time.monotonic()
            for number in count():
                await asyncio.sleep(began + number / SEARCHES_A_SECOND - time.monotonic())
                if stopped.is_set():
                    break
                visits.create_task(self._visit(client))

    async def _visit(self, client):
        phase = self.phase
        try:
            reply = await client.post(search(TEXTS), "busy")
        except aiohttp.ClientError:
            self.unanswered += 1
            return
        self.replies.append((phase, reply))
        request_id = reply.body.get("request_id")
        click = {"request_id": request_id, "id": 0, "type": "click"}
        with suppress(aiohttp.ClientError):
            status = (await client.post({"events": [click]}, "busy", "/v1/feedback")).status
            self.feedback[status] += 1
            if status == 202:
                self.acknowledged.add(request_id)


async def outages():
    shop = tenant(default=["cohere", "lexical"])
    shop |= {"budget_usd": {"month": BUDGET_USD}, "rate_limit": "100000/second"}
    with VendorProcess() as vendor, running(Postgres) as postgres, running(Redis) as redis:
        env = KEYS | {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url, "ADMIN": "admin"}
        gateway = {
            "providers": {"cohere": vendor.settings("cohere", price={"per_1k_searches": 2.0})},
            "admin_key_env": "ADMIN",
            "database_url_env": "DATABASE_URL",
            "redis_url_env": "REDIS_URL",
        }
        with (
            Server(gateway, {"shop": shop}, env=env) as first,
            Server(gateway, {"shop": shop}, env=env) as second,
        ):
            survivor, victim, stopped = Shoppers(first), Shoppers(second), asyncio.Event()
            steps = {
                "Redis frozen": redis.pause,
                "Redis stopped": redis.stop,
                "Redis back": redis.start,
                "PostgreSQL stopped": postgres.stop,
                "PostgreSQL back": postgres.start,
                "other replica killed": second.kill,
                "both restarted": lambda: (redis.restart(), postgres.restart()),
                "calm again": lambda: time.sleep(3 * STEP_S),
            }
            async with asyncio.TaskGroup() as load:
                for shoppers in (survivor, victim):
                    load.create_task(shoppers.shop(stopped))
                await asyncio.sleep(STEP_S)
                for survivor.phase, step in steps.items():
                    await asyncio.to_thread(step)
                    await asyncio.sleep(STEP_S)
                stopped.set()
            total = first.metrics("admin")
        with psycopg.connect(postgres.url) as connection:
            stored = {row[0] for row in connection.execute("SELECT request_id FROM feedback")}
        invoice = vendor.state()["ledger"]["cohere"]["searches"] * CALL_USD

    for phase in ("calm", *steps):
        replies = [reply for during, reply in survivor.replies if during == phase]
        answered_by = Counter(reply.body.get("meta", {}).get("provider") for reply in replies)
        print(f"  {phase:21} {latencies(replies)}; {dict(answered_by)}")
    sent = len(survivor.replies) + survivor.unanswered
    good = sum(is_whole(one, len(TEXTS)) and one.ms < DEADLINE_MS for _, one in survivor.replies)
    acknowledged = survivor.acknowledged | victim.acknowledged
    lost = len(acknowledged - stored)
    refusals = total("attempts_total", outcome="budget")
    print(f"  the survivor answered {good} of {sent} in full within {DEADLINE_MS} ms")
    print(f"  feedback: {dict(survivor.feedback + victim.feedback)} by status; {lost} lost")
    print(f"  vendor's invoice ${invoice:.3f} of ${BUDGET_USD}; {refusals:.0f} calls withheld")
    print(f"  stores up at the end: {total('database_up') + total('redis_up'):.0f} of 2")
    if good < sent or lost or invoice > BUDGET_USD:
        sys.exit("the fleet did not hold")


async def pages():
    """Each second page goes to the other replica as soon as the first has been answered."""

    async def turn(one, other):
        body = search(TEXTS, top_n=10)
        page_of = (await one.post(body, "busy")).body["request_id"]
        return await other.post(body | {"page_of": page_of, "offset": 10}, "busy")

    async def shopper():
        return [await turn(one, other) for _ in range(250)]

    with running(Redis) as redis:
        setup = {"redis_url_env": "REDIS_URL"}, {"shop": tenant(default=["lexical"])}
        env = KEYS | {"REDIS_URL": redis.url}
        with Server(*setup, env=env) as first, Server(*setup, env=env) as second:
            async with Client(first.url) as one, Client(second.url) as other:
                yielder = await asyncio.gather(*(shopper() for _ in range(8)))
                replies = [reply for some in yielder for reply in some]
                found = sum(not reply.body["meta"]["warnings"] for reply in replies)
                print(f"  {found} of {len(replies)} second pages found their order")
                for name, step in {"up": redis.start, "frozen": redis.pause}.items():
                    step()
                    bodies = [search(TEXTS) for _ in range(1000)]
                    print(f"  Redis {name}: {latencies(await one.in_turn(bodies, 1, 'busy'))}")


async def overhead():
    """Times the layer around the routes, over an application that only hands it a ranking."""

    async def application(_scope, _receive, send):
        if telemetry := current_request.get():
            telemetry.ranked = served.response, served.run.state
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

    async def ignore(_):
        pass

    async def microseconds(app, times=20_000):
        began = time.perf_counter()
        for _ in range(times):
            await app(scope, None, ignore)
            await asyncio.sleep(0)
        return (time.perf_counter() - began) / times * 1e6

    with TemporaryDirectory() as folder:
        async with opened(Path(folder), tenant(default=["lexical"])) as shop:
            request = validate(RankRequest, search(TEXTS))
            owner = shop.gateway.tenants.by_name["shop"]
            served = await shop.gateway.service.rank(RankCall(owner, request, RunOptions()))
            tenants, metrics = shop.gateway.tenants, shop.gateway.metrics
            scope = {"type": "http", "path": "/v1/rank", "path_template": "/v1/rank"}
            scope["headers"] = [(b"authorization", b"busy")]
            entry = GatewayMiddleware(
                application, tenants, Scheduler(), metrics, shop.gateway.outcomes, None
            )
            added = await microseconds(entry) - await microseconds(application)
    print(f"  admission and metrics add {added:.1f} µs to a request")


async def main(chosen):
    for scenario in (outages, pages, overhead):
        if not chosen or scenario.__name__ in chosen:
            print(scenario.__name__)
            await scenario()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
