"""What `train reranker` gains, on test queries that the command is never given.

python -m benchmarks.fine_tuning FILE --test N [--train N] [--encoding NAME] [--only MODEL ...]

FILE holds judgments, as for `eval`. Queries whose labels are all alike are dropped, and the rest
are shuffled with a fixed seed. Models are trained by the command, and graded by `eval`.
"""

import argparse
import json
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.datasets import read_queries
from gateway.evaluation.significance import PairedTest
from providers.local.cross_encoder import LocalSettings
from tests.server import COMMAND, write_config

TINY = "cross-encoder/ms-marco-TinyBERT-L2-v2"
# Each model's base, and its teacher if it gets no labels.
MODELS = {
    "default": (LocalSettings.english_model, None),
    "tiny": (TINY, None),
    "tiny-taught": (TINY, "local"),
}


def write_queries(path, queries, field, *, labels=True):
    with path.open("w") as file:
        for query in queries:
            candidates = [
                {"id": one["id"], "title": one["fields"].get(field)}
                | ({"label": one["label"]} if labels else {})
                for one in query["candidates"]
            ]
            print(json.dumps({"query": query["query"], "candidates": candidates}), file=file)
    return path


def run(folder, *arguments):
    """The command's JSON, and the seconds of wall time and of processor time that it took."""
    shared = ["--config", folder / "config", "--data", folder / "data", "--json"]
    began, used = time.monotonic(), processor_seconds()
    command = list(map(str, [*COMMAND, *arguments, *shared]))
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.monotonic() - began, processor_seconds() - used


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def configure(folder, models):
    """The default pipeline has the stock model, and each other is named for its model."""
    providers = {name: {"type": "local", "model": str(path)} for name, path in models.items()}
    pipelines = {
        name: {"stages": [{"type": "score", "providers": [provider]}]}
        for name, provider in {"default": "local", **{name: name for name in models}}.items()
    }
    policy = {"deadline_ms": 60_000, "pipelines": pipelines}
    write_config(folder / "config", {"providers": providers}, shop=policy)


def train(name, queries, field, folder, out):
    base, teacher = MODELS[name]
    file = write_queries(folder / "train.jsonl", queries, field, labels=not teacher)
    options = ["--base", base, "--out", out, "--force", *(["--teacher", teacher] * bool(teacher))]
    report, wall_s, processor_s = run(folder, "train", "reranker", file, *options)
    held_out = report["held_out"]
    print(
        f"{name}: {report['pairs']:,} pairs, {wall_s:.0f} s, {processor_s:.0f} s of processor time."
        f" Its own verdict, by {held_out['graded_by']} on {held_out['queries']:,} queries: "
        f"{report['verdict']}, {held_out['gain']['base']['mean']:+.4f} on its base",
        flush=True,
    )


def grade(models, queries, field, folder):
    configure(folder, models)
    file = write_queries(folder / "test.jsonl", queries, field)
    pipelines = [f"--pipeline={name}" for name in ("default", *models)]
    report, _, _ = run(folder, "eval", file, *pipelines)
    gains = {one["pipeline"]: one for one in report["comparisons"] if one["baseline"] == "default"}
    print(f"\nnDCG@10 on {len(queries):,} test queries, and the difference from the stock model")
    for row in report["pipelines"]:
        gain = gains.get(name := row["name"])
        test = gain and PairedTest(**{key: gain[key] for key in PairedTest.__match_args__})
        print(f"{'stock' if name == 'default' else name:22}{row['ndcg']:.4f}  {test or ''}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--test", type=int, required=True, help="how many queries to test on")
    parser.add_argument("--train", type=int, help="how many to train on; default: the rest")
    parser.add_argument("--field", default="title")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models")
    options = parser.parse_args()
    queries = [
        query
        for query in read_queries(options.file, encoding=options.encoding)
        if len({one["label"] for one in query["candidates"]}) > 1
    ]
    queries.sort(key=lambda query: query["query"])
    random.Random(0).shuffle(queries)
    test, training = queries[: options.test], queries[options.test :][: options.train]
    print(f"Training on {len(training):,} queries of {options.file.name}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = Path(scratch), {"stock tiny": TINY}
        configure(folder, {})
        for name in options.only:
            out = models[f"trained {name}"] = (options.keep or folder).absolute() / name
            train(name, training, options.field, folder, out)
        grade(models, test, options.field, folder)


if __name__ == "__main__":
    main()
