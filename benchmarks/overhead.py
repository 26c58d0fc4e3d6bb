"""The gateway's own cost beside LiteLLM's proxy, on an instant mock upstream.

python -m benchmarks.overhead [--rounds 5] [--only NAME] [--baseline CHECKOUT]

Needs Linux, wrk and two cores: each server has one, and wrk and the mock share the other.
The servers take turns, so that a slow minute on the machine slows them all.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks.harness import Server, VendorProcess, made_up_texts
from benchmarks.peers.environments import install
from benchmarks.processes import wait_for_aggregator
from tests.server import eventually, free_port

KEY = "sk-benchmark-0123456789"
SECONDS_A_TURN = 4
REQUESTS_A_TURN = 1000
"""Or more, so that the 64 which wrk leaves unfinished hardly count against a slow server."""
DOCUMENTS = made_up_texts(100, words=75)
SERVER_CORE, CLIENT_CORE = (["taskset", "-c", str(n)] for n in sorted(os.sched_getaffinity(0))[:2])

# NUMBER in the body becomes one that no earlier request had.
SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {key}"
local before, after = [==[{before}]==], [==[{after}]==]
local sent = 0
function request()
  sent = sent + 1
  return wrk.format(nil, nil, nil, after == "" and before or before .. "{run}-" .. sent .. after)
end
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("RESULT %d %d %d %d\\n", summary.requests, summary.duration,
    latency:percentile(50), errors.status + errors.connect + errors.read + errors.write))
end
"""


class Figures(NamedTuple):
    median_ms: float
    per_second: float


def wrk(url, body, connections, seconds):
    """The number of requests, how many a second, and their median latency."""
    before, _, after = json.dumps(body).partition("NUMBER")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(SCRIPT.format(key=KEY, before=before, after=after, run=os.urandom(4).hex()))
        script.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        printed = subprocess.check_output([*CLIENT_CORE, "wrk", *options, "-s", script.name, url])
    requests, micros, middle, errors = map(int, re.search(rb"RESULT (.*)", printed)[1].split())
    assert not errors, printed.decode()
    return requests, requests / micros * 1e6, middle / 1000


def measure(vendor, url, body, calls_upstream):
    _, _, median_ms = wrk(url, body, 1, 1)
    seconds = max(SECONDS_A_TURN, round(REQUESTS_A_TURN * median_ms / 1000))
    vendor.reset()
    requests, per_second, _ = wrk(url, body, 64, seconds)
    calls = sum(vendor.state()["calls"].values())
    # A gateway that answered without asking upstream would look fast.
    assert calls >= requests if calls_upstream else calls == 0, (calls, requests)
    time.sleep(64 / per_second + 0.2)  # For the requests that wrk left behind.
    return Figures(median_ms, per_second)


def rerank(model, query="red backpack NUMBER"):
    return {"model": model, "query": query, "documents": DOCUMENTS}


def rank(pipeline, query="red backpack NUMBER"):
    candidates = [{"id": f"sku-{n}", "title": text} for n, text in enumerate(DOCUMENTS)]
    return {"pipeline": pipeline, "query": query, "candidates": candidates}


@contextmanager
def litellm(vendor):
    upstream = {
        "model": "cohere/rerank-v3.5",
        "api_base": vendor.settings("cohere")["base_url"],
        "api_key": "mock",
    }
    config = {
        "model_list": [{"model_name": "cohere", "litellm_params": upstream}],
        "general_settings": {"master_key": KEY},
    }
    port = free_port()

    def is_up():
        assert process.poll() is None, "LiteLLM stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health/liveliness").is_success
        return False

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        options = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(
            [*SERVER_CORE, install("litellm") / "litellm", *options],
            cwd=folder,
            env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            eventually(is_up, seconds=120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def gateway(vendor, checkout=None):
    """As in production: a key, a budget, the cache, the request log and metrics are all on."""
    kinds = {"default": "jina", "cohere": "cohere"}
    shop = {
        "api_keys_env": ["SHOP_KEY"],
        "budget_usd": {"day": 1_000_000},
        "pipelines": {
            name: {"stages": [{"type": "score", "providers": [kind]}]}
            for name, kind in kinds.items()
        },
    }
    providers = {kind: vendor.settings(kind) for kind in kinds.values()}
    env = {"SHOP_KEY": KEY} | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    prefix = [*SERVER_CORE, *(["env", "--chdir", checkout] if checkout else [])]
    return Server({"providers": providers}, {"shop": shop}, env=env, prefix=prefix)


CASES = {
    "/v2/rerank, httpx": ("/v2/rerank", rerank("default"), True),
    "/v2/rerank, Cohere SDK": ("/v2/rerank", rerank("cohere"), True),
    "/v2/rerank, cache hit": ("/v2/rerank", rerank("default", "red backpack"), False),
    "/v1/rank, httpx": ("/v1/rank", rank("default"), True),
    "/v1/rank, Cohere SDK": ("/v1/rank", rank("cohere"), True),
    "/v1/rank, cache hit": ("/v1/rank", rank("default", "red backpack"), False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--baseline", type=Path, help="also run the gateway in this checkout")
    arguments, body = parser.parse_args(), rerank("cohere")
    print(f"{len(DOCUMENTS)} documents, {len(json.dumps(body)) / 1000:.0f} kB; medians of rounds")

    with VendorProcess(CLIENT_CORE) as vendor, litellm(vendor) as peer, ExitStack() as stack:
        servers = {"": stack.enter_context(gateway(vendor))}
        if arguments.baseline:
            servers[" (baseline)"] = stack.enter_context(gateway(vendor, arguments.baseline))
        cases = {
            "the mock alone": (vendor.settings("cohere")["base_url"] + "/v2/rerank", body, True),
            "LiteLLM": (f"{peer}/v2/rerank", body, True),
        }
        for name, (path, *rest) in CASES.items():
            for suffix, server in servers.items() if arguments.only in name else ():
                cases[name + suffix] = (server.url + path, *rest)
        for url, its_body, _ in cases.values():
            wrk(url, its_body, 8, 1)
        rounds = [{} for _ in range(arguments.rounds)]
        for figures, (name, case) in product(rounds, cases.items()):
            wait_for_aggregator(servers[""])
            figures[name] = measure(vendor, *case)

    figures = {
        name: Figures(*map(median, zip(*(one[name] for one in rounds), strict=True)))
        for name in cases
    }
    mock, litellm_ = figures["the mock alone"], figures["LiteLLM"]
    for name, (median_ms, per_second) in figures.items():
        calls_upstream = cases[name][-1]
        added = (median_ms - mock.median_ms * calls_upstream) / (
            litellm_.median_ms - mock.median_ms
        )
        print(
            f"{name:34} {per_second:6.0f} a second ({per_second / litellm_.per_second:4.1f} x)  "
            f"median {median_ms:5.2f} ms (adds {added:.2f} of what LiteLLM adds)"
        )


if __name__ == "__main__":
    main()
