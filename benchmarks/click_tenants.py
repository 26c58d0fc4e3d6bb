"""Many tenants that learn from clicks, beside a gateway of as many that do not.

python -m benchmarks.click_tenants [--database sqlite] [--tenants 200] [--history 2000]

Both gateways start from the same log, get the same searches and feedback in turns, and score
through a slow mock of Jina.
"""

import asyncio
import random
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
from cyclopts import App

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.made_up_log import (
    CLICKED_SHARE,
    DATABASES,
    PAGE,
    MadeUpLog,
    aggregate_all,
    database_of,
    product_ids,
    with_database,
    zipf,
)
from benchmarks.processes import aggregator_pids, processor_s, resident_mb, worker_pids
from gateway.clicks.scopes import want_scopes
from gateway.storage.clock import DAY_S
from tests.shop import ids, policy

QUERIES = 2000
TITLES = made_up_texts(1000, words=10)
SCORE = {"type": "score", "providers": ["jina"], "fields": ["title"]}
CLICKS = {"type": "clicks"}
WARM_UP_S = 7
TURN_S = 2
"""Short, since the machine's speed can drift within seconds."""
SETTLE_S = 0.5
"""For what a turn leaves to the background."""
FEEDBACK_S = 12

app = App(help=__doc__)


def search(query, candidates, texts=TITLES, **rest):
    items = [
        {"id": one, "title": texts[(query + place) % len(texts)]}
        for place, one in enumerate(product_ids(query, candidates))
    ]
    return {"query": f"query {query}", "locale": "en-GB", "candidates": items, "top_n": PAGE} | rest


async def shop(server, names, per_second, seconds, search, seed):
    """Search at a steady rate, and click on some pages. Returns the replies."""
    chance, began = random.Random(seed), time.monotonic()

    async def visit(client, tenant, body, place):
        reply = await client.post(body, tenant)
        if place and reply.status == 200:
            event = {"request_id": reply.body["request_id"], "id": ids(reply.body)[place - 1]}
            await client.post({"events": [event | {"type": "click"}]}, tenant, "/v1/feedback")
        return reply

    async with Client(server.url) as client:
        visits = []
        for number in range(int(per_second * seconds)):
            await asyncio.sleep(began + number / per_second - time.monotonic())
            user = {"session_id": f"{seed}-{chance.randrange(10**5)}"}
            body = search(zipf(chance, QUERIES), user=user)
            place = zipf(chance, PAGE) if chance.random() < CLICKED_SHARE else 0
            visits.append(asyncio.create_task(visit(client, chance.choice(names), body, place)))
        return await asyncio.gather(*visits)


async def feedback_delays(server, tenant, seconds, search):
    """For new queries, the time from a purchase's acknowledgement to its first effect."""
    delays, ends = [], time.monotonic() + seconds
    async with Client(server.url) as client:
        while time.monotonic() < ends:
            body = search(QUERIES + 1 + len(delays), candidates=PAGE)
            first = (await client.post(body, tenant)).body
            event = {"request_id": first["request_id"], "id": ids(first)[1], "type": "purchase"}
            await client.post({"events": [event]}, tenant, "/v1/feedback")
            began = time.monotonic()
            while ids((await client.post(body | {"private": True}, tenant)).body) == ids(first):
                await asyncio.sleep(0.1)
                assert time.monotonic() - began < 60, "the feedback had no effect"
            delays.append(time.monotonic() - began)
            await asyncio.sleep(0.3)
    return delays


async def load(servers, names, per_second, seconds, search):
    """The gateways take turns. Then the second goes on alone, while feedback's effect is timed."""
    replies, used = [[], []], [[], []]
    for server in servers:
        await shop(server, names, per_second, WARM_UP_S, search, seed=0)
    for turn in range(1, round(seconds / TURN_S) + 1):
        for server, own, times in zip(servers, replies, used, strict=True):
            groups = worker_pids(server), aggregator_pids(server)
            before = np.array(list(map(processor_s, groups)))
            own += await shop(server, names, per_second, TURN_S, search, seed=turn)
            await asyncio.sleep(SETTLE_S)
            times.append(list(map(processor_s, groups)) - before)
    last, delays = await asyncio.gather(
        shop(servers[1], names, per_second, FEEDBACK_S + 2, search, seed=-1),
        feedback_delays(servers[1], names[0], FEEDBACK_S, search),
    )
    for name, server, own, times in zip(("without", "with"), servers, replies, used, strict=True):
        worker, aggregator = np.sum(times, axis=0) / len(own) * 1000
        own += last if name == "with" else []
        whole = sum(one.status == 200 and not one.body["meta"]["degraded"] for one in own)
        print(
            f"  {name} clicks: {whole:,} of {len(own):,} whole; worker {worker:.2f} ms a search, "
            f"{resident_mb(worker_pids(server)):.0f} MB; aggregator {aggregator:.2f} ms, "
            f"{resident_mb(aggregator_pids(server)):.0f} MB"
        )
    plain, learning = np.array(used)[:, :, 0]
    added = (learning - plain) / plain.mean()
    error = 2 * added.std(ddof=1) / len(added) ** 0.5
    print(f"  the stage adds {added.mean():.1%} ± {error:.1%} to the worker's processor time")
    print(f"  feedback took effect within {max(delays):.2f} s, in {len(delays)} tries")


def restart(server, names, search):
    def orders():
        bodies = [search(query, private=True) for query in (1, 2)]
        return [
            ids(server.post("/v1/rank", body, name).json()) for name in names for body in bodies
        ]

    time.sleep(2)
    before = orders()
    server.kill()
    server.start()
    began = time.monotonic()
    same = sum(old == new for old, new in zip(before, orders(), strict=True))
    took = time.monotonic() - began
    print(
        f"  restarted: its first {len(before)} answers took {took:.1f} s, and {same} were the same"
    )


@app.default
def main(
    *,
    database: tuple[str, ...] = DATABASES,
    tenants: int = 200,
    history: int = 2000,
    per_second: float = 200,
    seconds: float = 60,
    candidates: int = 100,
    words: int = 10,
    vendor_ms: float = 80,
):
    """`history` is the number of earlier searches of each tenant, and `words` each item's text."""
    names = [f"shop{number}" for number in range(tenants)]
    searches = partial(search, candidates=candidates, texts=made_up_texts(1000, words))

    async def fill(opened, learners):
        scopes = {(name, None): 30 * DAY_S for name in learners}
        await opened.run(lambda connection: want_scopes(connection, scopes))
        await MadeUpLog(names, tenants * history, QUERIES).write(opened)
        took = await aggregate_all(opened)
        print(f"  aggregated {tenants * history:,} earlier searches in {took:.0f} s")

    for kind in database:
        print(f"{kind}: {tenants} tenants, {per_second:g} searches a second of {candidates} items")
        with ExitStack() as stack:
            vendor, servers = stack.enter_context(VendorProcess()), []
            vendor.behave(delay_s=vendor_ms / 1000)
            for stages in ([SCORE], [SCORE, CLICKS]):
                url, settings, env = stack.enter_context(database_of(kind))
                settings["providers"] = {"jina": vendor.settings("jina", api_key_env="KEY_SHOP0")}
                policies = {
                    one: policy(*stages, api_keys_env=f"KEY_{one.upper()}") for one in names
                }
                server = Server(
                    settings, policies, env=env | {f"KEY_{one.upper()}": one for one in names}
                )
                learners = names if CLICKS in stages else []
                with_database(server.data, url, partial(fill, learners=learners))
                servers.append(server)
            for server in servers:
                stack.enter_context(server)
            asyncio.run(load(servers, names, per_second, seconds, searches))
            restart(servers[1], names, searches)


if __name__ == "__main__":
    app()
