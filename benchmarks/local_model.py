"""The local model through HTTP against its peers: speed, quality, memory and start-up.

python -m benchmarks.local_model --data DIR [--queries N] [--model NAME_OR_FOLDER ...]

DIR holds any of esci.jsonl, trec_dl19.jsonl and movies.jsonl, in the format of datasets.py.
The peers always run the default model. Each --model is a further row for the gateway.
"""

import argparse
import asyncio
import json
import math
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks.datasets import mean_ndcg, order_by, read_queries, texts_of
from benchmarks.harness import Server, made_up_texts
from benchmarks.peers.environments import install
from providers.base import Job
from providers.local.artifact_cache import CACHE_ENV
from providers.local.cross_encoder import LocalSettings
from providers.local.embedding import EmbeddingSettings
from providers.scheduling.inference import InferenceScheduler
from providers.settings import Resources

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUICK_MODEL = "cross-encoder/ms-marco-MiniLM-L2-v2"
MULTILINGUAL_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CASCADE_DEPTH = 20
DATA = {
    "ESCI titles": ("esci.jsonl", "title"),
    "TREC DL19 passages": ("trec_dl19.jsonl", "text"),
    "Movie titles": ("movies.jsonl", "title"),
}
PEERS = ("default", "tuned", "openvino")
WORKERS = {
    "default": ("st-default", "st_worker.py"),
    "embed": ("st-default", "st_worker.py"),
    "tuned": ("st-tuned", "st_worker.py"),
    "openvino": ("openvino", "openvino_worker.py"),
}
TUNING_QUERIES = 2
PAIRS_PER_TURN = 300
"""The engines take turns, so that a slow minute on the machine slows them all."""
SETTLE_S = 0.2
"""The peers' threads spin for a while after their work."""
WARM_UP_TEXTS = made_up_texts(40, 30)
LONG_PASSAGES = ("long passages", made_up_texts(20, 600))
AWKWARD_TEXTS = ["Größe 42 — 红色背包 🎒 рюкзак", "<b>A &amp; B</b>", *made_up_texts(2, 400)]
"""None is longer than the window, where the peer cuts it and the gateway takes its best part."""


class Peer:
    def __init__(self, mode, model):
        environment, script = WORKERS[mode]
        python, script = install(environment) / "python", Path(__file__).parent / "peers" / script
        arguments = [model] if mode == "openvino" else [mode, model]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def ask(self, query, texts):
        return self._send({"query": query, "texts": texts})

    def tune(self, samples):
        self._send({"samples": samples})

    def _send(self, message):
        print(json.dumps(message), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            raise SystemExit(f"The peer failed:\n{self._log.read()}")
        return json.loads(line)

    def rank(self, query, texts):
        answer = self.ask(query, texts)
        return order_by(answer["outputs"]), answer["seconds"]

    def close(self):
        self._process.communicate()
        self._log.close()


class Gateway(Server):
    """Scores with each (model, depth) in turn."""

    def __init__(self, *models, env=None):
        providers = {f"m{n}": {"type": "local", "model": m} for n, (m, _) in enumerate(models)}
        stages = [
            {"type": "score", "name": name, "providers": [name], "depth": depth}
            for name, (_, depth) in zip(providers, models, strict=True)
        ]
        policy = {"deadline_ms": 60_000, "pipelines": {"default": {"stages": stages}}}
        super().__init__({"providers": providers}, {"shop": policy}, env=env)

    def rank(self, query, texts):
        # httpx would add a millisecond or two of its own, which the peers do not pay.
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.connect()
            began = time.perf_counter()
            body = json.dumps({"query": query, "candidates": texts}).encode()
            connection.request("POST", "/v1/rank", body)
            answer = json.load(connection.getresponse())
            seconds = time.perf_counter() - began
        if answer["meta"]["degraded"] or answer["meta"]["cache"]["hits"]:
            raise SystemExit(f"The gateway did not score every pair afresh: {answer['meta']}")
        return [result["index"] for result in answer["results"]], seconds

    def peak_mb(self):
        """Each process's highest resident memory, summed."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self.pids)
        return sum(int(text.split("VmHWM:")[1].split()[0]) for text in statuses) * 1024 / 1e6


def race(title, queries, field, engines):
    pairs = sum(len(query["candidates"]) for query in queries)
    turn = math.ceil(PAIRS_PER_TURN * len(queries) / pairs)
    answers = {name: [] for name in engines}
    for start in range(0, len(queries), turn):
        for name, engine in engines.items():
            time.sleep(SETTLE_S)
            for query in queries[start : start + turn]:
                answers[name].append(engine.rank(query["query"], texts_of(query, field)))

    speed = {name: pairs / sum(seconds for _, seconds in answers[name]) for name in engines}
    print(f"\n{title}: {len(queries)} queries, {pairs} pairs")
    peers, width = [peer for peer in PEERS if f"{peer} peer" in engines], max(map(len, engines)) + 2
    print(f"{'':{width}}{'pairs/s':>9}", *(f"{'x ' + peer:>10}" for peer in peers), " nDCG@10")
    for name in engines:
        quality = mean_ndcg(queries, [order for order, _ in answers[name]])
        ratios = (f"{speed[name] / speed[f'{peer} peer']:10.2f}" for peer in peers)
        print(f"{name:{width}}{speed[name]:9.0f}", *ratios, f"{quality:8.4f}", flush=True)


def compare_speed(datasets, peers, models):
    with ExitStack() as stack:
        tuned = {f"{peer} peer": stack.enter_context(closing(Peer(peer, MODEL))) for peer in peers}
        engines = tuned | {"gateway": (gateway := stack.enter_context(Gateway((MODEL, 10_000))))}
        for model in models:
            source = str(Path(model).absolute()) if Path(model).is_dir() else model
            engines[f"gateway, {Path(model).name}"] = stack.enter_context(Gateway((source, 10_000)))
        cascade = stack.enter_context(Gateway((QUICK_MODEL, 10_000), (MODEL, CASCADE_DEPTH)))
        for title, (queries, field) in datasets.items():
            for peer in tuned.values():
                peer.tune(
                    [(one["query"], texts_of(one, field)) for one in queries[:TUNING_QUERIES]]
                )
            long_lists = len(queries[0]["candidates"]) >= 5 * CASCADE_DEPTH
            racing = engines | ({"cascade": cascade} if long_lists else {})
            for engine in racing.values():
                engine.rank(f"warm up for {title}", WARM_UP_TEXTS)
            race(title, queries, field, racing)
        print(f"\nThe cascade is {QUICK_MODEL}, then the full model on its top {CASCADE_DEPTH}.")
        print(f"Peak resident memory after all of these: {gateway.peak_mb():.0f} MB")


def measure_starts():
    print("\nStart-up, and peak resident memory after passages that fill the window")
    with tempfile.TemporaryDirectory() as cache:
        for start in ("first start, building the graph", "warm start"):
            with Gateway((MODEL, 10_000), env={CACHE_ENV: cache}) as gateway:
                gateway.rank(*LONG_PASSAGES)
                print(f"{start:34}{gateway.ready_after_s:6.2f} s{gateway.peak_mb():6.0f} MB")


async def outputs_of(settings, samples):
    """The logits or vectors for all of the samples, in this process."""
    with closing(InferenceScheduler()) as cores:
        provider = settings.build(Resources(cores))
        await provider.start()
        outputs = []
        for query, texts in samples:
            if settings.type == "embedding":
                outputs.extend(await provider.embed(texts, tenant="shop"))
            else:
                scores = await provider.score(Job(query, [(("text", t),) for t in texts], math.inf))
                outputs.extend(math.log(score / (1 - score)) for score in scores.values)
    return np.array(outputs)


def compare_outputs(datasets):
    samples = [("red backpack", AWKWARD_TEXTS)] + [
        (query["query"], texts_of(query, field)[:8])
        for queries, field in datasets.values()
        for query in queries[:3]
    ]
    print("\nGreatest difference from sentence-transformers, in a logit or a vector's component")
    print(f"{'':46}{'float32':>9}{'int8':>9}")
    for settings in (
        LocalSettings(type="local", model=MODEL),
        LocalSettings(type="local", model=MULTILINGUAL_MODEL),
        EmbeddingSettings(type="embedding", model=EMBEDDING_MODEL),
    ):
        mode = "embed" if settings.type == "embedding" else "default"
        with closing(Peer(mode, settings.model)) as peer:
            theirs = np.concatenate([peer.ask(*sample)["outputs"] for sample in samples])
        print(f"{settings.model:46}", end="")
        for precision in ("float32", "int8"):
            ours = outputs_of(settings.model_copy(update={"precision": precision}), samples)
            print(f"{np.abs(asyncio.run(ours) - theirs).max():9.1e}", end="")
        print(flush=True)


def main():
    parts = {
        "speed": lambda datasets: compare_speed(datasets, options.peers, options.model),
        "starts": lambda _: measure_starts(),
        "agreement": compare_outputs,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of labelled queries")
    parser.add_argument("--queries", type=int, help="use only this many queries from each file")
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--model", nargs="+", default=[], help="further models for the gateway")
    options = parser.parse_args()
    datasets = {
        title: (read_queries(options.data / name, options.queries), field)
        for title, (name, field) in DATA.items()
        if (options.data / name).exists()
    }
    if not datasets:
        parser.error(f"{options.data} holds none of {', '.join(n for n, _ in DATA.values())}")
    for name in [options.only] if options.only else parts:
        parts[name](datasets)


if __name__ == "__main__":
    main()
