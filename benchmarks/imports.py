"""What `import` takes, and whether the `clicks` stage learns as much from it as from living.

python -m benchmarks.imports speed                  # A million rows, on both databases.
python -m benchmarks.imports speed --rows 10000000  # For the peak memory.
python -m benchmarks.imports warmed esci.jsonl
"""

import asyncio
import csv
import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import fmean

from cyclopts import App

from benchmarks.clicks import LAST_SEARCHES, InProcess, simulate, with_scores
from benchmarks.datasets import mean_ndcg, read_queries
from benchmarks.made_up_log import (
    CLICKED_SHARE,
    DATABASES,
    PAGE,
    SEARCHES_PER_USER,
    database_of,
    product_ids,
    zipf,
)
from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from tests.gateway.clicks.support import working
from tests.server import COMMAND, write_config

POLICY = {"pipelines": {"default": {"stages": [{"type": "clicks"}]}}}
HEADER = "search_id", "time", "query", "id", "position", "click", "session_id"

app = App(help=__doc__)


def made_up_rows(count, days, fields):
    chance, searches, now = random.Random(0), count // PAGE, time.time()
    for number in range(searches):
        at = time.gmtime(now - days * DAY_S * (1 - number / searches))
        query, session = zipf(chance, 50_000), chance.randrange(searches // SEARCHES_PER_USER)
        search = number + 1, time.strftime("%Y-%m-%d %H:%M:%S", at), f"query {query}"
        clicked = chance.random() < CLICKED_SHARE and zipf(chance, PAGE)
        for position, item in enumerate(product_ids(query, PAGE), 1):
            row = *search, item, position, int(position == clicked), f"s{session}"
            yield (*row, f"Product {item}", int(item[4:]) / 100) if fields else row


def save(path, header, rows):
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows(rows)


def run(folder, settings, environment, *arguments):
    """Run a command. Gives what it printed, and its seconds, processor time and peak memory."""
    config = write_config(folder / "config", settings, acme=POLICY)
    command = [*COMMAND, *arguments, "--config", config, "--data", folder / "data", "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, printed
    seconds, processor = time.perf_counter() - began, used.ru_utime + used.ru_stime
    return json.loads(printed), f"{seconds:7.1f} {processor:7.1f} {used.ru_maxrss / 1024:7.0f}"


@app.command
def speed(
    rows: int = 1_000_000, days: int = 365, fields: bool = False, database: list[str] | None = None
):
    """Import a CSV file, export it as Parquet, and import that again.

    Parameters
    ----------
    fields
        Give each row a title and a price.
    """
    print(f"{f'{rows:,} rows':32} seconds     CPU peak MB")
    for kind in database or DATABASES:
        with tempfile.TemporaryDirectory() as name, database_of(kind) as (_, *connection):
            folder = Path(name)
            log, exported = folder / "log.csv", folder / "log.parquet"
            save(log, HEADER + ("title", "price") * fields, made_up_rows(rows, days, fields))
            steps = {
                "import": ("imported", "import", log),
                "export": ("searches", "export", "--out", exported),
                "import the export": ("already_logged", "import", exported),
            }
            for step, (count, *arguments) in steps.items():
                report, figures = run(folder, *connection, *arguments)
                assert report[count] == rows // PAGE, report
                print(f"{kind:11} {step:20} {figures}", flush=True)


class Recording(InProcess):
    """Also keeps what it served, as a shop's own log would."""

    def __init__(self, worker):
        super().__init__(worker)
        self.rows = []

    def report(self, query, session, shown, clicked):
        super().report(query, session, shown, clicked)
        search = session, time.time(), query["query"]
        self.rows += [
            (*search, item, place + 1, int(place in clicked), session)
            for place, item in enumerate(shown)
        ]


@asynccontextmanager
async def stage_on(folder, url):
    database = Database(folder / "data", url)
    async with working(database, serving=True) as worker:
        await worker.catch_up()
        yield Recording(worker)
    await database.close()


async def served_ndcg(stage, queries):
    """The mean nDCG@10 that new sessions get, exploration included."""
    rounds = [[await stage.rank(one, f"new-{n}") for one in queries] for n in range(LAST_SEARCHES)]
    return fmean(mean_ndcg(queries, pages) for pages in rounds)


@app.command
async def warmed(
    file: str, queries: int = 100, searches: int = 200, database: list[str] | None = None
):
    """Simulated shoppers train one stage. Another imports its log into an empty database."""
    judged = await with_scores(read_queries(file, queries))
    print("nDCG@10      cold  lived  imported")
    for kind in database or DATABASES:
        with (
            tempfile.TemporaryDirectory() as first,
            tempfile.TemporaryDirectory() as second,
            database_of(kind) as (url, *connection),
        ):
            async with stage_on(Path(first), None) as stage:
                cold = await served_ndcg(stage, judged)
                await simulate(stage, judged, "position", searches, seed=0)
                lived = await served_ndcg(stage, judged)
            save(log := Path(first) / "log.csv", HEADER, stage.rows)
            await asyncio.to_thread(run, Path(second), *connection, "import", log)
            async with stage_on(Path(second), url) as stage:
                print(f"{kind:11} {cold:.3f}  {lived:.3f}  {await served_ndcg(stage, judged):.3f}")


if __name__ == "__main__":
    app()
