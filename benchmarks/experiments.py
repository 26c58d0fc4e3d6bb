"""Experiments: false winners, searches needed, what a shadow adds, and a long report.

python -m benchmarks.experiments equal [--runs 1000] [--users 2000]
python -m benchmarks.experiments shoppers FILE [--runs 10]
python -m benchmarks.experiments shadow
python -m benchmarks.experiments report [--requests 1000000]
"""

import asyncio
import random
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import msgspec
from cyclopts import App

from benchmarks.datasets import read_queries
from benchmarks.equal_pipelines import SCENARIOS, names_a_winner
from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.shoppers import Shoppers
from gateway.experiments.notes import Note, Work
from gateway.storage.feedback import Event
from gateway.storage.log_entries import Enrolment, Entry
from tests.shop import ids, opened

app = App()

PAGE = 10
LOOK_EVERY_SEARCHES = 50
MOST_SEARCHES = 30_000


def scored_by(provider):
    return {"stages": [{"type": "score", "providers": [provider]}]}


def bodies(requests, seed):
    """Of 50 candidates each. No query comes twice, so no cache helps."""
    texts = made_up_texts(50, 12)
    queries = made_up_texts(requests, 3, seed)
    return [
        msgspec.json.encode({"query": f"{query} {seed} {n}", "candidates": texts, "top_n": PAGE})
        for n, query in enumerate(queries)
    ]


@app.command
def equal(runs: int = 1000, users: int = 2000):
    """How often two equal pipelines ever have a winner, looked at after every 100 users."""
    for name, scenario in SCENARIOS.items():
        winners = sum(names_a_winner(scenario, users, seed) for seed in range(runs))
        print(f"{name}: {winners} of {runs}", flush=True)


@app.command
async def shoppers(file: Path, runs: int = 10):
    """The local model against input order, through the gateway, with labels from 0 to 3."""
    queries = read_queries(file)
    trials = {f"{mode}-{run}": mode for mode in ("split", "interleave") for run in range(runs)}
    policy = {
        "deadline_ms": 600_000,
        "pipelines": {"default": {}, "local": scored_by("local")},
        "experiments": [
            {"name": name, "mode": mode, "variant": "local", "when": f"locale == '{name}'"}
            for name, mode in trials.items()
        ],
    }
    policy["pipelines"]["local"]["stages"][0]["fields"] = ["title"]
    with tempfile.TemporaryDirectory() as folder:
        async with opened(Path(folder), policy) as shop:
            for mode in ("split", "interleave"):
                ends = [await _until_decided(shop, f"{mode}-{n}", queries, n) for n in range(runs)]
                needed = sorted(report.samples for report in ends)
                right = sum(report.verdict == "variant" for report in ends)
                print(f"{mode}: the model won {right} of {runs}, after a median of", end=" ")
                print(f"{median(needed):,.0f} searches: {needed}", flush=True)


async def _until_decided(shop, name, queries, seed):
    """Half of the searches are by a user who has been before."""
    chance, clicking, users = random.Random(name), Shoppers(seed=seed), 0
    while True:
        events = []
        for _ in range(LOOK_EVERY_SEARCHES):
            returning = users and chance.random() < 0.5
            user, users = (chance.randrange(users), users) if returning else (users, users + 1)
            query = chance.choice(queries)
            labels = {one["id"]: one["label"] for one in query["candidates"]}
            sent = [
                {"id": one["id"], "title": one["fields"]["title"]} for one in query["candidates"]
            ]
            answer = await shop.rank(
                query["query"], sent, user={"id": user}, locale=name, top_n=PAGE
            )
            page = ids(answer)
            events += [
                Event(request_id=answer["request_id"], id=page[place], type="click")
                for place in clicking.clicks([labels[item] for item in page])
            ]
        await shop.gateway.feedback.add("shop", events, 30)
        report = await shop.gateway.experiment_report(shop.gateway.tenants.by_name["shop"], name)
        if report.verdict != "undecided" or report.samples >= MOST_SEARCHES:
            return report


@app.command
async def shadow(requests: int = 150, rounds: int = 2):
    """Served latency with and without a shadow at sample 1, in alternating blocks."""
    plain = {"pipelines": {"default": scored_by("lexical"), "new": scored_by("cohere")}}
    experiment = {"name": "try", "mode": "shadow", "variant": "new"}
    tenants = {
        "plain": plain | {"api_keys_env": "PLAIN_KEY"},
        "shadowed": plain | {"api_keys_env": "SHADOWED_KEY", "experiments": [experiment]},
    }
    keys, seeds = {f"{name.upper()}_KEY": name for name in tenants}, count()
    paces = {
        "back to back": lambda client, sent, key: client.in_turn(sent, 1, key),
        "100 a second": lambda client, sent, key: client.at_rate(sent, 100, key),
    }
    with VendorProcess() as vendor:
        settings = {"providers": {"cohere": vendor.settings("cohere")}}
        with Server(settings, tenants, env=keys) as server:
            async with Client(server.url) as client:
                await client.in_turn(bodies(100, next(seeds)), 1, "plain")
                for fault, behaviour in (("2 s", {"delay_s": 2}), ("500", {"mode": "status"})):
                    vendor.behave(**behaviour)
                    for pace, send in paces.items():
                        replies = {name: [] for name in tenants}
                        for _ in range(rounds):
                            sent = bodies(requests, next(seeds))
                            for name in tenants:
                                replies[name] += await send(client, sent, name)
                            await _until_idle(server)
                        _compare(f"{fault}, {pace}", *replies.values())
            report = _report(server, "shadowed")
            print(f"compared {report['samples']}, left out {report['left_out']}")


def _report(server, key=""):
    headers = {"authorization": f"Bearer {key}".strip()}
    return server.client.get("/v1/experiments/try", headers=headers, timeout=600).json()


async def _until_idle(server):
    while _report(server, "shadowed")["pending"]:  # noqa: ASYNC110
        await asyncio.sleep(0.2)


def _compare(title, plain, shadowed):
    changed = sum(ids(a.body) != ids(b.body) for a, b in zip(plain, shadowed, strict=True))
    print(
        f"{title}: without {_latency(plain)}; with {_latency(shadowed)}; {changed} orders changed"
    )


def _latency(replies):
    cuts = quantiles([reply.ms for reply in replies], n=100)
    return f"p50 {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms"


@app.command
async def report(requests: int = 1_000_000, data: Path | None = None):
    """A split's report, and live latency while it is worked out.

    Parameters
    ----------
    data
        Keep the made-up log in this folder. If it is not there yet, only make it.
    """
    policy = {
        "pipelines": {"default": {}, "new": scored_by("lexical")},
        "experiments": [{"name": "try", "mode": "split", "variant": "new", "when": "false"}],
    }
    if data and not data.exists():  # noqa: ASYNC240
        return await _fill(data, policy, requests)
    with tempfile.TemporaryDirectory() as scratch:
        if not data:
            await _fill(data := Path(scratch), policy, requests)
        with Server(None, {"shop": policy}, data=data / "data") as server:
            async with Client(server.url) as client:
                sent = bodies(200, 0)
                await client.in_turn(sent, 1)
                print("before:", _latency(await client.at_rate(sent * 5, 200)))
                began, during = time.monotonic(), []
                asked = asyncio.create_task(asyncio.to_thread(_report, server))
                while not asked.done():
                    during += await client.at_rate(sent, 200)
                print("during:", _latency(during))
                print(f"{asked.result()['samples']:,} samples in {time.monotonic() - began:.0f} s")
    return None


async def _fill(folder, policy, requests):
    """Four searches to a user, and a click on three in ten."""
    chance, now, work = random.Random(0), time.time(), Work(20.0, 0.002, False, 0, 50)
    page = [f"sku-{number}" for number in range(PAGE)]
    async with opened(folder, policy) as shop:
        gateway = shop.gateway
        version = gateway.experiments.contests(gateway.tenants.by_name["shop"])["try"].trial.version
        for batch in range(0, requests, 5000):
            clicks = []
            for number in range(batch, min(batch + 5000, requests)):
                user, request_id = chance.randrange(requests // 4), f"{number:032x}"
                arm = "variant" if user % 2 else "control"
                entry = Entry(
                    request_id=request_id,
                    tenant="shop",
                    time=now - (requests - number) / 100,
                    retention_days=30,
                    pipeline="default",
                    policy_version="1",
                    query="red backpack",
                    ids=page,
                    relevance=[0.5] * PAGE,
                    user_id=user,
                    experiment=Enrolment("try", version, arm, Note(**{arm: work})),
                )
                gateway.request_log.add(entry)
                if chance.random() < 0.3:
                    clicks.append(
                        Event(request_id=request_id, id=chance.choice(page), type="click")
                    )
            await gateway.request_log.flush()
            await gateway.feedback.add("shop", clicks, 30)


if __name__ == "__main__":
    app()
