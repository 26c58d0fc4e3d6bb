"""Whether labels from a judge that is often wrong put pipelines in the order of the true labels.

    python -m benchmarks.judge esci.jsonl movies.jsonl --queries 100

The judge is a mock LLM that gives the true label 70% of the time, and a neighbouring one otherwise.
It says nothing of how good any real model is. Each step is the real command.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.tune import gateway
from prompts.templates import neutralize
from tests.mock_vendor import MockVendor
from tests.server import write_config

PIPELINES = ("lexical", "local")


def noisy_judge(queries, accuracy, seed):
    """It knows an item by `key`, a field that no pipeline reads. Labels are spread over 0 to 3."""
    scale = sorted({item["label"] for query in queries for item in query["candidates"]})
    truth = {
        (neutralize(query["query"]), item["fields"]["key"]): scale.index(item["label"])
        for query in queries
        for item in query["candidates"]
    }

    def grade(query, key):
        at, chance = truth[query, key], random.Random(f"{seed} {key}")
        if chance.random() >= accuracy:
            at = chance.choice([one for one in (at - 1, at + 1) if 0 <= one < len(scale)])
        return json.dumps({"label": round(3 * at / (len(scale) - 1))})

    return grade


def evaluate(folder, name):
    pipelines = [word for one in PIPELINES for word in ("--pipeline", one)]
    summary, _, _ = gateway(folder, "eval", folder / name, *pipelines)
    scores = {row["name"]: row["ndcg"] for row in summary["pipelines"]}
    order = sorted(scores, key=scores.get, reverse=True)
    judged = min(row["judged"] for row in summary["pipelines"])
    listed = " > ".join(f"{one} {scores[one]:.4f}" for one in order)
    print(f"  {name}: {listed} (at least {judged:.0%} judged)", flush=True)
    return order


def measure(path, folder, options):
    with path.open(encoding="utf-8") as lines:
        queries = [json.loads(line) for line in lines][: options.queries]
    for number, item in enumerate(item for query in queries for item in query["candidates"]):
        item["fields"]["key"] = f"item {number}"
    (folder / "true.jsonl").write_text("\n".join(map(json.dumps, queries)))
    bare = [
        {
            "query": one["query"],
            "candidates": [item | {"label": None} for item in one["candidates"]],
        }
        for one in queries
    ]
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, bare)))
    stage = {"type": "score", "fields": options.field or ["title"]}
    pipelines = {name: {"stages": [stage | {"providers": [name]}]} for name in PIPELINES}
    policy = {"deadline_ms": 60_000, "pipelines": {"default": {}, **pipelines}}

    with MockVendor(remember=0) as vendor:
        vendor.grade = noisy_judge(queries, options.accuracy, options.seed)
        write_config(folder, {"providers": {"judge": vendor.settings("llm")}}, default=policy)
        labelling = ("--provider", "judge", "--field", "key", "--out", folder / "judged.jsonl")
        summary, _, seconds = gateway(folder, "judge", folder / "queries.jsonl", *labelling)
    total = sum(len(one["candidates"]) for one in queries)
    print(
        f"{path.name}: {len(queries)} queries; {summary['graded']:,} of {total:,} candidates "
        f"labelled, in {seconds:.0f} s of processor time"
    )
    return evaluate(folder, "true.jsonl") == evaluate(folder, "judged.jsonl")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="JSON Lines with true labels")
    parser.add_argument("--queries", type=int, default=100, help="how many of each to use")
    parser.add_argument("--field", action="append", help="what pipelines read; default: title")
    parser.add_argument("--accuracy", type=float, default=0.7)
    parser.add_argument("--seed", type=int, default=0)
    options, passed = parser.parse_args(), True
    for path in options.files:
        with tempfile.TemporaryDirectory() as folder:
            same = measure(path, Path(folder), options)
        print(f"  the same order: {'yes' if same else 'NO'}", flush=True)
        passed &= same
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
