"""The gateway's own cost through each provider, as a ratio to `jina`, on an instant mock upstream.

python -m benchmarks.providers [--sizes 10 100 1000] [--rounds 7] [--requests 200] [--only KIND…]

The cost is the processor time of the gateway's processes, so it needs Linux. The providers take
turns within each round, and a ratio is the median of the rounds' ratios.
"""

import argparse
import asyncio
import os
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from tests import clouds

KEY = "sk-benchmark-0123456789"
KINDS = ("bedrock", "vertex", "nvidia", "pinecone", "http", "compatible")
WARM_UP_REQUESTS = 10
_numbers = count()


def processor_seconds(server):
    threads = [path for pid in server.pids for path in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


async def cost_ms(server, client, kind, candidates, requests):
    """Each query is new, so that every request goes upstream."""
    began = processor_seconds(server)
    for _ in range(requests):
        body = {"pipeline": kind, "query": f"red bag {next(_numbers)}", "candidates": candidates}
        meta = (await client.post(body, KEY)).body["meta"]
        assert (meta["provider"], meta["degraded"], meta["cache"]["hits"]) == (kind, False, 0), meta
    return (processor_seconds(server) - began) / requests * 1000


async def measure(server, kinds, arguments):
    print(f"{'Candidates':>10} {'jina, ms':>10}", *(f"{kind:>10}" for kind in kinds[1:]))
    async with Client(server.url) as client:
        for size in arguments.sizes:
            texts = made_up_texts(size, words=arguments.words)
            items = [{"id": f"sku-{at}", "title": text} for at, text in enumerate(texts)]
            candidates = msgspec.Raw(msgspec.json.encode(items))
            requests = max(arguments.requests * 100 // max(size, 100), 1)
            _, *rounds = [
                {kind: await cost_ms(server, client, kind, candidates, times) for kind in kinds}
                for times in [WARM_UP_REQUESTS, *[requests] * arguments.rounds]
            ]
            ratios = [median(one[kind] / one["jina"] for one in rounds) for kind in kinds[1:]]
            jina_ms = median(one["jina"] for one in rounds)
            print(f"{size:10} {jina_ms:10.2f}", *(f"{ratio:10.2f}" for ratio in ratios), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--requests", type=int, default=200, help="in a turn; fewer of long lists")
    parser.add_argument("--words", type=int, default=30, help="in a candidate")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    kinds = ["jina", *arguments.only]
    pipelines = {kind: {"stages": [{"type": "score", "providers": [kind]}]} for kind in kinds}
    # As in production: a key, a budget, the cache, the request log and metrics are all on.
    shop = {
        "api_keys_env": ["SHOP_KEY"],
        "budget_usd": {"day": 1_000_000},
        "deadline_ms": 30_000,
        "pipelines": pipelines | {"default": pipelines["jina"]},
    }
    for name in clouds.real_variables():
        del os.environ[name]
    with VendorProcess() as vendor, tempfile.TemporaryDirectory() as folder:
        env = clouds.fake_environment(vendor.url, Path(folder)) | {"SHOP_KEY": KEY}
        providers = {kind: vendor.settings(kind) for kind in kinds}
        with Server({"providers": providers}, {"shop": shop}, env=env) as server:
            asyncio.run(measure(server, kinds, arguments))


if __name__ == "__main__":
    main()
