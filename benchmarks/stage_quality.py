"""What `diversify` and `lexical` do to nDCG@10 and to variety, on labelled products.

python -m benchmarks.stage_quality esci.jsonl
"""

import argparse
import asyncio
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.datasets import mean_ndcg, read_queries, texts_of
from policies.items.fields import as_labels
from providers.text.language import NO_TEXT
from tests.shop import opened, policy

LOCAL = {"type": "score", "providers": ["local"], "fields": ["title"]}
PROVIDERS = {"bm25": {"type": "lexical", "mode": "bm25"}}
PIPELINES = {
    "input order": [],
    "lexical": [LOCAL | {"providers": ["lexical"]}],
    "lexical bm25": [LOCAL | {"providers": ["bm25"]}],
    "local": [LOCAL],
    **{
        f"diversify {weight} by {name}": [
            LOCAL,
            {"type": "diversify", "relevance_weight": weight, **settings},
        ]
        for name, settings in {"model": {}, "brand": {"fields": ["brand"]}}.items()
        for weight in (0.9, 0.7, 0.5)
    },
}


async def order_of(shop, query, pipeline):
    candidates = [{"fields": candidate["fields"]} for candidate in query["candidates"]]
    answer = await shop.rank(query["query"], candidates, pipeline=pipeline)
    assert not answer["meta"]["degraded"], answer["meta"]
    return [result["index"] for result in answer["results"]]


def brands(query, top):
    fields = (query["candidates"][position]["fields"] for position in top)
    return len({brand for one in fields for brand in as_labels(one.get("brand"))})


def similarity(vectors):
    return float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean())


async def main(path):
    queries = read_queries(path)
    tenant = policy()
    tenant["pipelines"] |= {name: {"stages": stages} for name, stages in PIPELINES.items()}
    with tempfile.TemporaryDirectory() as folder:
        async with opened(Path(folder), tenant, PROVIDERS) as shop:
            managed = shop.gateway.tenants.by_name["shop"].services.providers["embedding"]
            titles = [
                await managed.provider.for_text(NO_TEXT).embed(
                    texts_of(query, "title"), tenant="shop"
                )
                for query in queries
            ]
            print(f"{'top 10':32} nDCG@10  brands  cosine of titles")
            for name in PIPELINES:
                orders = [await order_of(shop, query, name) for query in queries]
                tops = [order[:10] for order in orders]
                picked = [vectors[top] for vectors, top in zip(titles, tops, strict=True)]
                print(
                    f"{name:32} {mean_ndcg(queries, orders):7.3f}",
                    f"{fmean(map(brands, queries, tops)):7.2f}",
                    f"{fmean(map(similarity, picked)):7.3f}",
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    asyncio.run(main(parser.parse_args().file))
