"""Experiments: false winners, searches needed, what a shadow adds, and a long report.

python -m benchmarks.experiments equal [--runs 1000] [--users 2000]
python -m benchmarks.experiments shoppers FILE interleave|split [--runs 5]
python -m benchmarks.experiments shadow
python -m benchmarks.experiments report [--requests 1000000]
"""

import asyncio
import random
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import median, quantiles
from typing import Literal

import msgspec
from cyclopts import App

from benchmarks.datasets import read_queries
from benchmarks.equal_pipelines import SCENARIOS, names_a_winner
from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.shoppers import Shoppers
from gateway.experiments.exposure import ExposureDetail, RunCost
from gateway.reports.experiments.analysis import experiment_report, to_effect
from gateway.reports.experiments.user_metrics import UserMetrics
from gateway.storage.feedback import FeedbackEvent
from gateway.storage.log_entries import LogEntry, LoggedExposure
from tests.shop import ids, opened

app = App()

PAGE = 10
LOOK_EVERY_SEARCHES = 100
MAX_SEARCHES = 300_000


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
async def shoppers(file: Path, mode: Literal["interleave", "split"], runs: int = 5):
    """The local model against input order, on queries with labels from 0 to 3."""
    queries, names = read_queries(file), [f"interleave-{run}" for run in range(runs)]
    stage = {"type": "score", "providers": ["local"], "fields": ["title"]}
    policy = {
        "deadline_ms": 600_000,
        "pipelines": {"default": {}, "local": {"stages": [stage]}},
        "experiments": [
            {"name": name, "mode": "interleave", "variant": "local", "when": f"locale == '{name}'"}
            for name in names
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        async with opened(Path(folder), policy) as shop:
            if mode == "interleave":
                ends = [await _interleaved(shop, name, queries, n) for n, name in enumerate(names)]
            else:
                pages = [
                    [(await _search(shop, query, pipeline=name))[1] for name in policy["pipelines"]]
                    for query in queries
                ]
                ends = [_split(pages, seed) for seed in range(runs)]
    needed = sorted(searches for _, searches in ends)
    print(f"{Counter(verdict for verdict, _ in ends)}, median {median(needed):,.0f}: {needed}")


def _visitors(chance):
    """Half of the searches are by a user who has been before."""
    users = 0
    while True:
        returning = users and chance.random() < 0.5
        yield chance.randrange(users) if returning else users
        users += not returning


async def _search(shop, query, **rest):
    """The answer, and the labels of its page."""
    labels = {one["id"]: one["label"] for one in query["candidates"]}
    sent = [{"id": one["id"], "title": one["fields"]["title"]} for one in query["candidates"]]
    answer = await shop.rank(query["query"], sent, top_n=PAGE, **rest)
    return answer, [labels[item] for item in ids(answer)]


def _trial(shop, name):
    return shop.gateway.experiments.active_experiments(shop.gateway.tenants.by_name["shop"])[
        name
    ].version


async def _interleaved(shop, name, queries, seed):
    """Every search and click goes through the gateway and its log."""
    chance, clicking = random.Random(name), Shoppers(seed=seed)
    visitors = _visitors(chance)
    while True:
        events = []
        for user in islice(visitors, LOOK_EVERY_SEARCHES):
            query = chance.choice(queries)
            answer, labels = await _search(shop, query, user={"id": user}, locale=name)
            events += [
                FeedbackEvent(request_id=answer["request_id"], id=ids(answer)[place], type="click")
                for place in clicking.clicks(labels)
            ]
        await shop.gateway.feedback.add("shop", events, 30)
        await shop.gateway.request_log.flush()
        report = shop.gateway.database.read_sync(
            partial(experiment_report, version=_trial(shop, name))
        )
        if report.verdict != "undecided" or report.samples >= MAX_SEARCHES:
            return report.verdict, report.samples


def _split(pages, seed):
    """An arm always serves the same page for a query, so clicks go straight to the scorecard."""
    chance, clicking = random.Random(f"split-{seed}"), Shoppers(seed=seed)
    visitors, card = _visitors(chance), UserMetrics(interleaved=False)
    arms = defaultdict(lambda: chance.random() < 0.5)
    while True:
        for user in islice(visitors, 10 * LOOK_EVERY_SEARCHES):
            clicked = clicking.clicks(chance.choice(pages)[arms[user]])
            card.add_split(user, arms[user], [(place, "click", None) for place in clicked])
        verdict = to_effect(card.estimate("clicks")).verdict
        if verdict != "undecided" or card.searches >= MAX_SEARCHES:
            return verdict, card.searches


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
            report = _report(server)
            print(f"compared {report['samples']}, left out {report['left_out']}")


def _report(server):
    headers = {"authorization": "Bearer shadowed"}
    return server.client.get("/v1/experiments/try", headers=headers).json()


async def _until_idle(server):
    while _report(server)["pending"]:  # noqa: ASYNC110
        await asyncio.sleep(0.2)


def _compare(title, plain, shadowed):
    changed = sum(ids(a.body) != ids(b.body) for a, b in zip(plain, shadowed, strict=True))
    print(
        f"{title}: without {_latency(plain)}; with {_latency(shadowed)}; {changed} orders changed"
    )


def _latency(replies):
    times = [reply.ms for reply in replies]
    cuts = quantiles(times, n=100)
    return f"p50 {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms, slowest {max(times):.0f} ms"


@app.command
async def report(requests: int = 1_000_000, data: Path | None = None):
    """Live latency while a split's report, and then the search-quality page, is worked out.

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
                print("no report:", _latency(await client.at_rate(sent * 10, 200)))
                for path in ("/v1/experiments/try", "/console/api/quality?tenant=shop"):
                    began, during = time.monotonic(), []
                    ask = partial(server.client.get, path, timeout=600)
                    asked = asyncio.create_task(asyncio.to_thread(ask))
                    while not asked.done():
                        during += await client.at_rate(sent, 200)
                    asked.result().raise_for_status()
                    print(f"{path}, {time.monotonic() - began:.0f} s:", _latency(during))
    return None


async def _fill(folder, policy, requests):
    """Four searches to a user, and a click on three in ten."""
    chance, now, work = random.Random(0), time.time(), RunCost(20.0, 0.002, False, 0, 50)
    page = [f"sku-{number}" for number in range(PAGE)]
    async with opened(folder, policy) as shop:
        gateway = shop.gateway
        version = _trial(shop, "try").version
        for batch in range(0, requests, 5000):
            clicks = []
            for number in range(batch, min(batch + 5000, requests)):
                user, request_id = chance.randrange(requests // 4), f"{number:032x}"
                arm = "variant" if user % 2 else "control"
                entry = LogEntry(
                    request_id=request_id,
                    tenant="shop",
                    time=now - (requests - number) / 100,
                    retention_days=30,
                    pipeline="default",
                    policy_version="1",
                    query="red backpack",
                    ids=page,
                    user_id=user,
                    experiment=LoggedExposure("try", version, arm, ExposureDetail(**{arm: work})),
                )
                gateway.request_log.add(entry)
                if chance.random() < 0.3:
                    clicks.append(
                        FeedbackEvent(request_id=request_id, id=chance.choice(page), type="click")
                    )
            await gateway.request_log.flush()
            await gateway.feedback.add("shop", clicks, 30)


if __name__ == "__main__":
    app()
