"""One worker past its capacity, and a quiet tenant beside noisy neighbours.

python -m benchmarks.overload [SCENARIO...] [--seconds 10] [--words 75] [--new-connections]

Needs Linux and two cores: the gateway has one, and the generator and the mock share the other.
"""

import argparse
import asyncio
import gc
import os
import resource
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from itertools import product
from statistics import mean, median

import uvloop

from benchmarks.harness import Server, VendorProcess, made_up_texts
from benchmarks.open_loop import Generator, Template

DEADLINE_MS = 300
VENDOR_S = 0.1
QUIET_PER_SECOND = 20
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
KEYS = {"QUIET_KEY": "quiet-key", "NOISY_KEY": "noisy-key", "ADMIN_KEY": "admin-key"}
QUIET, NOISY, ADMIN = KEYS.values()
CLICK = {"request_id": "r", "id": "sku-1", "type": "click"}


def is_good(outcome, deadline_ms=DEADLINE_MS):
    return outcome.whole and outcome.ms <= deadline_ms


def statuses(outcomes):
    names = (
        f"{one.status}{' degraded' * (one.status == 200 and not one.whole)}" for one in outcomes
    )
    return ", ".join(f"{count:,} × {name}" for name, count in sorted(Counter(names).items()))


class Bench:
    """A gateway with the tenants `quiet` and `noisy`, which share one provider."""

    def __init__(self, options, server, vendor):
        self.seconds, self.server, self.vendor = options.seconds, server, vendor
        self.load = Generator(server.port, keep_alive=not options.new_connections)
        self.quiet = Generator(server.port, keep_alive=not options.new_connections)
        """Tenants do not share their connections."""
        texts = made_up_texts(100, options.words)
        self.candidates = [{"id": f"sku-{n}", "title": text} for n, text in enumerate(texts)]

    def body(self, **changes):
        return {
            "query": "red backpack NUMBER",
            "candidates": self.candidates,
            "top_n": 10,
        } | changes

    def search(self, key, **changes):
        return Template("/v1/rank", self.body(**changes), key)

    async def beside(self, noise, *, deadline_ms=DEADLINE_MS, per_second=QUIET_PER_SECOND):
        """Run the noise, and print how the quiet tenant and the worker fared meanwhile."""
        click = Template("/v1/feedback", {"events": [CLICK]}, QUIET)
        noisy, searches, clicks, health, (opened, most_mb) = await asyncio.gather(
            noise,
            self.quiet.at_rate(self.search(QUIET), per_second, self.seconds),
            self.quiet.at_rate(click, 10, self.seconds),
            self.quiet.at_rate(Template("/healthz"), 11, self.seconds),
            asyncio.to_thread(self._watch),
        )
        good = sum(is_good(one, deadline_ms) for one in searches)
        print(
            f"  noisy: {statuses(noisy)}\n"
            f"  quiet: {good} of {len(searches)} searches whole and on time "
            f"(median {median(one.ms for one in searches):.0f} ms, "
            f"slowest {max(one.ms for one in searches):.0f} ms); "
            f"{sum(one.status == 202 for one in clicks)} of {len(clicks)} clicks stored\n"
            f"  /healthz {statuses(health)}, slowest {max(one.ms for one in health):.0f} ms; "
            f"{'A BREAKER OPENED' if opened else 'no breaker opened'}; at most {most_mb:.0f} MB"
        )
        return noisy, searches

    def _watch(self):
        ends, opened, most_mb = time.monotonic() + self.seconds, False, 0
        while time.monotonic() < ends:
            time.sleep(1)
            scrape = self.server.client.get("/metrics", headers={"authorization": ADMIN})
            opened |= 'breaker_open{provider="vendor"} 0' not in scrape.raise_for_status().text
            most_mb = max(most_mb, self.server.resident_mb())
        return opened, most_mb


@asynccontextmanager
async def bench(
    options, *, kind="jina", provider=None, noisy=None, both=None, vendor_s=VENDOR_S, **gateway
):
    policy = {
        "deadline_ms": DEADLINE_MS,
        "pipelines": {"default": {"stages": [{"type": "score", "providers": ["vendor"]}]}},
        **(both or {}),
    }
    tenants = {
        "quiet": policy | {"api_keys_env": ["QUIET_KEY"]},
        "noisy": policy | {"api_keys_env": ["NOISY_KEY"]} | (noisy or {}),
    }
    with VendorProcess() as vendor:
        settings = {
            "admin_key_env": "ADMIN_KEY",
            "providers": {"vendor": vendor.settings(kind, **provider or {})},
            **gateway,
        }
        pinned = ["taskset", "-c", str(SERVER_CORE)]
        with Server(settings, tenants, env=KEYS, prefix=pinned) as server:
            made = Bench(options, server, vendor)
            await made.load.send(made.search(QUIET))
            vendor.behave(delay_s=vendor_s)
            try:
                yield made
            finally:
                made.load.close()
                made.quiet.close()


async def closed_loop(it, clients, seconds):
    """Whole and timely answers a second, when each client waits for its answer.

    A try with refusals is made again: its clients retry at once, which is overload too.
    """
    for _ in range(3):
        began = time.perf_counter()
        outcomes = await it.load.in_turn(it.search(NOISY), clients, seconds)
        # The last answers come after the load has ended, which takes about half a request's time.
        took = time.perf_counter() - began - median(one.ms for one in outcomes) / 2000
        if all(one.status == 200 for one in outcomes):
            break
        print(f"  ({clients} clients in turn were refused: {statuses(outcomes)})")
        await asyncio.sleep(1.2)
    return sum(map(is_good, outcomes)) / took


async def overload(options):
    """Capacity is measured again around each load, since a shared machine's speed drifts."""
    async with bench(options, kind=options.vendor) as it:
        rates = {clients: await closed_loop(it, clients, 2) for clients in (64, 96, 112, 128)}
        clients = max(rates, key=rates.get)
        before, shares = await closed_loop(it, clients, it.seconds / 2), defaultdict(list)
        for _, times in product(range(options.rounds), (1.2, 2, 5)):
            print(f" {times} times the capacity of {before:.0f} a second ({clients} clients)")
            rate = times * before - QUIET_PER_SECOND
            noisy, quiet = await it.beside(it.load.at_rate(it.search(NOISY), rate, it.seconds))
            await asyncio.sleep(1.2)  # Until the worker has stopped shedding.
            after = await closed_loop(it, clients, it.seconds / 2)
            served = sum(map(is_good, noisy + quiet)) / it.seconds
            shares[times].append(served / mean([before, after]))
            refusals = [one.ms for one in noisy if one.status == 503] or [0]
            print(
                f"  whole and on time: {served:.0f} a second, {shares[times][-1]:.0%} of capacity; "
                f"{sum(one.whole and not is_good(one) for one in noisy)} late; "
                f"median answer {median(one.ms for one in noisy if one.status == 200):.0f} ms, "
                f"median refusal {median(refusals):.0f} ms"
            )
            before = after
        for times, found in shares.items():
            print(
                f" {times} times: median {median(found):.0%} of capacity, lowest {min(found):.0%}"
            )


async def alone(options):
    """No neighbour, for comparison."""
    async with bench(options) as it:
        await it.beside(asyncio.sleep(0, []))


async def rate(options):
    """The neighbour asks for three times the provider's whole rate."""
    async with bench(options, provider={"rate_limit": "100/second"}) as it:
        await it.beside(it.load.at_rate(it.search(NOISY), 300, it.seconds))


async def budget(options):
    """The neighbour is over its budget, so its requests should use none of the provider's rate."""
    limit = {"rate_limit": f"{int(2 * QUIET_PER_SECOND * options.seconds)}/minute"}
    async with bench(options, provider=limit, noisy={"budget_usd": {"day": 1e-9}}) as it:
        await it.beside(it.load.at_rate(it.search(NOISY), 200, it.seconds))


async def breaker(options):
    """An LLM's content filter stops every one of the neighbour's calls."""
    async with bench(options, kind="llm") as it:
        it.vendor.behave(delay_s=VENDOR_S, filtered="forbidden")
        it.candidates = it.candidates[:20]
        refused = it.search(NOISY, query="forbidden NUMBER")
        await it.beside(it.load.at_rate(refused, 100, it.seconds))


async def connections(options):
    """A vendor that takes 1 s, and a neighbour that wants more connections than there are."""
    async with bench(options, both={"deadline_ms": 1500}, vendor_s=1) as it:
        await it.beside(it.load.at_rate(it.search(NOISY), 200, it.seconds), deadline_ms=1500)


async def feedback(options):
    """Eight clients post 10,000 events a call."""
    async with bench(options) as it:
        flood = Template("/v1/feedback", {"events": [CLICK] * 10_000}, NOISY)
        await it.beside(it.load.in_turn(flood, 8, it.seconds))


async def reports(options):
    """Thirty-two clients ask for usage, and as many erase users."""
    async with bench(options) as it:

        async def noise():
            calls = Template("/v1/usage", key=NOISY), Template("/v1/users/erase", {"id": 1}, NOISY)
            usage, erasures = await asyncio.gather(
                *(it.load.in_turn(call, 32, it.seconds) for call in calls)
            )
            return usage + erasures

        await it.beside(noise())


def rules_on_queries(count):
    return [
        {"action": "pin", "id": "sku-1", "position": 1, "when": f'query.contains("word{number}")'}
        for number in range(count)
    ]


async def rules(options):
    """One caller whose policy has 20,000 `when` rules."""
    async with bench(options, noisy={"rules": rules_on_queries(20_000)}) as it:
        await it.beside(it.load.in_turn(it.search(NOISY), 1, it.seconds))


async def queries(options):
    """Eight callers with queries of 100 kB, which 200 rules read."""
    async with bench(options, noisy={"rules": rules_on_queries(200)}) as it:
        query = "NUMBER " + made_up_texts(1, words=20_000)[0][:99_000]
        await it.beside(it.load.in_turn(it.search(NOISY, query=query), 8, it.seconds))


async def stores(options):
    """The neighbour's searches would fill the page orders, and a cache of 2 MB, twice over."""
    async with bench(options, vendor_s=0, both={"deadline_ms": 3000}, cache_mb=2) as it:
        first = it.server.post("/v1/rank", it.body(query="kept"), QUIET).json()
        many = [{"id": f"{n:0100}", "title": f"thing {n}"} for n in range(100)]
        flood, sent = it.search(NOISY, candidates=many), 0
        while sent < 4000:
            outcomes = await it.load.in_turn(flood, 4, 1)
            assert all(one.whole for one in outcomes), statuses(outcomes)
            sent += len(outcomes)
        page = it.body(query="kept", offset=10, page_of=first["request_id"])
        warnings = it.server.post("/v1/rank", page, QUIET).json()["meta"]["warnings"]
        cache = it.server.post("/v1/rank", it.body(query="kept"), QUIET).json()["meta"]["cache"]
        print(
            f"  after {sent:,} searches, the quiet tenant's order is "
            f"{'GONE' if warnings else 'kept'}, as are {cache['hits']} of its 100 scores"
        )


SCENARIOS = {
    one.__name__: one
    for one in (
        *(overload, alone, rate, budget, breaker, connections),
        *(feedback, reports, rules, queries, stores),
    )
}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}; default: all")
    parser.add_argument("--seconds", type=float, default=10, help="of each load")
    parser.add_argument("--rounds", type=int, default=3, help="of the loads in `overload`")
    parser.add_argument("--words", type=int, default=75, help="in each candidate")
    parser.add_argument("--vendor", default="jina", help="the provider's type in `overload`")
    parser.add_argument("--new-connections", action="store_true", help="one for each request")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario is called {', '.join(unknown)}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {CLIENT_CORE})
    gc.disable()  # The generator's own pauses would count as the gateway's latency.
    for name in options.scenarios or SCENARIOS:
        print(name)
        await SCENARIOS[name](options)
        gc.collect()


if __name__ == "__main__":
    uvloop.run(main())
