"""Start Meilisearch and the gateway on loopback, and rank each form of its responses."""

import tempfile

from examples.engines.shop import (
    PRODUCTS,
    QUERY,
    Gateway,
    from_conda,
    http,
    running,
    values,
    with_sku,
)
from tests.server import eventually, free_port

PACKAGE = "meilisearch=1.5.1"


def stock(url, index, products, key):
    added = http.post(f"{url}/indexes/{index}/documents?primaryKey={key}", json=products)
    task = f"{url}/tasks/{added.raise_for_status().json()['taskUid']}"
    eventually(lambda: http.get(task).json()["status"] == "succeeded", seconds=120)


def check(url, gateway):
    def search(index="products", **asked):
        return http.post(f"{url}/indexes/{index}/search", json={"q": QUERY, **asked}).json()

    def multi_search(count):
        queries = [{"indexUid": "products", "q": QUERY}] * count
        return http.post(f"{url}/multi-search", json={"queries": queries}).json()

    stock(url, "products", PRODUCTS, "id")
    stock(url, "by-sku", list(map(with_sku, PRODUCTS)), "sku")
    forms = {
        "plain": search(),
        "scored": search(showRankingScore=True, attributesToHighlight=["*"]),
        "paged": search(page=2, hitsPerPage=2),
    }
    for form, response in forms.items():
        gateway.check(form, response, values(response["hits"], "id"))
    by_sku, one = search("by-sku"), multi_search(1)
    gateway.check("another primary key", by_sku, values(by_sku["hits"], "sku"))
    gateway.check("multi-search", one, values(one["results"][0]["hits"], "id"))
    gateway.check("no hits", search(q="zzzzzz"), [])
    unnamed = search(attributesToRetrieve=["title"], limit=2)
    gateway.check("no ids", unnamed, [0, 1], warnings=["missing_field", "missing_id"])
    gateway.check_refusal("two searches", multi_search(2), "holds 2 searches")
    gateway.check_refusal("an error", search("absent"), "engine's error")


def main():
    address = f"127.0.0.1:{free_port()}"
    program = from_conda("meilisearch", PACKAGE) / "bin/meilisearch"
    command = [program, "--http-addr", address, "--no-analytics"]
    with (
        tempfile.TemporaryDirectory(prefix="meilisearch-") as scratch,
        running(command, f"http://{address}/health", scratch),
        Gateway() as gateway,
    ):
        check(f"http://{address}", gateway)


if __name__ == "__main__":
    main()
