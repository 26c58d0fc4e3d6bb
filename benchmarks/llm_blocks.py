"""How much of a perfect ranker's quality survives going out in blocks.

    python -m benchmarks.llm_blocks trec_dl19.jsonl

A mock language model orders each block by the true labels. This measures the blocks and their
merging, through a running gateway, and says nothing about any real model.
"""

import argparse
import re
import sys

from benchmarks.datasets import mean_ndcg, order_by, read_queries, texts_of
from benchmarks.harness import Server
from tests.mock_vendor import MockVendor


def letters(text):
    """What stays of a text when the prompt's escaping is disregarded."""
    return re.sub(r"\W", "", text)


def rank_all(queries, field, block_size):
    """Each query's order, and the most calls that any of them took."""
    labels = {}
    stage = {"type": "score", "providers": ["llm"], "max_lift": None, "max_tokens_per_doc": 4000}
    policy = {"deadline_ms": 30_000, "pipelines": {"default": {"stages": [stage]}}}
    orders, most_calls = [], 0
    with (
        MockVendor(judge=lambda _, text: labels[letters(text)]) as vendor,
        Server(
            {"providers": {"llm": vendor.settings("llm", block_size=block_size)}}, {"shop": policy}
        ) as server,
    ):
        for query in queries:
            texts = texts_of(query, field)
            labels = {
                letters(text): candidate["label"]
                for text, candidate in zip(texts, query["candidates"], strict=True)
            }
            vendor.reset()
            answer = server.rank(query["query"], texts)
            if answer["meta"]["degraded"]:
                sys.exit(f"query {query['id']} was degraded: {answer['meta']}")
            orders.append([result["index"] for result in answer["results"]])
            most_calls = max(most_calls, vendor.calls["llm"])
    return orders, most_calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="labelled queries in JSON Lines")
    parser.add_argument("--field", default="text")
    parser.add_argument("--block-size", type=int, default=20)
    args = parser.parse_args()

    queries = read_queries(args.file)
    orders, most_calls = rank_all(queries, args.field, args.block_size)
    labels = [[candidate["label"] for candidate in query["candidates"]] for query in queries]
    print(f"nDCG@10 over {len(queries)} queries")
    for name, ranked in {
        "input order": [range(len(each)) for each in labels],
        f"at most {most_calls} blocks of {args.block_size}": orders,
        "perfect sort": [order_by(each) for each in labels],
    }.items():
        print(f"  {name:<26}{mean_ndcg(queries, ranked):.4f}")


if __name__ == "__main__":
    main()
