"""The gateway's own cost through each engine's reader, as a ratio to Elasticsearch's format.

python -m benchmarks.readers [--sizes 10 100 1000] [--rounds 7] [--requests 200] [--highlights]

Every response holds the same products, and `jina` scores them on an instant mock upstream. The
cost is the processor time of the gateway's processes, so it needs Linux. The formats take turns
within each round, and a ratio is the median of the rounds' ratios.
"""

import argparse
import asyncio
from itertools import count
from statistics import median

import msgspec

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.providers import KEY, WARM_UP_REQUESTS, processor_seconds
from tests.engine_formats import FORMATS, algolia, typesense
from tests.shop import policy

BASELINE, *OTHERS = FORMATS
_numbers = count()


def responses_of(size, arguments):
    texts = made_up_texts(size, words=arguments.words)
    products = [
        {"id": f"sku-{at}", "title": text, "brand": "Acme", "price": 9.5 + at, "tags": ["new"]}
        for at, text in enumerate(texts)
    ]
    responses = {name: write(products) for name, write in FORMATS.items()}
    if arguments.highlights:
        responses |= {write.__name__: write(products, True) for write in (algolia, typesense)}
    return {name: msgspec.Raw(msgspec.json.encode(one)) for name, one in responses.items()}


async def cost_ms(server, client, response, size, requests):
    """Each query is new, so that every request goes upstream."""
    began = processor_seconds(server)
    for _ in range(requests):
        body = {"query": f"red bag {next(_numbers)}", "search_response": response}
        meta = (await client.post(body, KEY)).body["meta"]
        assert (meta["total"], meta["degraded"], meta["warnings"]) == (size, False, []), meta
    return (processor_seconds(server) - began) / requests * 1000


async def measure(server, arguments):
    print(f"{'Candidates':>10} {BASELINE + ', ms':>17}", *(f"{name:>11}" for name in OTHERS))
    async with Client(server.url) as client:
        for size in arguments.sizes:
            responses = responses_of(size, arguments).items()
            requests = max(arguments.requests * 100 // max(size, 100), 1)
            _, *rounds = [
                {name: await cost_ms(server, client, one, size, times) for name, one in responses}
                for times in [WARM_UP_REQUESTS, *[requests] * arguments.rounds]
            ]
            ratios = [median(one[name] / one[BASELINE] for one in rounds) for name in OTHERS]
            own_ms = median(one[BASELINE] for one in rounds)
            print(f"{size:10} {own_ms:17.2f}", *(f"{ratio:11.2f}" for ratio in ratios), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--requests", type=int, default=200, help="in a turn; fewer of long lists")
    parser.add_argument("--words", type=int, default=30, help="in a candidate")
    parser.add_argument("--highlights", action="store_true", help="from Algolia and Typesense")
    parser.add_argument("--no-scoring", action="store_true", help="the readers' share is largest")
    arguments = parser.parse_args()
    stages = [] if arguments.no_scoring else [{"type": "score", "providers": ["jina"]}]
    shop = policy(*stages, api_keys_env=["SHOP_KEY"], deadline_ms=30_000)
    with VendorProcess() as vendor:
        settings = {"providers": {"jina": vendor.settings("jina")}}
        with Server(settings, {"shop": shop}, env={"SHOP_KEY": KEY}) as server:
            asyncio.run(measure(server, arguments))


if __name__ == "__main__":
    main()
