"""How soon a published version reaches every worker, and what that does to another tenant.

python -m benchmarks.publishing [--curations 400 20000 200000] [--rounds 3] [--postgres]

One server has two workers on SQLite; with --postgres, two replicas have one each. While a tenant
publishes, another sends a search every 5 ms.
"""

import argparse
import json
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from statistics import quantiles

import httpx

from tests.server import Server, eventually
from tests.services import Postgres, running

KEYS = {name: name.lower() for name in ("SHOP", "OTHER", "EDITOR")}
PLAIN = {"pipelines": {"default": {}}}
TENANTS = {
    "shop": PLAIN | {"api_keys_env": "SHOP", "editor_keys_env": {"editor": "EDITOR"}},
    "other": PLAIN | {"api_keys_env": "OTHER"},
}
SEARCH = {"query": "mug", "candidates": [{"id": number} for number in range(20)]}


def start_servers(stack, postgres):
    if not postgres:
        return [stack.enter_context(Server({}, TENANTS, env=KEYS, args=["--workers", 2]))]
    env = KEYS | {"DATABASE": stack.enter_context(running(Postgres)).url}
    gateway = {"database_url_env": "DATABASE"}
    return [stack.enter_context(Server(gateway, TENANTS, env=env)) for _ in range(2)]


def search_until(done, server, latencies):
    """On new connections, so that every worker is tried."""
    headers = {"Authorization": "other", "Connection": "close"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client:
        while not done.wait(0.005):
            began = time.perf_counter()
            client.post("/v1/rank", json=SEARCH).raise_for_status()
            latencies.append(1000 * (time.perf_counter() - began))


def loaded_at(servers, version):
    """When the last of the two workers logged that it had the version, if it has."""
    lines = [
        json.loads(line) for one in servers for line in one.log.splitlines() if "loaded" in line
    ]
    times = [line["timestamp"] for line in lines if line.get("version") == str(version)]
    return len(times) == 2 and datetime.fromisoformat(max(times)).timestamp()


def publish(servers, base, size):
    """The seconds until the answer, the seconds more until all have it, and searches' latencies."""
    rows = [
        {"query": f"product {n // 4} gifts", "id": f"sku-{base}-{n}", "position": n % 4 + 1}
        for n in range(size)
    ]
    body = json.dumps({"base_version": base, "curations": rows, "rules": []}).encode()
    del rows
    done, latencies = threading.Event(), []
    searching = threading.Thread(target=search_until, args=[done, servers[0], latencies])
    searching.start()
    try:
        began = time.time()
        headers = {"Authorization": "editor"}
        servers[0].client.put("/v1/merchandising", content=body, headers=headers).raise_for_status()
        answered = time.time()
        everywhere = eventually(lambda: loaded_at(servers, base + 1), seconds=120)
    finally:
        done.set()
        searching.join()
    return answered - began, max(everywhere - answered, 0), latencies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curations", type=int, nargs="+", default=[400, 20_000, 200_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    print("curations  answer_s  everywhere_s  other_p99_ms  other_max_ms  (worst of the rounds)")
    with ExitStack() as stack:
        servers, version = start_servers(stack, options.postgres), 0
        for size in options.curations:
            rounds = [publish(servers, version + n, size) for n in range(options.rounds)]
            version += options.rounds
            answers, delays, searches = zip(*rounds, strict=True)
            latencies = [one for round_ in searches for one in round_]
            p99 = quantiles(latencies, n=100, method="inclusive")[98]
            figures = (
                f"{max(answers):8.2f}  {max(delays):12.2f}  {p99:12.1f}  {max(latencies):12.1f}"
            )
            print(f"{size:9,}  {figures}", flush=True)


if __name__ == "__main__":
    main()
