"""What curations, and rules with a `when` on the query, cost to load and to serve.

Requests run in this process through a pipeline with no stages, so that the rules are all that
differs. Times are processor time, apart from the event loop's pauses.
"""

import argparse
import asyncio
import csv
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import made_up_texts
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.tenants.config.loading import load_config
from policies.curations.validation import MAX_CURATIONS
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import read_request
from policies.run.context import Services
from tests.server import write_config

CANDIDATES = 100
ACTIONS = ("pin", "pin", "hide", "boost", "bury")
"""Each query has a row of each."""
NO_STAGES = {"pipelines": {"default": {}}}
WHENS = ('query == "{}"', 'query.contains("{}")', r'query.matches("\\b{}s?\\b") && locale == "en"')


def curated_query(number):
    return f"{made_up_texts(1, 2, number)[0]} {number}"


def with_sheet(folder, rows):
    """A tenth of the queries match as `contains`, and a third have a locale and dates."""
    write_config(folder, shop=NO_STAGES | {"curations": ["../sheet.csv"]})
    with (folder / "sheet.csv").open("w", newline="") as file:
        file.write("query,id,action,position,match,locale,from,until,campaign\r\n")
        writer = csv.writer(file)
        for number in range(rows // len(ACTIONS)):
            query, match = curated_query(number), "exact" if number % 10 else "contains"
            scope = ("",) * 3 if number % 3 else ("en", "2020-01-01", "2090-12-31")
            ids = random.Random(number).sample(range(CANDIDATES), len(ACTIONS))
            for place, (action, item) in enumerate(zip(ACTIONS, ids, strict=True), 1):
                position = place if action == "pin" else ""
                writer.writerow([query, f"sku-{item}", action, position, match, *scope, "winter"])
    return folder


def with_rules(folder, count):
    rules = [
        {"action": "pin", "id": "sku-7", "position": 1, "when": when.format(curated_query(number))}
        for number in range(count)
        for when in [WHENS[number % len(WHENS)]]
    ]
    return write_config(folder, shop=NO_STAGES | {"rules": rules})


async def load(folder):
    """In a thread, as a reload does. Returns the configuration, the time and the longest pause."""

    def read():
        began = time.thread_time()
        config = load_config(folder)
        for policy in config.policies.values():
            _ = policy.version
        return config, time.thread_time() - began

    reading, pause = asyncio.create_task(asyncio.to_thread(read)), 0
    while not reading.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        pause = max(pause, time.perf_counter() - began)
    return *reading.result(), pause


async def request_ms(tenant, queries):
    candidates = [{"id": f"sku-{number}", "title": "thing"} for number in range(CANDIDATES)]
    bodies = (
        {"query": query, "locale": "en", "candidates": list(map(dict, candidates))}
        for query in queries
    )
    calls = [RankCall(tenant, read_request(body, None)) for body in bodies]
    began, acted = time.thread_time(), 0
    for call in calls:
        run = await run_pipeline(call, "default")
        run.response()
        acted += bool(run.state.pinned)
    return (time.thread_time() - began) * 1000 / len(calls), acted / len(calls)


async def added_ms(plain, tenant, query_of, share, options):
    """The median difference over rounds that take turns. `share` of the queries must match."""
    differences = []
    for turn in range(options.rounds):
        queries = [query_of(turn * options.requests + one) for one in range(options.requests)]
        (without, _), (with_them, acted) = [
            await request_ms(one, queries) for one in (plain, tenant)
        ]
        assert acted == share, f"{acted:.0%} of the queries matched"
        differences.append(with_them - without)
    return statistics.median(differences)


def tenant_of(config):
    assert not config.mistakes, config.all_mistakes()[:3]
    return Tenant("shop", config.policies["shop"], Services({}, None))


async def measure(root, options):
    plain = tenant_of(load_config(write_config(root / "plain", shop=NO_STAGES)))
    freeze_start_up_objects()
    cases = [(f"{n:,} curations", partial(with_sheet, rows=n), n // 5) for n in options.curations]
    cases.append(
        (f"{options.rules:,} rules", partial(with_rules, count=options.rules), options.rules)
    )
    print("| | Load, s | Longest pause, ms | Added to another query, ms | To one of theirs, ms |")
    print("|---|---|---|---|---|")
    for name, write, queries in cases:
        config, seconds, pause = await load(write(root / name))
        tenant = tenant_of(config)
        other = await added_ms(plain, tenant, lambda n: made_up_texts(1, 3, n)[0], 0, options)
        own = await added_ms(plain, tenant, lambda n, of=queries: curated_query(n % of), 1, options)
        print(f"| {name} | {seconds:.2f} | {pause * 1000:.0f} | {other:.3f} | {own:.3f} |")
        del config, tenant
    if options.too_many:
        folder = with_sheet(root / "too many", 5)
        header, row, *_ = (folder / "sheet.csv").read_text().splitlines(keepends=True)
        (folder / "sheet.csv").write_text(header + row * options.too_many)
        config, seconds, _ = await load(folder)
        [mistake] = config.all_mistakes()
        print(f"{options.too_many:,} rows are refused in {seconds:.2f} s: {mistake.message}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curations", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--rules", type=int, default=2000)
    parser.add_argument("--too-many", type=int, default=4 * MAX_CURATIONS, help="0 skips it")
    parser.add_argument("--requests", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=15)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), parser.parse_args()))


if __name__ == "__main__":
    main()
