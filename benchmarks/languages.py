"""Relevance and speed with no configuration, on other languages and on long documents.

python -m benchmarks.languages JUDGMENTS... [--fields title] [--locale de]
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from benchmarks.datasets import mean_ndcg, read_queries
from tests.server import Server, eventually


def ask(server, query, fields, locale=None):
    candidates = [
        {name: value for name, value in one["fields"].items() if not fields or name in fields}
        for one in query["candidates"]
    ]
    began = time.perf_counter()
    answer = server.rank(query["query"], [{"fields": one} for one in candidates], locale=locale)
    return answer, time.perf_counter() - began


def report(server, path, queries, fields, locale):
    answers, seconds = zip(*(ask(server, one, fields, locale) for one in queries), strict=True)
    orders = [[result["index"] for result in answer["results"]] for answer in answers]
    firsts = sum(
        query["candidates"][order[0]]["label"] > 0
        for query, order in zip(queries, orders, strict=True)
    )
    as_sent = [range(len(query["candidates"])) for query in queries]
    models = Counter(answer["meta"].get("model") for answer in answers)
    print(
        f"{path.name}: nDCG@10 {mean_ndcg(queries, orders):.4f} "
        f"(as sent {mean_ndcg(queries, as_sent):.4f}), relevant first in {firsts} of "
        f"{len(queries)}, {statistics.mean(seconds) * 1000:.1f} ms each; models {dict(models)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judgments", nargs="+", type=Path)
    parser.add_argument("--fields", nargs="*", help="send only these")
    parser.add_argument("--locale")
    parser.add_argument("--queries", type=int)
    options = parser.parse_args()
    with Server() as server:
        for path in options.judgments:
            first, *_ = queries = read_queries(path, options.queries)
            warm_up = first | {"query": f"{first['query']} ."}  # It leaves the cache cold.
            began = time.monotonic()
            eventually(
                lambda one=warm_up: ask(server, one, options.fields)[0]["meta"]["provider"], 300
            )
            print(f"a model answered after {time.monotonic() - began:.1f} s")
            report(server, path, queries, options.fields, options.locale)
        print(f"resident: {server.resident_mb():.0f} MB")


if __name__ == "__main__":
    main()
