"""What the `clicks` stage learns from simulated shoppers, and what it costs.

python -m benchmarks.clicks learn esci.jsonl     # The stage and its statistics, in process.
python -m benchmarks.clicks served esci.jsonl    # A real server, with POST /v1/feedback.
python -m benchmarks.clicks speed                # The stage's time.
python -m benchmarks.clicks log                  # Reading a long log.
"""

import asyncio
import itertools
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean, median

from cyclopts import App

from benchmarks.datasets import mean_ndcg, order_by, read_queries, texts_of
from benchmarks.shoppers import MODELS, Shoppers, chances_for
from gateway.clicks.impressions import ShownPage
from gateway.clicks.learning import ClickLearning
from gateway.clicks.reactions import Reaction
from gateway.clicks.statistics import ClickStore
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage.database import Database
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from policies.items.ranking import Item
from policies.policy import Policy
from policies.request.search import SearchRequest, User
from policies.run.context import RunContext, Services
from policies.stages.clicks import Clicks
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
    """The real stage and statistics, given what the log would have held."""

    def __init__(self, **settings):
        self.stage = Clicks(type="clicks", **settings)
        self.statistics = ClickStore()
        self._numbers = itertools.count(1)
        self._pages, self._responses = [], []

    async def rank(self, query, session):
        ranking = [
            Item(index, index, {}, score=score, relevance=score) for index, score in query["scored"]
        ]
        search = SearchRequest(query=query["query"], user=User(session_id=session))
        return [item.id for item in await run_stage(self.stage, self.statistics, search, ranking)]

    def report(self, query, session, shown, clicked):
        who = None, None, session
        where = 0, len(shown), "{}", json.dumps(shown)
        page = ShownPage(next(self._numbers), time.time(), query["query"], *who, *where)
        self._pages.append(page)
        self._responses += [page.match(str(shown[at]), Reaction.CLICK) for at in clicked]

    async def learn(self):
        if self._responses:
            self.statistics.count_pages(self._pages)
            self.statistics.count_reactions(self._responses)
            self._pages, self._responses = [], []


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
        await asyncio.sleep(self._learned_at + 0.5 - time.monotonic())  # The server lags a round.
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
    "thompson": InProcess,
    "wilson": lambda: InProcess(method="wilson"),
    "raw": RawClickRate,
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
        histories = [
            await simulate(RANKERS[name](), scored, model, searches, seed, rate, spread)
            for seed in range(seeds)
        ]
        print_row(model, name, histories, *bounds)


@app.command
async def served(file: Path, *, queries: int = 100, searches: int = 200, model: str = "position"):
    """The same shoppers through a real server and in process."""
    scored = await with_scores(read_queries(file, queries))
    bounds = print_heading(scored)
    with Server(None, {"shop": policy(SCORE, {"type": "clicks"})}) as server:
        for name, ranker in {"server": OverHttp(server), "thompson": InProcess()}.items():
            history = await simulate(ranker, scored, model, searches, seed=0)
            print_row(model, name, [history], *bounds)


@app.command
async def speed():
    """The stage's time with evidence on every item, and a full table."""
    learner = InProcess()
    for number in range(16_000):
        learner.report({"query": f"query {number}"}, str(number), list(range(50)), [number % 50])
        if number % 1000 == 999:
            await learner.learn()
    search = SearchRequest(query="query 15999", user=User(session_id="s"))
    for size in (10, 100, 1000):
        times = []
        for _ in range(500):
            ranking = [Item(index, index, {}, score=1 - index / size) for index in range(size)]
            began = time.perf_counter()
            await run_stage(learner.stage, learner.statistics, search, ranking)
            times.append(time.perf_counter() - began)
        print(f"{size} candidates: median {median(times) * 1000:.2f} ms")


@app.command
async def log(*, searches: int = 100_000):
    """Rebuilding the statistics, and the report, on an SQLite log with a click on every search."""
    with tempfile.TemporaryDirectory() as folder:
        database = Database.at(Path(folder))
        requests, feedback = RequestLog(database), FeedbackStore(database)
        await feedback.start()
        for first in range(0, searches, 5000):
            numbers = range(first, min(first + 5000, searches))
            for n in numbers:
                page = {"ids": list("abcdefghij"), "query": f"query {n % 5000}", "user_id": n // 3}
                requests.add(entry(str(n), **page))
            await requests.flush()
            await feedback.add("acme", [click(str(n)) for n in numbers], 30)
        await feedback.close()

        learning = ClickLearning(database)
        statistics = learning.statistics_for("acme", Policy(**policy({"type": "clicks"})))
        freeze_start_up_objects()
        began, rebuild, pause = time.perf_counter(), asyncio.create_task(learning.catch_up()), 0
        while not rebuild.done():
            due = time.perf_counter() + 0.002
            await asyncio.sleep(0.002)
            pause = max(pause, time.perf_counter() - due)
        await rebuild
        clicks = statistics.evidence(SearchRequest(query="query 0"), ["a"])[0].clicks
        took = time.perf_counter() - began
        print(f"rebuild: {took:.1f} s; {clicks:.0f} of {searches // 5000} clicks on one item")
        print(f"the event loop's longest pause meanwhile: {pause * 1000:.0f} ms")
        began = time.perf_counter()
        await database.report(lambda connection: search_quality(connection, "acme", by="locale"))
        print(f"report: {time.perf_counter() - began:.1f} s")
        await database.close()


if __name__ == "__main__":
    app()
