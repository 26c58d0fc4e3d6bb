"""How soon edits apply among many tenants, what they do to answers, and what watching costs.

python -m benchmarks.reloads [--tenants 1000] [--rate 100] [--rounds 5]
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts
from benchmarks.processes import processor_s
from tests.server import write_config

CANDIDATES = [
    {"id": f"p{number}", "title": title, "stock": 1}
    for number, title in enumerate(made_up_texts(100, 8))
]
POLICY = """\
api_keys_env: [{keys}]
deadline_ms: 300
cache: {{ttl_s: 0}}
include: [../shared.yaml]
pipelines:
  default:
    stages:
      - {{type: score, providers: [hosted], fields: [title]}}
rules:
  - {{name: sold-out, action: hide, where: 'item.stock == 0'}}
  - {{name: featured, action: pin, id: {pinned}, position: 1}}
  - {{name: recalled, action: hide, where: 'item.id == "p99"'}}
"""
MODELS = ("jina-reranker-m0", "jina-reranker-v2-base-multilingual")
STALL_S = 1.5
IDLE_S = 5


def policy(tenant, *, spare_key=True, pinned="p0"):
    keys = f"KEY_{tenant}, SPARE_{tenant}" if spare_key else f"KEY_{tenant}"
    return POLICY.format(keys=keys, pinned=pinned)


def hiding(items):
    return "".join(f"""- {{action: hide, where: 'item.id == "{item}"'}}\n""" for item in items)


class Bench:
    def __init__(self, server, client, vendor, tenants):
        self.server, self.client, self.vendor, self.tenants = server, client, vendor, tenants
        self.queries = (f"mug {number}" for number in itertools.count())
        self.chance = random.Random(0)

    def search(self, key):
        return self.client.post({"query": next(self.queries), "candidates": CANDIDATES}, key)

    async def traffic(self, rate, sent):
        """An open loop over all the tenants, until it is cancelled."""
        began = time.perf_counter()
        for number in itertools.count():
            await asyncio.sleep(began + number / rate - time.perf_counter())
            key = f"key-{self.chance.randrange(self.tenants)}"
            sent.append(asyncio.create_task(self.search(key)))

    async def timed(self, write, keys, has_applied, after_s=0):
        """Seconds from the write until a search under each key, sent by then, shows it."""
        await asyncio.sleep(after_s + self.chance.uniform(0.2, 0.4))
        began = time.perf_counter()
        write()
        while (elapsed := time.perf_counter() - began) < 30:
            if all(map(has_applied, await asyncio.gather(*map(self.search, keys)))):
                return elapsed
            await asyncio.sleep(0.01)
        raise TimeoutError("the edit never applied")

    def write(self, tenant, text):
        return lambda: write_config(self.server.config, **{f"t{tenant}": text})

    def edit(self, tenant):
        write = self.write(tenant, policy(tenant, pinned="p7"))
        return self.timed(write, [f"key-{tenant}"], lambda reply: shown(reply)[:1] == ["p7"])

    def revoke(self, tenant, after_s=0):
        write = self.write(tenant, policy(tenant, spare_key=False))
        return self.timed(write, [f"spare-{tenant}"], lambda reply: reply.status == 401, after_s)

    def remove_rule(self, tenant):
        write = self.write(tenant, policy(tenant).rpartition("  - ")[0])
        return self.timed(write, [f"key-{tenant}"], lambda reply: "p99" in shown(reply))

    def edit_include(self, item):
        path = self.server.config / "shared.yaml"
        return self.timed(
            lambda: path.write_text(path.read_text() + hiding([item])),
            self.sample(),
            lambda reply: reply.status == 200 and item not in shown(reply),
        )

    def edit_provider(self, model):
        settings = {"providers": {"hosted": self.vendor.settings("jina", model=model)}}
        return self.timed(
            lambda: write_config(self.server.config, settings),
            self.sample(),
            lambda reply: reply.status == 200 and reply.body["meta"]["model"] == model,
        )

    def sample(self):
        return [f"key-{tenant}" for tenant in self.chance.sample(range(self.tenants), 10)]

    async def stalled_write(self, tenant):
        """Whether each search during the stall showed the item that the cut rule hides."""
        self.write(tenant, policy(tenant).rpartition("  - ")[0])()
        ends, leaks = time.perf_counter() + STALL_S, []
        while time.perf_counter() < ends:
            leaks.append("p99" in shown(await self.search(f"key-{tenant}")))
        self.write(tenant, policy(tenant))()
        return leaks


def shown(reply):
    return [result["id"] for result in reply.body.get("results", [])]


async def measure(server, vendor, options):
    sent = []

    async def report(name, *edits):
        first = len(sent)
        seconds = [await edit for edit in edits]
        await asyncio.sleep(0.5)
        print(f"{name}: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
        print(f"  {described(await asyncio.gather(*sent[first:]))}")

    async with Client(server.url) as client:
        bench = Bench(server, client, vendor, options.tenants)
        await asyncio.gather(*map(bench.search, bench.sample()))  # Warms up.
        traffic = asyncio.create_task(bench.traffic(options.rate, sent))
        write_config(server.config, keyless="{}")  # A mistake, which must hold up nobody else.
        tenants, rounds = itertools.count(), range(options.rounds)
        await report("An edit", *(bench.edit(next(tenants)) for _ in rounds))
        await report("A revoked key", *(bench.revoke(next(tenants)) for _ in rounds))
        await report("A removed rule", bench.remove_rule(next(tenants)))
        await report(
            "A file that all include", *map(bench.edit_include, (f"p{50 + n}" for n in rounds))
        )
        models = itertools.islice(itertools.cycle(MODELS), options.rounds)
        await asyncio.gather(
            report("The model that all use", *map(bench.edit_provider, models)),
            report("A key revoked meanwhile", *(bench.revoke(next(tenants), 0.3) for _ in rounds)),
        )
        leaks = await bench.stalled_write(next(tenants))
        print(f"A stall of {STALL_S} s showed a hidden item {sum(leaks)} times in {len(leaks)}")
        traffic.cancel()
        print(f"In all, {described(await asyncio.gather(*sent))}")


def described(replies):
    whole = sum(one.status == 200 and not one.body["meta"]["degraded"] for one in replies)
    times = [one.ms for one in replies]
    return (
        f"{whole} of {len(replies)} searches were whole; "
        f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=100, help="searches a second")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    numbers = range(options.tenants)
    env = {f"{kind.upper()}_{n}": f"{kind}-{n}" for kind in ("key", "spare") for n in numbers}
    with VendorProcess() as vendor:
        vendor.behave(delay_s=0.1)
        settings = {"providers": {"hosted": vendor.settings("jina")}}
        server = Server(settings, {f"t{n}": policy(n) for n in numbers}, env=env)
        (server.config / "shared.yaml").write_text(hiding(["p98"]))
        with server:
            time.sleep(1)
            before = processor_s(server.pids)
            time.sleep(IDLE_S)
            idle = (processor_s(server.pids) - before) / IDLE_S
            print(f"Ready after {server.ready_after_s:.1f} s; idle, {idle:.1%} of a core")
            asyncio.run(measure(server, vendor, options))


if __name__ == "__main__":
    main()
