"""How long `tune` takes, and whether what it promises holds in a separate `eval`.

    python -m benchmarks.tune --products esci.jsonl --passages trec_dl19.jsonl

Each run is the real command, with the built-in providers. Run it on an idle machine.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.server import write_config

MAX_SECONDS = 180
MAX_LOSS = 0.01


def gateway(folder, *arguments):
    """Run a command on the folder's configuration. Returns its JSON and how long it took."""
    options = ("--config", folder, "--data", folder / "data", "--json")
    command = [sys.executable, "-m", "gateway", *map(str, (*arguments, *options))]
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{arguments[0]} failed:\n{done.stdout}{done.stderr}")
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads(done.stdout), time.monotonic() - began, processor


def prepare(folder, source, limit, shuffle_labels=False):
    write_config(folder, default={"deadline_ms": 60_000})
    with source.open(encoding="utf-8") as lines:
        queries = [json.loads(line) for line in lines][:limit]
    chance = random.Random(0)
    for candidates in (query["candidates"] for query in queries if shuffle_labels):
        labels = chance.sample([one["label"] for one in candidates], len(candidates))
        for candidate, label in zip(candidates, labels, strict=True):
            candidate["label"] = label
    (folder / "judged.jsonl").write_text("\n".join(map(json.dumps, queries)))


def evaluate(folder, pipeline):
    summary, _, _ = gateway(folder, "eval", folder / "judged.jsonl", "--pipeline", pipeline)
    row = summary["pipelines"][1]
    print(f"  eval of {pipeline}: nDCG@10 {row['ndcg']:.4f}, p95 {row['latency_ms']['p95']:.0f} ms")
    return row["ndcg"], row["latency_ms"]["p95"]


def tune(folder, *options):
    out = folder / "tenants/default.yaml"
    summary, seconds, processor = gateway(
        folder, "tune", folder / "judged.jsonl", "--out", out, *options
    )
    _, current, tuned = summary["held_out"]["pipelines"]
    pairs = sum(summary["pairs_scored"].values())
    print(f"  tune: {seconds:.0f} s ({processor:.0f} s of processor time), {pairs:,} pairs scored")
    print(f"  of {summary['plans_tried']} plans it chose {summary['winner']}")
    print(
        f"  on {summary['held_out_queries']} held-out queries: "
        f"{current['ndcg']:.4f} to {tuned['ndcg']:.4f}, {summary['verdict']}"
    )
    return summary["verdict"], seconds


def within_a_limit(folder, share):
    """Tune to a share of the default's p95. Returns the loss, the seconds and whether it held."""
    before, default_ms = evaluate(folder, "default")
    _, seconds = tune(folder, "--max-latency-ms", share * default_ms)
    after, tuned_ms = evaluate(folder, "tuned")
    return before - after, seconds, tuned_ms <= share * default_ms


def products(folder, options):
    prepare(folder, options.products, options.queries)
    _, seconds, held = within_a_limit(folder, options.share)
    return {f"under {MAX_SECONDS} s": seconds <= MAX_SECONDS, "keeps its limit": held}


def passages(folder, options):
    prepare(folder, options.passages, options.queries)
    loss, _, held = within_a_limit(folder, options.share)
    return {f"loses at most {MAX_LOSS} ({loss:.4f})": loss <= MAX_LOSS, "keeps its limit": held}


def shuffled(folder, options):
    prepare(folder, options.products, options.queries, shuffle_labels=True)
    verdict, seconds = tune(folder)
    return {"claims no gain": verdict != "better", f"under {MAX_SECONDS} s": seconds <= MAX_SECONDS}


def main():
    runs = {run.__name__: run for run in (products, passages, shuffled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=Path, help="JSON Lines, such as ESCI's")
    parser.add_argument("--passages", type=Path, help="JSON Lines, such as TREC DL19's")
    parser.add_argument("--queries", type=int, default=100, help="how many of each to use")
    parser.add_argument("--share", type=float, default=0.5, help="of the default's p95 latency")
    parser.add_argument("--only", choices=runs)
    options = parser.parse_args()
    if not (options.products or options.passages):
        parser.error("give --products, --passages or both")
    passed = True
    for name in [options.only] if options.only else runs:
        if options.passages if name == "passages" else options.products:
            print(name, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                for claim, holds in runs[name](Path(folder), options).items():
                    print(f"  {claim}: {'yes' if holds else 'NO'}", flush=True)
                    passed &= holds
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
