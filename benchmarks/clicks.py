"""What the `clicks` stage learns from simulated shoppers, and what it costs.

python -m benchmarks.clicks learn esci.jsonl     # The stage and its statistics, in process.
python -m benchmarks.clicks served esci.jsonl    # A real server, with POST /v1/feedback.
python -m benchmarks.clicks speed                # The stage's time.
"""

import asyncio
import itertools
import random
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from statistics import fmean, median

import msgspec
import numpy as np
from cyclopts import App

from benchmarks.datasets import mean_ndcg, order_by, read_queries, texts_of
from benchmarks.shoppers import MODELS, Shoppers, chances_for
from gateway.clicks.counts import ScopeSummary
from gateway.clicks.keys import scope_key
from gateway.clicks.position_bias import PositionBias
from gateway.storage.database import Database
from policies.items.ranking import Item
from policies.request.search import SearchRequest, User
from policies.run.context import RunContext, Services
from policies.stages.clicks import Clicks
from tests.gateway.clicks.support import cached_rows, working
from tests.gateway.storage.support import click, entry
from tests.server import Server
from tests.shop import opened, policy

SHOWN = 10
FIRST_SEARCHES = 10
LAST_SEARCHES = 10
SCORE = {"type": "score", "providers": ["local"], "fields": ["title"]}

app = App(help=__doc__)


def candidates_of(query):
    return [{"id": index, "title": title} for index, title in enumerate(texts_of(query, "title"))]


async def with_scores(queries):
    """Gives each query `scored`: the local model's order, as pairs of position and relevance."""
    with tempfile.TemporaryDirectory() as folder:
        async with opened(Path(folder), policy(SCORE, deadline_ms=600_000)) as shop:
            for query in queries:
                results = (await shop.rank(query["query"], candidates_of(query)))["results"]
                query["scored"] = [(result["index"], result["relevance"]) for result in results]
    return queries


async def run_stage(stage, statistics, search, ranking):
    context = RunContext(search, ranking, "shop", "default", Services({}, None, statistics))
    return await stage.run(ranking, context)


class InProcess:
    """The real stage, log and counts, with no HTTP and no scoring."""

    def __init__(self, worker, **settings):
        self.worker, self.stage = worker, Clicks(type="clicks", **settings)
        self._events = []

    async def rank(self, query, session):
        ranking = [
            Item(index, index, {}, score=score, relevance=score) for index, score in query["scored"]
        ]
        search = SearchRequest(query=query["query"], user=User(session_id=session))
        ranked = await run_stage(self.stage, self.worker.statistics, search, ranking)
        return [item.id for item in ranked]

    def report(self, query, session, shown, clicked):
        self.worker.log.add(entry(session, query=query["query"], ids=shown, session_id=session))
        self._events += [click(session, id=shown[place]) for place in clicked]

    async def learn(self):
        await self.worker.log.flush()
        await self.worker.feedback.add("acme", self._events, 30)
        self._events = []
        await self.worker.catch_up()

    async def position_bias(self):
        (row,) = await cached_rows(self.worker.learning.cache, "acme", [scope_key("acme", None)])
        return PositionBias(np.array(msgspec.msgpack.decode(row, type=ScopeSummary).bias))


@asynccontextmanager
async def in_process(**settings):
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder))
        async with working(database, serving=True) as worker:
            await worker.catch_up()
            yield InProcess(worker, **settings)
        await database.close()


class RawClickRate:
    """Clicks over impressions, with ties in the model's order. An item never shown has 0."""

    def __init__(self):
        self._shown, self._clicked = Counter(), Counter()

    async def rank(self, query, session):
        keys = [(query["id"], index) for index, _ in query["scored"]]
        rates = [self._clicked[key] / (self._shown[key] or 1) for key in keys]
        return [keys[place][1] for place in order_by(rates)]

    def report(self, query, session, shown, clicked):
        self._shown.update((query["id"], index) for index in shown)
        self._clicked.update((query["id"], shown[place]) for place in clicked)

    async def learn(self):
        pass


class OverHttp:
    def __init__(self, server):
        self._server = server
        self._events, self._learned_at = [], 0

    async def rank(self, query, session):
        user = {"session_id": session}
        self._answer = self._server.rank(
            query["query"], candidates_of(query), top_n=SHOWN, user=user
        )
        return [result["id"] for result in self._answer["results"]]

    def report(self, query, session, shown, clicked):
        click = {"request_id": self._answer["request_id"], "type": "click"}
        self._events += [click | {"id": shown[place]} for place in clicked]

    async def learn(self):
        self._server.post("/v1/feedback", {"events": self._events}).raise_for_status()
        self._events = []
        await asyncio.sleep(self._learned_at + 0.8 - time.monotonic())  # The server lags a round.
        self._learned_at = time.monotonic()


async def simulate(ranker, queries, model, searches, seed, rate=1.0, spread=0.0):
    """The mean nDCG@10 that was served in each round of one search a query."""
    labels = [[candidate["label"] for candidate in query["candidates"]] for query in queries]
    shoppers = Shoppers(model, chances_for(max(map(max, labels)), rate), seed)
    luck = random.Random(f"keenness {seed}")
    keenness = [luck.lognormvariate(-(spread**2) / 2, spread) for _ in queries]
    history = []
    for search in range(searches):
        pages = []
        for number, query in enumerate(queries):
            session = f"{seed}-{search}-{number}"
            shown = (await ranker.rank(query, session))[:SHOWN]
            page_labels = [labels[number][index] for index in shown]
            clicked = shoppers.clicks(page_labels, keenness=keenness[number])
            ranker.report(query, session, shown, clicked)
            pages.append(shown)
        await ranker.learn()
        history.append(mean_ndcg(queries, pages))
    return history


def print_heading(queries):
    start = mean_ndcg(queries, [[index for index, _ in query["scored"]] for query in queries])
    best = [order_by([each["label"] for each in query["candidates"]]) for query in queries]
    ideal = mean_ndcg(queries, best)
    print(f"{len(queries)} queries; nDCG@10 of the model {start:.3f}, ideal {ideal:.3f}")
    print("shoppers  ranker    nDCG@10  gap closed (range over seeds)  first 10 searches")
    return start, ideal


def print_row(model, name, histories, start, ideal):
    ends = [fmean(history[-LAST_SEARCHES:]) for history in histories]
    closed = [(end - start) / (ideal - start) for end in ends]
    first = fmean(fmean(history[:FIRST_SEARCHES]) for history in histories) - start
    share = f"{fmean(closed):.0%} ({min(closed):.0%} to {max(closed):.0%})"
    print(f"{model:9} {name:9} {fmean(ends):.3f}    {share:30} {first:+.3f}", flush=True)


RANKERS = {
    "thompson": in_process,
    "wilson": lambda: in_process(method="wilson"),
    "raw": lambda: nullcontext(RawClickRate()),
}


@app.command
async def learn(
    file: Path,
    *,
    queries: int | None = None,
    searches: int = 200,
    seeds: int = 3,
    rate: float = 1.0,
    spread: float = 0.0,
    rankers: tuple[str, ...] = tuple(RANKERS),
):
    """`rate` scales every click chance; `spread` varies it by query, as a log-normal's sigma."""
    scored = await with_scores(read_queries(file, queries))
    bounds = print_heading(scored)
    for model, name in itertools.product(MODELS, rankers):
        histories = []
        for seed in range(seeds):
            async with RANKERS[name]() as ranker:
                histories.append(
                    await simulate(ranker, scored, model, searches, seed, rate, spread)
                )
        print_row(model, name, histories, *bounds)


@app.command
async def served(file: Path, *, queries: int = 100, searches: int = 200, model: str = "position"):
    """The same shoppers through a real server and in process."""
    scored = await with_scores(read_queries(file, queries))
    bounds = print_heading(scored)
    with Server(None, {"shop": policy(SCORE, {"type": "clicks"})}) as server:
        async with in_process() as learner:
            for name, ranker in {"server": OverHttp(server), "thompson": learner}.items():
                history = await simulate(ranker, scored, model, searches, seed=0)
                print_row(model, name, [history], *bounds)


@app.command
async def speed():
    """The stage's time with evidence on the first 50 items."""
    async with in_process() as learner:
        for number in range(1000):
            learner.report({"query": "lamp"}, str(number), list(range(50)), [number % 50])
        await learner.learn()
        search = SearchRequest(query="lamp", user=User(session_id="s"))
        for size in (10, 100, 1000):
            times = []
            for _ in range(500):
                ranking = [Item(index, index, {}, score=1 - index / size) for index in range(size)]
                began = time.perf_counter()
                await run_stage(learner.stage, learner.worker.statistics, search, ranking)
                times.append(time.perf_counter() - began)
            print(f"{size} candidates: median {median(times) * 1000:.2f} ms")


if __name__ == "__main__":
    app()
