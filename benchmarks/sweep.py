"""Every route, stage and command at 10, 100 and 1,000 candidates, with short and long texts.

python -m benchmarks.sweep
"""

import json
import random
import statistics
import subprocess
import tempfile
import time
from itertools import count, product
from pathlib import Path

import msgspec

from benchmarks.harness import Server, VendorProcess, made_up_texts
from benchmarks.stages import BLEND, FUSE, RULES, USER, candidates
from tests.server import COMMAND, write_config

SIZES = list(product((10, 100, 1000), (8, 150)))
"""Candidates, and words in each title."""
SECONDS_EACH = 0.25
REMOTE = ("jina", "cohere", "tei", "llm")
_numbers = count()


def score(provider):
    return {"type": "score", "providers": [provider], "fields": ["title"]}


def pipelines(model):
    providers = (*REMOTE, "lexical", "embedding", "local")
    after_lexical = {
        "diversify": {"type": "diversify"},
        "personalize": {"type": "personalize", "fields": ["title"]},
        "clicks": {"type": "clicks"},
        "ltr": {"type": "ltr", "model": str(model)},
    }
    stages = {"default": [], "fuse and blend": [FUSE, BLEND]}
    stages |= {provider: [score(provider)] for provider in providers}
    stages |= {f"lexical and {name}": [score("lexical"), s] for name, s in after_lexical.items()}
    return {name: {"stages": its_stages} for name, its_stages in stages.items()}


def products(size, words):
    """With no vectors and no descriptions."""
    titles = made_up_texts(size, words, seed=size)
    for product_, title in zip(candidates(size), titles, strict=True):
        del product_["embedding"], product_["description"]
        yield product_ | {"title": title}


def median_ms(server, path, body, key="plain"):
    """With a new query each time. Embedded products are remembered, as they would be in service."""
    headers, times = {"authorization": key}, []
    ends = time.perf_counter() + SECONDS_EACH
    while len(times) < 2 or time.perf_counter() < ends:
        fresh = {"query": f"red backpack {next(_numbers)}"} if "query" in body else {}
        content = msgspec.json.encode(body | fresh)
        began = time.perf_counter()
        response = server.client.post(path, content=content, headers=headers)
        times.append(time.perf_counter() - began)
        assert response.is_success, response.text
        if times[-1] > 2 and body.get("pipeline") == "local":
            return times[-1] * 1000
    return statistics.median(times[1:]) * 1000


def routes(items):
    search = {"query": "", "user": USER | {"context": "likes the garden"}, "candidates": items}
    titles = [item["title"] for item in items]
    hits = {"hits": {"hits": [{"_id": item["id"], "_source": item} for item in items]}}
    events = [{"request_id": "r", "id": item["id"], "type": "click"} for item in items]
    for name in pipelines(None):
        yield (
            f"/v1/rank, {name}".replace("default", "no stages"),
            "/v1/rank",
            search | {"pipeline": name},
        )
    yield "/v1/rank, 20 rules", "/v1/rank", search, "ruled"
    yield "/v1/rank, 20 rules, explain", "/v1/rank", search | {"explain": True}, "ruled"
    yield "/v1/rank, search_response", "/v1/rank", {"query": "", "search_response": hits}
    yield "/v2/rerank, jina", "/v2/rerank", {"query": "", "model": "jina", "documents": titles}
    yield "/rerank (TEI), jina", "/rerank", {"query": "", "model": "jina", "texts": titles}
    yield "/v1/feedback, as many events", "/v1/feedback", {"events": events}


def command_ms(*arguments):
    began = time.perf_counter()
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
    return (time.perf_counter() - began) * 1000


def commands(folder, items):
    """On the lexical provider, so that they show their own cost and not a model's."""
    chance = random.Random(0)
    with (folder / "judged.jsonl").open("w") as file:
        for number, query in enumerate(made_up_texts(20, words=2)):
            judged = [{"id": i["id"], "fields": i, "label": chance.randrange(3)} for i in items]
            print(json.dumps({"id": number, "query": query, "candidates": judged}), file=file)
    (folder / "request.json").write_text(json.dumps({"query": "red bag", "candidates": items}))
    options = ["--config", folder, "--data", folder / "data"]
    yield "rank", command_ms("rank", folder / "request.json", *options)
    yield "eval, 20 queries", command_ms("eval", folder / "judged.jsonl", *options)
    training = ["train", "ltr", folder / "judged.jsonl", "--out", folder / "ltr.json", "--force"]
    yield "train ltr, 20 queries", command_ms(*training, *options)


def main():
    rows = {}
    lists = [list(products(*size)) for size in SIZES]
    with tempfile.TemporaryDirectory() as scratch, VendorProcess() as vendor:
        folder = Path(scratch)
        write_config(folder, shop={"pipelines": {"default": {"stages": [score("lexical")]}}})
        for items in lists:
            for name, ms in commands(folder, items):
                rows.setdefault(f"command {name}", []).append(ms)
        tenants = {
            "plain": {"api_keys_env": "PLAIN", "pipelines": pipelines(folder / "ltr.json")},
            "ruled": {"api_keys_env": "RULED", "pipelines": {"default": {}}, "rules": RULES},
        }
        tenants["plain"]["deadline_ms"] = 60_000
        providers = {kind: vendor.settings(kind) for kind in REMOTE}
        keys = {"PLAIN": "plain", "RULED": "ruled"}
        with Server({"providers": providers}, tenants, env=keys) as server:
            for items in lists:
                for name, *request in routes(items):
                    rows.setdefault(name, []).append(median_ms(server, *request))
    print(f"{'ms, by candidates x words':36}", *(f"{f'{n}x{words}':>9}" for n, words in SIZES))
    for name, row in rows.items():
        print(f"{name:36}", *(f"{ms:9.1f}" for ms in row))


if __name__ == "__main__":
    main()
