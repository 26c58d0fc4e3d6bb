"""How long `train ltr` takes on a large log, and how long the `ltr` stage takes.

python -m benchmarks.ltr log FOLDER [--events N]   Write a log of simulated shoppers.
python -m benchmarks.ltr train FOLDER              Time the command, and check its model.
python -m benchmarks.ltr stage FOLDER              Time the stage with that model.
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.shoppers import Shoppers, chances_for
from gateway.reports.measures import ndcg
from gateway.runtime import offline_gateway
from gateway.serving.request_logging import log_entry
from gateway.storage.database import Database
from gateway.storage.log_entries import pack, to_row
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.tables import feedback, requests
from gateway.tenants.config.loading import load_config
from policies.ltr.features import FeatureExtractor
from policies.ltr.inputs import feature_inputs
from policies.ranker import RankCall, run_pipeline
from policies.request.rank_request import RankRequest
from tests.server import COMMAND, write_config

QUERIES = 2000
CANDIDATES = 50
SHOWN = 10
CAPTURED = 0.2
BATCH = 10_000
WORDS = [f"word{number}" for number in range(60)]
SCORE = {"type": "score", "providers": ["lexical"], "fields": ["title"]}
LTR = {"type": "ltr", "model": "../model.json"}


def search(chance, size):
    """A request, and its labels: they rise with matching words, rating and a favoured brand."""
    query, candidates, labels = chance.sample(WORDS, 2), [], []
    for number in range(size):
        title = chance.sample(WORDS, 6) + query[: chance.randint(0, 2)]
        fields = {
            "title": " ".join(title),
            "description": " ".join(chance.choices(WORDS, k=25)),
            "brand": f"brand{chance.randrange(10)}",
            "colour": f"colour{chance.randrange(8)}",
            "price": round(chance.lognormvariate(3, 1), 2),
            "rating": round(chance.uniform(1, 5), 1),
            "reviews": chance.randrange(5000),
        }
        candidates.append({"id": f"sku{number}", "fields": fields})
        merits = set(query) <= set(title), fields["rating"] > 4, fields["brand"] == "brand0"
        labels.append(sum(merits))
    body = {"query": " ".join(query), "candidates": candidates, "top_n": SHOWN}
    return RankRequest.model_validate(body), labels


def shop(folder, *stages):
    policy = {"log": {"capture": 1}, "pipelines": {"default": {"stages": stages}}}
    write_config(folder / "config", shop=policy)
    return offline_gateway(load_config(folder / "config"), folder / "data")


async def write_log(folder, events):
    """Each query is ranked once, and its row of the log is copied for each further search."""
    chance, shoppers = random.Random(0), Shoppers(chances=chances_for(3, scale=5))
    async with shop(folder, SCORE) as (gateway, tenant):
        pseudonyms, pages = await gateway.database.run(Pseudonyms.load), []
        for _ in range(QUERIES):
            request, labels = search(chance, CANDIDATES)
            run = await run_pipeline(RankCall(tenant, request), "default")
            row = to_row(pack(await log_entry(run, run.response())), pseudonyms)
            pages.append((row, run.page, [labels[item.index] for item in run.page]))
    database, searches, began = Database(folder / "data"), 0, time.time() - 86_400
    while events > 0:
        rows, clicks = [], []
        for row, page, labels in chance.choices(pages, k=BATCH):
            searches += 1
            own = {"request_id": f"{searches:012}", "time": began + searches / 100}
            whole = {} if chance.random() < CAPTURED else {"capture": None, "features": None}
            rows.append(row | own | whole)
            own |= {"tenant": "shop", "received": own["time"], "expires": row["expires"]}
            for place in shoppers.clicks(labels):
                clicks.append(own | {"item_id": page[place].id, "type": "click"})
        await database.run(partial(_insert, rows=rows, clicks=clicks[:events]), timeout_s=600)
        events -= len(clicks)
    print(f"{searches:,} searches of {CANDIDATES} candidates, {CAPTURED:.0%} of them captured")


def _insert(connection, rows, clicks):
    connection.execute(requests.insert(), rows)
    connection.execute(feedback.insert(), clicks)


async def train(folder):
    options = ["--config", folder / "config", "--data", folder / "data", "--json", "--force"]
    command = [*COMMAND, "train", "ltr", "--out", folder / "config/model.json", *options]
    began = time.monotonic()
    about = json.loads(await asyncio.to_thread(subprocess.check_output, command))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{time.monotonic() - began:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
        f"{usage.ru_maxrss / 1024:.0f} MB, from {about['searches']:,} searches"
    )
    for stages in ([SCORE], [SCORE, LTR]):
        chance, values = random.Random(1), []
        async with shop(folder / "trial", *_with_model_in(folder, stages)) as (_, tenant):
            for request, labels in (search(chance, CANDIDATES) for _ in range(200)):
                run = await run_pipeline(RankCall(tenant, request), "default")
                values.append(ndcg([labels[item.index] for item in run.page], labels))
        print(f"{stages[-1]['type']}: true nDCG@10 on new queries {statistics.fmean(values):.3f}")


def _with_model_in(folder, stages):
    model = str(folder.resolve() / "config/model.json")
    return [stage | {"model": model} if stage is LTR else stage for stage in stages]


async def time_stage(folder):
    """In processor time, which other programs on the machine do not add to."""
    async with shop(folder / "trial", *_with_model_in(folder, [SCORE, LTR])) as (_, tenant):
        stage = tenant.policy.pipelines["default"].stages[-1]
        matching = FeatureExtractor([one for one in stage.model.features if one.kind == "text"])
        print(f"{len(stage.model.features)} features")
        for size in (10, 100, 1000):
            chance, whole, text, capture = random.Random(2), [], [], []
            for request, _ in (search(chance, size) for _ in range(min(200, 20_000 // size))):
                run = await run_pipeline(RankCall(tenant, request), "default")
                ranking, scores = run.state.history[1]
                run.state.stage_scores = dict(scores)
                times = [time.thread_time()]
                await stage.run(ranking, run.context)
                times.append(time.thread_time())
                inputs = await feature_inputs(ranking, scores, run.context)
                times.append(time.thread_time())
                matching.matrix(inputs)
                times.append(time.thread_time())
                for durations, start, end in zip(
                    (whole, capture, text), times, times[1:], strict=False
                ):
                    durations.append((end - start) * 1000)
            total, matches, observing = map(statistics.median, (whole, text, capture))
            print(
                f"{size:>5} candidates: {total:.2f} ms, {total - matches:.2f} ms without field "
                f"matching; {observing:.2f} ms to note a captured request's features"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["log", "train", "stage"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    parts = {"log": partial(write_log, events=arguments.events), "train": train}
    asyncio.run(parts.get(arguments.part, time_stage)(arguments.folder))
