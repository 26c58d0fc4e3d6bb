"""Deadlines, overload, shared calls and budgets, against upstreams that misbehave on loopback.

python -m benchmarks.faults [faults] [overload] [connections] [sharing] [spend]
"""

import asyncio
import re
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts

DEADLINE_MS = 300
IDLE_S = 6
KEYS = {"BUSY_KEY": "busy", "QUIET_KEY": "quiet"}
_numbers = count()


def search(texts, **rest):
    """A request that the cache has not seen."""
    return {"query": f"red backpack {next(_numbers)}", "candidates": texts, **rest}


def tenant(key_env="BUSY_KEY", **orders):
    pipelines = {
        name: {"stages": [{"type": "score", "providers": order}]} for name, order in orders.items()
    }
    return {"api_keys_env": [key_env], "deadline_ms": DEADLINE_MS, "pipelines": pipelines}


def is_whole(reply, size):
    results = reply.body.get("results", [])
    scores = [result["score"] for result in results]
    indices = sorted(result["index"] for result in results)
    return indices == list(range(size)) and scores == sorted(scores, reverse=True)


def latencies(replies):
    p50, p99, worst = np.percentile([reply.ms for reply in replies], [50, 99, 100])
    return f"median {p50:.0f} ms, 99th percentile {p99:.0f} ms, slowest {worst:.0f} ms"


def degraded(replies):
    return sum(reply.body["meta"]["degraded"] for reply in replies)


def pairs_scored(replies):
    return sum(one["relevance"] is not None for reply in replies for one in reply.body["results"])


def levels(server, vendor):
    tasks = re.search(
        r"^rerank_tasks\S* (\S+)",
        server.client.get("/metrics", headers={"authorization": "Bearer admin"}).text,
        re.M,
    )
    files = len(list(Path(f"/proc/{server.pids[-1]}/fd").iterdir()))
    return (
        f"{vendor.state()['open_connections']} upstream connections, {files} open files, "
        f"{tasks and float(tasks[1])} tasks, {server.resident_mb():.0f} MB"
    )


async def faults(vendor):
    """Half the requests fall back to the local model; the others have only vendors to wait for."""
    providers = {kind: vendor.settings(kind) for kind in ("cohere", "jina", "tei")}
    shop = tenant(default=["cohere", "jina", "local"], hosted=["cohere", "tei"])
    shop["cache"] = {"ttl_s": 0}  # So that what memory gains is a leak.
    texts = made_up_texts(8, words=4)

    async def send(number):
        async with Client(server.url) as client:
            bodies = (search(texts, pipeline=("default", "hosted")[n % 2]) for n in range(number))
            return await client.in_turn(bodies, clients=16, key="busy")

    async def at_rest():
        await asyncio.sleep(IDLE_S)
        return levels(server, vendor)

    gateway = {"providers": providers, "admin_key_env": "ADMIN_KEY"}
    with Server(gateway, {"shop": shop}, env=KEYS | {"ADMIN_KEY": "admin"}) as server:
        await send(1000)
        vendor.behave("status")  # So that every provider has been in use before the first reading.
        await send(200)
        vendor.behave("ok")
        print("  before:", await at_rest())
        # Enough good answers that the breakers seldom spare a request the wait.
        modes = {"ok": 24, "hang": 2, "drip": 2, "reset": 1, "status": 1, "nonsense": 1}
        modes["throttle"] = 0.2
        vendor.behave("mix", mix=modes, retry_after=0.05)
        replies = await send(5000)
        attempts = [one for reply in replies for one in reply.body["meta"]["attempts"]]
        print(f"  {sum(is_whole(reply, 8) for reply in replies)} of 5000 complete and in order")
        print(f"  {latencies(replies)}; {degraded(replies)} degraded")
        print("  attempts:", dict(Counter(one["outcome"] for one in attempts).most_common()))

        vendor.behave("hang", only="cohere")
        await send(200)
        vendor.behave("ok")
        recovered = time.monotonic()
        for _ in range(600):
            if server.rank(**search(texts), key="busy")["meta"]["provider"] == "cohere":
                break
            await asyncio.sleep(0.05)
        print(f"  first provider in use {time.monotonic() - recovered:.1f} s after it recovered")
        print("  after: ", await at_rest())
        for _ in range(2):  # A leak would go on growing.
            vendor.behave("mix", mix=modes, retry_after=0.05)
            await send(5000)
            print("  after 5000 more:", await at_rest())


async def overload(_):
    long, short = made_up_texts(50, words=25), made_up_texts(10, words=8)
    tenants = {"busy": tenant(default=["local"]), "quiet": tenant("QUIET_KEY", default=["local"])}
    with Server({}, tenants, env=KEYS) as server:
        async with Client(server.url) as client:
            calm = await client.in_turn([search(long) for _ in range(60)], 1, "busy")
            capacity = pairs_scored(calm) / sum(reply.ms / 1000 for reply in calm)
            rate, seconds = 10 * capacity / len(long), 10
            began = time.monotonic()
            busy, quiet = await asyncio.gather(
                client.at_rate([search(long) for _ in range(int(rate * seconds))], rate, "busy"),
                client.at_rate([search(short) for _ in range(5 * seconds)], 5, "quiet"),
            )
            scored = pairs_scored([*busy, *quiet]) / (time.monotonic() - began)
    print(f"  unloaded: {capacity:.0f} pairs a second")
    print(f"  at ten times that: {scored:.0f} pairs a second scored ({scored / capacity:.0%})")
    print(f"  busy tenant: {latencies(busy)}; {degraded(busy)} of {len(busy)} degraded")
    print(f"  quiet tenant: {latencies(quiet)}; {degraded(quiet)} of {len(quiet)} degraded")


async def connections(vendor):
    """A slow vendor, and one tenant that wants more connections than there are."""
    patient, texts, seconds = {"deadline_ms": 1500}, made_up_texts(20, 8), 20
    tenants = {
        "busy": tenant(default=["cohere"]) | patient,
        "quiet": tenant("QUIET_KEY", default=["cohere"]) | patient,
    }
    with Server({"providers": {"cohere": vendor.settings("cohere")}}, tenants, env=KEYS) as server:
        vendor.behave(delay_s=1)
        async with Client(server.url) as client:
            busy, quiet = await asyncio.gather(
                client.at_rate([search(texts) for _ in range(200 * seconds)], 200, "busy"),
                client.at_rate([search(texts) for _ in range(10 * seconds)], 10, "quiet"),
            )
    for name, replies in (("busy", busy), ("quiet", quiet)):
        served = [reply for reply in replies if reply.status == 200]
        whole = len(served) - degraded(served)
        print(f"  {name} tenant: {whole} of {len(replies)} whole; {latencies(served)}")
    print(f"  {vendor.state()['calls']['cohere']} upstream calls")


async def sharing(vendor):
    shop = tenant(default=["cohere"]) | {"deadline_ms": 3000}
    with Server(
        {"providers": {"cohere": vendor.settings("cohere")}}, {"shop": shop}, env=KEYS
    ) as server:
        vendor.behave(delay_s=0.1)
        async with Client(server.url) as client:
            replies = await client.in_turn([search(made_up_texts(20, 8))] * 200, 200, "busy")
    calls = vendor.state()["calls"]["cohere"]
    print(f"  200 identical requests at once: {calls} upstream call, {degraded(replies)} degraded")


async def spend(vendor):
    prices = {
        "cohere": ({"per_1k_searches": 2.0}, "searches", 2.0 / 1e3, 1.0),
        "jina": ({"per_1m_tokens": 0.05}, "input_tokens", 0.05 / 1e6, 0.01),
    }
    for kind, (price, unit, unit_usd, budget) in prices.items():
        shop = tenant(default=[kind, "lexical"]) | {"deadline_ms": 5000}
        shop["budget_usd"] = {"month": budget}
        providers = {kind: vendor.settings(kind, price=price)}
        arguments = {"env": KEYS, "args": ["--workers", 2]}
        with Server({"providers": providers}, {"shop": shop}, **arguments) as server:
            async with Client(server.url) as client:
                bodies = [search(made_up_texts(20, 8)) for _ in range(1500)]
                replies = await client.in_turn(bodies, 64, "busy")
            server.stop()
            usage = server.start().client.get("/v1/usage", headers={"authorization": "busy"}).json()
        invoice = vendor.state()["ledger"][kind][unit] * unit_usd
        in_answers = sum(reply.body["meta"]["cost_usd"] for reply in replies)
        print(
            f"  by {unit}, 64 clients, 2 workers, budget ${budget}: vendor ${invoice:.7f}, "
            f"answers ${in_answers:.7f}, /v1/usage after a restart ${usage['cost_usd']:.7f}; "
            f"{degraded(replies)} of {len(replies)} fell back"
        )


async def main(chosen):
    with VendorProcess() as vendor:
        for scenario in (faults, overload, connections, sharing, spend):
            if not chosen or scenario.__name__ in chosen:
                print(scenario.__name__)
                vendor.reset()
                await scenario(vendor)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
