"""Experiments: false winners, searches needed, what a shadow adds, and the cost of the sums.

python -m benchmarks.experiments equal [--runs 1000] [--users 2000]
python -m benchmarks.experiments shoppers FILE interleave|split [--runs 5]
python -m benchmarks.experiments shadow
python -m benchmarks.experiments sums [--requests 200000] [--attributes 0]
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
from benchmarks.equal_pipelines import SCENARIOS, Scorecard, names_a_winner
from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.shoppers import Shoppers
from gateway.aggregation.aggregator import commit, prepare
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.experiments.exposure import ExposureDetail, RunCost
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.analysis import experiment_report
from gateway.reports.experiments.sums.aggregate import aggregate_experiments
from gateway.reports.experiments.sums.outcomes import split_page
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.database import Database
from gateway.storage.feedback import FeedbackEvent, FeedbackStore
from gateway.storage.log_entries import LogEntry, LoggedExposure
from gateway.storage.request_log import RequestLog
from tests.experiment_oracle import assert_equal_to_log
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
def equal(runs: int = 1000, users: int = 2000, only: str = ""):
    """How often two equal pipelines ever have a winner, looked at after every 100 users."""
    for name, scenario in SCENARIOS.items():
        if only in name:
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
        report = await shop.gateway.reports.experiment(shop.gateway.tenants.by_name["shop"], name)
        if report.verdict != "undecided" or report.samples >= MAX_SEARCHES:
            return report.verdict, report.samples


def _split(pages, seed):
    """An arm always serves the same page for a query, so clicks go straight to the scorecard."""
    chance, clicking = random.Random(f"split-{seed}"), Shoppers(seed=seed)
    visitors, card = _visitors(chance), Scorecard()
    arms = defaultdict(lambda: chance.random() < 0.5)
    while True:
        for user in islice(visitors, 10 * LOOK_EVERY_SEARCHES):
            clicked = clicking.clicks(chance.choice(pages)[arms[user]])
            card.add(user, arms[user], split_page((place, "click", None) for place in clicked))
        [verdict] = card.verdicts("clicks")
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
async def sums(requests: int = 200_000, attributes: int = 0, batch_rows: int = 4000):
    """The processor time that a split's aggregate and its report take, on a month in SQLite."""
    version = ExperimentVersion("shop", "try", "1", "split", "default", "new", metric="revenue")
    spent = Counter()

    def timed(name, work, *arguments):
        began = time.thread_time()
        result = work(*arguments)
        spent[name] += time.thread_time() - began
        return result

    def step(connection):
        progress = read_progress(connection)
        aggregate = partial(timed, "adding up", aggregate_experiments)
        batch = prepare(connection, progress, batch_rows, [aggregate])
        return timed("writing", commit, connection, batch, 1) and progress.is_behind

    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder))
        await _fill(database, version, requests, attributes)
        freeze_start_up_objects()
        while await database.run(step, timeout_s=600):
            pass
        print({name: f"{1e6 * seconds / requests:.1f} µs each" for name, seconds in spent.items()})
        read = partial(experiment_report, tenant="shop", name="try", in_policy=[version])
        database.read_sync(read)
        report = timed("report", database.read_sync, partial(read, by="locale"))
        print(f"The report on {report.users:,} users takes {1000 * spent['report']:.0f} ms.")
        database.read_sync(partial(assert_equal_to_log, report=report))
        print("Its figures equal those recomputed from the log.")
        await database.close()


async def _fill(database, version, requests, attributes):
    """Four searches to a user. Three in ten get a click, and a tenth of those a purchase."""
    chance, now = random.Random(0), time.time()
    page = [f"sku-{number}" for number in range(PAGE)]
    log, feedback = RequestLog(database), FeedbackStore(database)
    await database.start()
    await feedback.start()
    for batch in range(0, requests, 2000):
        events = []
        for number in range(batch, min(batch + 2000, requests)):
            user, request_id = chance.randrange(requests // 4), f"{number:032x}"
            arm = "variant" if user % 2 else "control"
            work = RunCost(round(chance.lognormvariate(3, 0.5), 2), 0.002, False, 0, 50)
            detail = ExposureDetail(shadow=False, **{arm: work})
            entry = LogEntry(
                request_id=request_id,
                tenant="shop",
                time=now - 29 * 86_400 * (1 - number / requests),
                retention_days=30,
                pipeline="default",
                policy_version="1",
                query="red backpack",
                ids=page,
                locale=("en-GB", "de-DE", "nl-NL")[user % 3],
                attributes={f"a{n}": chance.choice("wxyz") for n in range(attributes)},
                user_id=user,
                experiment=LoggedExposure("try", version.digest, arm, detail),
            )
            log.add(entry)
            if chance.random() < 0.3:
                about = {"request_id": request_id, "id": chance.choice(page)}
                events.append(FeedbackEvent(type="click", **about))
                if chance.random() < 0.1:
                    value = chance.lognormvariate(3, 1.2)
                    events.append(FeedbackEvent(type="purchase", value=value, **about))
        await log.flush()
        await feedback.add("shop", events, 30)
    await feedback.close()


if __name__ == "__main__":
    app()
