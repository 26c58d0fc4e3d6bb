"""Index products in OpenSearch, search them, rerank the hits, and show both orders."""

import argparse
import json
import uuid
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import httpx
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.datasets import mean_ndcg, read_queries

CATALOGUE = Path(__file__).resolve().parents[2] / "policies/examples/catalogue.json"
QUERY = "red bag for a child who loves sport"
SEARCHED = ("title", "brand", "description")
HITS = 50
SHOWN = 8


class Shop:
    """A shop's search backend. `rerank` adds the gateway, and `prepare` brings in pinned items."""

    def __init__(self, opensearch_url, gateway_url):
        self._http = httpx.Client(timeout=120, trust_env=False)
        self._index = f"{opensearch_url}/rerank-example-{uuid.uuid4().hex[:8]}"
        self._gateway_url = gateway_url

    def prepare(self, query):
        return self._send("POST", f"{self._gateway_url}/v1/prepare", json={"query": query})

    def search(self, query, pinned_ids=(), hidden_ids=()):
        """Find what matches the query, and what is pinned even if it does not."""
        match = {"multi_match": {"query": query, "fields": SEARCHED, "type": "cross_fields"}}
        # The boost keeps pinned items among the hits, and within the reranker's `depth`.
        pinned = {"constant_score": {"filter": {"ids": {"values": pinned_ids}}, "boost": 1000}}
        wanted = {"should": [match, pinned], "must_not": {"ids": {"values": hidden_ids}}}
        body = {"size": HITS, "query": {"bool": wanted}}
        return self._send("POST", f"{self._index}/_search", json=body)

    def rerank(self, query, response):
        body = {"query": query, "search_response": response}
        answer = self._send("POST", f"{self._gateway_url}/v1/rank", json=body)
        if answer["meta"]["degraded"]:
            raise RuntimeError(f"The gateway could not score every hit: {answer['meta']}")
        for warning in answer["meta"]["warnings"]:
            print(f"{warning['code']}: {warning['message']}")
        return [response["hits"]["hits"][result["index"]] for result in answer["results"]]

    @contextmanager
    def stocked(self, products):
        """Hold the products, given by id, in an index of their own for a while."""
        texts = {name: {"type": "text", "analyzer": "english"} for name in SEARCHED}
        self._send("PUT", self._index, json={"mappings": {"dynamic": False, "properties": texts}})
        try:
            lines = "".join(
                f"{json.dumps({'index': {'_id': product_id}})}\n{json.dumps(fields)}\n"
                for product_id, fields in products.items()
            )
            kind = {"Content-Type": "application/x-ndjson"}
            done = self._send("POST", f"{self._index}/_bulk?refresh", content=lines, headers=kind)
            if done["errors"]:
                raise RuntimeError("OpenSearch refused some of the products; see its log.")
            yield
        finally:
            self._send("DELETE", self._index)

    def both_orders(self, query):
        """The hits of OpenSearch alone, and those of the whole round trip."""
        prepared = self.prepare(query)
        response = self.search(query, prepared["pinned_ids"], prepared["hidden_ids"])
        return self.search(query)["hits"]["hits"], self.rerank(query, response)

    def _send(self, method, url, **body):
        response = self._http.request(method, url, **body)
        if response.is_error:
            raise RuntimeError(f"{method} {url}: {response.status_code} {response.text}")
        return response.json()


def show(shop, query=QUERY):
    """Print, and return, both orders for one search of the made-up catalogue."""
    products = {product["id"]: product for product in json.loads(CATALOGUE.read_bytes())}
    with shop.stocked(products):
        orders = shop.both_orders(query)
    table = Table("", "OpenSearch", "Reranked", title=Text(query))
    titles = ([Text(hit["_source"]["title"]) for hit in hits[:SHOWN]] for hits in orders)
    for place, pair in enumerate(zip_longest(*titles), 1):
        table.add_row(str(place), *pair)
    Console().print(table)
    return orders


def measure(shop, path):
    """Print, and return, nDCG@10 for both orders, with every query's products in one index."""
    queries = read_queries(path)
    products = {one["id"]: one["fields"] for query in queries for one in query["candidates"]}
    judged, before, after = [], [], []
    with shop.stocked(products):
        for query in queries:
            labels = {str(one["id"]): one["label"] for one in query["candidates"]}
            hits, reranked = shop.both_orders(query["query"])
            found = [{"label": labels.get(hit["_id"], 0)} for hit in hits]
            ideal = query.get("ideal_labels", list(labels.values()))
            judged.append({"candidates": found, "ideal_labels": ideal})
            before.append(range(len(hits)))
            ids = [hit["_id"] for hit in hits]
            after.append([ids.index(hit["_id"]) for hit in reranked])
    figures = mean_ndcg(judged, before), mean_ndcg(judged, after)
    print(f"{len(queries)} queries, {len(products):,} products, the top {HITS} hits reranked")
    print("nDCG@10: OpenSearch {:.4f}, reranked {:.4f}".format(*figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("--opensearch", default="http://127.0.0.1:9200")
    parser.add_argument("--gateway", default="http://127.0.0.1:8080")
    parser.add_argument("--labelled", help="report nDCG@10 on this JSON Lines file instead")
    options = parser.parse_args()
    shop = Shop(options.opensearch.rstrip("/"), options.gateway.rstrip("/"))
    try:
        if options.labelled:
            measure(shop, options.labelled)
        else:
            show(shop, options.query)
    except httpx.TransportError as error:
        parser.exit(1, f"Cannot reach {error.request.url}: {error}. Is that server running?\n")
    except (RuntimeError, OSError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
