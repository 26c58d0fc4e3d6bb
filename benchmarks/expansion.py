"""Query expansion on simulated sessions: what it finds, what it costs, and what `expand` gains.

python -m benchmarks.expansion planted [--events 1000000] [--intents 500]
python -m benchmarks.expansion training [--events 1000000] [--intents 200000] [--log]
python -m benchmarks.expansion scoring esci.jsonl
"""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import groupby
from pathlib import Path
from statistics import fmean, quantiles

from cyclopts import App
from sqlalchemy import insert

from benchmarks.datasets import mean_ndcg, read_queries, texts_of
from gateway.storage.database import Database
from gateway.storage.log_entries import LogEntry, pack, to_row
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.tables import feedback, requests
from gateway.training.expansion.events import SearchEvent
from gateway.training.expansion.sessions import split_sessions
from gateway.training.expansion.trainer import train
from policies.expansion.model import ExpansionModel
from tests.search_sessions import PLANTED, hits, made_up_word, misspelt, simulate, write_sessions
from tests.shop import opened, policy

app = App()
CLICK_CHANCES = 0.02, 0.05, 0.1, 0.2
# A child's peak memory starts from its parent's, so a small process stands between them.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "gateway", *sys.argv[1:]], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
seconds = used.ru_utime + used.ru_stime
print(f"{seconds:.0f} s of CPU, {used.ru_maxrss / 1024:.0f} MB", file=sys.stderr)
"""


@app.command
def planted(*, events: int = 1_000_000, intents: int = 500, seed: int = 11):
    """The share of planted queries with one of the same intent among their top three."""
    simulation = simulate(events, intents, seed)
    model = ExpansionModel(train(split_sessions(simulation.events))[0].saved())
    typings = Counter(query for _, query in {(e.user, e.query) for e in simulation.events})
    found = hits(model, simulation)
    parts = {"all": list(found)}
    parts |= {kind: [q for q in found if simulation.kinds[q] == kind] for kind in PLANTED}
    for least, most in ((1, 1), (2, 4), (5, 19), (20, events)):
        parts[f"typed by {least} to {most}"] = [q for q in found if least <= typings[q] <= most]
    for name, queries in parts.items():
        if queries:
            print(f"{name}: {fmean(found[query] for query in queries):.1%} of {len(queries):,}")
    same = [
        simulation.intents[one.query] == simulation.intents[query]
        for query in found
        for one in model.expand(query)[:3]
    ]
    print(f"top-three expansions of the same intent: {fmean(same):.1%}")


def fill_log(folder, events):
    def rows(connection):
        pseudonyms, ends = Pseudonyms.load(connection), time.time() + 86_400
        searches, clicks = [], []
        for number, (_, its) in enumerate(groupby(events, lambda e: (e.user, e.query))):
            its = list(its)
            products = [event.product for event in its if event.product]
            ids = [*products, *(f"other-{rank}" for rank in range(20))]
            entry = LogEntry(
                request_id=str(number), tenant="default", time=its[0].time, retention_days=1,
                pipeline="default", policy_version="", query=its[0].query, ids=ids,
                locale=its[0].locale, user_id=its[0].user,
            )  # fmt: skip
            searches.append(to_row(pack(entry), pseudonyms) | {"expires": ends})
            click = {"tenant": "default", "request_id": str(number), "type": "click"}
            click |= {"time": entry.time, "received": entry.time, "expires": ends}
            clicks += [click | {"item_id": product} for product in products]
            if len(clicks) > 10_000:
                connection.execute(insert(requests), searches)
                connection.execute(insert(feedback), clicks)
                searches, clicks = [], []
        for table, rest in ((requests, searches), (feedback, clicks)):
            if rest:
                connection.execute(insert(table), rest)

    asyncio.run(Database(folder).run(rows, timeout_s=3600))


@app.command
def training(*, events: int = 1_000_000, intents: int = 200_000, log: bool = False):
    """Time and memory of `train expansion`, and then of look-ups in its model."""
    simulation = simulate(events, intents)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if log:
            fill_log(folder, simulation.events)
        else:
            write_sessions(folder / "sessions.csv", simulation.events)
        source = ["--data", folder] if log else [folder / "sessions.csv"]
        command = ["train", "expansion", *source, "--out", folder / "model", "--json"]
        started = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command])
        print(f"{time.perf_counter() - started:.0f} s in all: {json.loads(printed)}")
        saved = (folder / "model").read_bytes()
    started = time.process_time()
    model = ExpansionModel(saved)
    print(f"{len(saved) / 2**20:.0f} MB, loaded in {(time.process_time() - started) * 1000:.0f} ms")
    chance = random.Random(0)
    known = chance.sample([query for query in simulation.intents if model.expand(query)], 2000)
    unseen = [f"{made_up_word(chance)} {query}" for query in known]
    mistyped = [misspelt(query, chance) for query in known]
    for name, queries in {"known": known, "mistyped": mistyped, "unseen": unseen}.items():
        spent = []
        for query in queries:
            started = time.thread_time()
            model.expand(query, "en-GB")
            spent.append((time.thread_time() - started) * 1e6)
        median, p99 = quantiles(spent, n=100)[49::49]
        print(f"{name}: median {median:.0f} µs of CPU, p99 {p99:.0f} µs")


def wordings_of(query, chance):
    """The real query, and two with its longest word changed."""
    text = query["query"].lower()
    longest = max(text.split(), key=len)
    return {
        "ordinary": text,
        "slang": text.replace(longest, made_up_word(chance)),
        "misspelt": text.replace(longest, misspelt(longest.ljust(3, "s"), chance)),
    }


def labelled_sessions(queries, wordings, chance):
    """Clicks follow the labels. Narrower, reworded and broader queries get such clicks too."""
    for query, its in zip(queries, wordings, strict=True):
        titles = [word for title in texts_of(query, "title") for word in title.split()[:6]]
        own = its["ordinary"].split()
        related = [f"{its['ordinary']} {word}" for word in chance.sample(titles, 2)]
        related += [
            its["ordinary"].replace(chance.choice(own), word) for word in chance.sample(titles, 2)
        ]
        related.append(own[-1])
        for text in [its["ordinary"]] * 100 + related * 20 + [its["slang"], its["misspelt"]] * 10:
            user = str(chance.random())
            for candidate in chance.sample(query["candidates"], 10):
                if chance.random() < CLICK_CHANCES[candidate["label"]]:
                    yield SearchEvent(user, "", 0, "", text, str(candidate["id"]))


@app.command
async def scoring(path: Path):
    """nDCG@10 of the local model on titles, without and with `expand`."""
    queries, chance = read_queries(path), random.Random(0)
    wordings = [wordings_of(query, chance) for query in queries]
    model, _ = train(split_sessions(labelled_sessions(queries, wordings, chance)))
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "model").write_bytes(model.saved())
        tenant = policy(expansion={"model": f"{scratch}/model"})
        stage = {"type": "score", "providers": ["local"], "fields": ["title"]}
        tenant["pipelines"] |= {str(n): {"stages": [stage | {"expand": n}]} for n in (0, 1, 3)}
        async with opened(Path(scratch), tenant) as shop:
            for kind in wordings[0]:
                for most in "013":
                    orders = []
                    for query, its in zip(queries, wordings, strict=True):
                        titles = [{"title": title} for title in texts_of(query, "title")]
                        answer = await shop.rank(its[kind], titles, pipeline=most)
                        assert not answer["meta"]["degraded"], answer["meta"]
                        orders.append([result["index"] for result in answer["results"]])
                    print(f"{kind}, expand {most}: {mean_ndcg(queries, orders):.4f}", flush=True)


if __name__ == "__main__":
    app()
