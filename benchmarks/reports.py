"""Reports and console pages on a log of one million searches, and on one of ten million.

python -m benchmarks.reports fill FOLDER [--database sqlite] [--searches 1000000]   # Takes long.
python -m benchmarks.reports time FOLDER    # Each report, through HTTP.
python -m benchmarks.reports pages FOLDER   # Each page of the console, in Chromium.
python -m benchmarks.reports check FOLDER   # The figures, against those recomputed from the log.

Every search is in a split test. PostgreSQL's log and aggregates are a copy of SQLite's, to save
time; benchmarks.failover and benchmarks.click_tenants aggregate in PostgreSQL itself.
The folder needs about 1 GB for each million in SQLite, and 1.2 in PostgreSQL.
"""

import itertools
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import httpx
from cyclopts import App

from benchmarks.harness import Server
from benchmarks.made_up_log import (
    DATABASES,
    MadeUpLog,
    aggregate_all,
    copy_to_postgresql,
    settings_for,
    with_database,
)
from gateway.experiments.exposure import ExposureDetail, RunCost
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.analysis import experiment_report
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.database import Database
from gateway.storage.log_entries import LoggedExposure
from gateway.tenants.config.loading import load_config
from tests.browser import chromium
from tests.experiment_oracle import assert_equal_to_log
from tests.gateway.reports.quality_oracle import comparable, recomputed
from tests.server import write_config
from tests.services import Postgres

SIZES = (1_000_000, 10_000_000)
POLICY = {
    "pipelines": {
        "default": {"stages": [{"type": "score", "providers": ["lexical"]}]},
        "plain": {"stages": []},
    },
    "experiments": [{"name": "test", "mode": "split", "variant": "plain"}],
}
QUERY = {"query": "query 1"}
"""The commonest."""
# Every call that the console's pages make on loading, and `/v1/usage`. Those with a body are POSTs.
PATHS = {
    "/v1/usage": None,
    "/v1/experiments": None,
    "/v1/experiments/test": None,
    "/v1/experiments/test?by=locale": None,
    "/console/api/overview": None,
    "/console/api/health": None,
    "/console/api/versions": None,
    "/console/api/traffic?days=1": None,
    "/console/api/traffic?days=90": None,
    "/console/api/quality": None,
    "/console/api/quality?by=locale": None,
    "/console/api/query": QUERY,
    "/console/api/query?by=locale": QUERY | {"by": "locale"},
    "/console/api/query/titles": QUERY | {"ids": ["sku-7919"]},
    "/console/api/captured-queries": None,
    "/console/api/search": QUERY | {"products": "capture"},
    "/console/api/rank": QUERY | {"candidates": ["a", "b"], "pipeline": "default"},
    "/console/api/merchandising/setup": None,
    "/console/api/merchandising/preview": QUERY,
    "/console/api/merchandising/curations": {},
    "/console/api/merchandising/campaigns?days=30": None,
    "/v1/merchandising/versions": None,
    "/console/api/rating/queries": None,
    "/console/api/rating/suggestions": None,
    "/console/api/rating/results": QUERY,
}
PAGES = (
    "playground",
    "playground?products=capture&query=query+1",
    "traffic",
    "traffic?days=90",
    "experiments",
    "experiments?by.test=locale",
    "quality",
    "quality?by=locale",
    "query?query=query+1",
    "query?query=query+1&by=locale",
    "merchandising?query=query+1",
    "merchandising?tab=curations",
    "merchandising?tab=campaigns",
    "merchandising?tab=history",
    "rating?query=query+1",
)
IS_USABLE = """() => document.querySelector("main h1")
    && !document.querySelector(".loading, [aria-busy]") && performance.now()"""
LAST_ANSWER = "Math.max(...performance.getEntriesByType('resource').map(one => one.responseEnd))"

app = App(help=__doc__)


@contextmanager
def kept_database(folder, kind, searches):
    """The data folder and URL of a database that lasts between runs."""
    data = folder / f"{kind}-{searches}"
    data.mkdir(parents=True, exist_ok=True)
    if kind == "sqlite":
        yield data, None
        return
    postgres = Postgres(data)
    try:
        postgres.start()
        yield data, postgres.url
    finally:
        postgres.stop()


def version_in(data):
    config = load_config(write_config(data / "config", shop=POLICY))
    policy = config.policies["shop"]
    return ExperimentVersion.of("shop", policy, policy.experiments[0], config.settings.providers)


def split_test(version):
    def exposure(user, chance):
        arm = "variant" if user * 2654435761 % 1000 < 500 else "control"
        cost = RunCost(round(chance.lognormvariate(3, 0.5), 2), 0.0, False, 0, 10)
        detail = ExposureDetail(**{arm: cost}, shadow=False)
        return LoggedExposure(version.name, version.digest, arm, detail)

    return exposure


@app.command
def fill(folder: Path, *, database: tuple[str, ...] = DATABASES, searches: tuple[int, ...] = SIZES):
    """Write each log that is not there yet, and aggregate it."""
    for size in searches:
        with kept_database(folder, "sqlite", size) as (source, _):
            with_database(source, None, partial(_fill, size=size))
        if "postgresql" in database:
            with kept_database(folder, "postgresql", size) as (data, url):
                with_database(data, url, Database.start)
                copy_to_postgresql(source, url)


async def _fill(database, size):
    await database.start()
    if not database.read_sync(read_progress).end.request:
        exposure = split_test(version_in(database.location[0]))
        await MadeUpLog(["shop"], size, queries=size, exposure=exposure).write(database)
    began = time.process_time()
    await aggregate_all(database)
    print(
        f"aggregated {size:,} in {time.process_time() - began:.0f} s of processor time", flush=True
    )


@app.command(name="time")
def time_reports(
    folder: Path,
    *,
    database: tuple[str, ...] = DATABASES,
    searches: tuple[int, ...] = SIZES,
    repeats: int = 5,
):
    """Each call: the first answer after a start, and the median of the repeats."""
    _compare(folder, database, searches, repeats, PATHS, _call_ms)


@app.command
def pages(
    folder: Path,
    *,
    database: tuple[str, ...] = DATABASES,
    searches: tuple[int, ...] = SIZES,
    repeats: int = 5,
):
    """Each page, from its address to its last call's answer, with an empty browser cache."""
    with chromium() as browser:
        _compare(folder, database, searches, repeats, PAGES, partial(_page_ms, browser))


def _compare(folder, database, searches, repeats, places, measure):
    """The sizes take turns."""
    for kind in database:
        print(f"{kind}: ms, first and then the median, at", *(f"{size:,}" for size in searches))
        with ExitStack() as stack:
            servers = []
            for size in searches:
                data, url = stack.enter_context(kept_database(folder, kind, size))
                settings, env = settings_for(url)
                server = Server(settings, {"shop": POLICY}, env=env, data=data)
                servers.append(stack.enter_context(server))
            for place in places:
                rounds = [
                    [measure(server, place) for server in servers] for _ in range(1 + repeats)
                ]
                medians = [median(times) for times in zip(*rounds[1:], strict=True)]
                cells = [f"{a:6.0f} {b:6.0f}" for a, b in zip(rounds[0], medians, strict=True)]
                ratio = f"{medians[-1] / medians[0]:.1f}x"
                print(f"  {place:46}", *cells, ratio, sep="  ", flush=True)


def _call_ms(server, path):
    url, body = httpx.URL(path), PATHS[path]
    url = url.copy_add_param("tenant", "shop") if path.startswith("/console") else url
    began = time.perf_counter()
    server.client.request("GET" if body is None else "POST", url, json=body).raise_for_status()
    return (time.perf_counter() - began) * 1000


def _page_ms(browser, server, place):
    """A page that shows a failure, or makes a call that `PATHS` lacks, stops the run."""
    called = set()
    with browser.new_context() as context:
        page = context.new_page()
        page.on("request", lambda request: called.add(httpx.URL(request.url).path))
        page.goto(f"{server.url}/console?tenant=shop#{place}")
        took = page.wait_for_function(IS_USABLE, timeout=150_000).json_value()
        page.wait_for_load_state("networkidle", timeout=150_000)
        took = max(took, page.evaluate(LAST_ANSWER))
        assert (failures := page.get_by_role("alert").all_inner_texts()) == [], failures
    calls = {path for path in called if path.startswith(("/v1/", "/console/api/"))}
    assert not (unlisted := calls - {httpx.URL(path).path for path in PATHS}), unlisted
    return took


@app.command
def check(
    folder: Path, *, database: tuple[str, ...] = DATABASES, searches: tuple[int, ...] = SIZES
):
    for kind, size in itertools.product(database, searches):
        with kept_database(folder, kind, size) as (data, url):
            version = version_in(data)

            async def work(opened, version=version):
                return opened.read_sync(
                    lambda connection: assert_reports_equal(connection, version)
                )

            print(f"{kind}: the figures of {with_database(data, url, work):,} searches are equal")


def assert_reports_equal(connection, version):
    """Returns the number of the experiment's samples."""
    report = experiment_report(connection, "shop", version.name, [version], None, "locale")
    assert_equal_to_log(connection, report)
    quality = search_quality(connection, "shop", by="locale")
    assert comparable(quality) == recomputed(connection, "shop", "locale")
    return report.samples


if __name__ == "__main__":
    app()
