"""What rules, the reordering stages and `lexical` cost, parsing aside.

python -m benchmarks.stages
"""

import asyncio
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from gateway.environment.gc_tuning import freeze_start_up_objects
from policies.ranker import RankCall, run_pipeline
from policies.request.json_body import read_object
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from tests.shop import opened, policy

DIMENSIONS = 384
SECONDS_EACH = 0.7
USER = {"attributes": {"balance": 190, "age": 30, "country": "GB"}}

CONDITIONS = {
    "hide": [
        "item.stock == 0",
        "item.price < 1.5",
        'item.title.contains("w999")',
        'item.category == "c7" && item.rating < 2',
    ],
    "keep": ["item.price <= user.attributes.balance", "user.attributes.country in item.ships_to"],
    "boost": [
        'item.brand == "b3"',
        "item.margin > 0.4",
        "item.rating >= 4.5 && item.reviews > 100",
        "item.price * item.margin > 40",
        '"t4" in item.tags',
        'item.added > "2026-10-01"',
        'item.title.startsWith("w1")',
        "item.price < item.list_price * 0.8",
    ],
    "bury": ["item.stock < 3", "item.reviews < 5 || item.rating < 1.5"],
}
RULES = [
    *(
        {"action": action, "where": where} | ({"by": 1.2} if action == "boost" else {})
        for action, conditions in CONDITIONS.items()
        for where in conditions
    ),
    {"action": "limit", "field": "brand", "at_most": 2},
    {"action": "limit", "field": "category", "at_most": 4},
    {"action": "pin", "id": "sku-40", "position": 1, "when": 'query.contains("w1")'},
    {"action": "pin", "id": "sku-70", "position": 4},
]
FUSE = {"type": "fuse"}
BLEND = {"type": "blend", "weights": {"fuse": 0.7, "item.rating": 0.2, "recency(item.added)": 0.1}}
DIVERSIFY = {"type": "diversify", "positions": 50, "provider": None}
WORDS = {"type": "score", "providers": ["lexical"], "fields": ["title"]}
LONG_TEXT = {"fields": ["title", "description"]}
CASES = {
    "nothing": (policy(), ()),
    "20 rules": (policy(rules=RULES), ()),
    "fuse, blend, diversify": (policy(FUSE, BLEND, DIVERSIFY), ("ranks", "embedding")),
    "fuse": (policy(FUSE), ("ranks",)),
    "fuse, blend": (policy(FUSE, BLEND), ("ranks",)),
    "lexical, titles": (policy(WORDS), ()),
    "lexical, 2 kB texts": (policy(WORDS | LONG_TEXT), ("description",)),
    "lexical bm25, 2 kB texts": (
        policy(WORDS | LONG_TEXT | {"providers": ["bm25"]}),
        ("description",),
    ),
}
"""Each policy, and which of the bulky keys its candidates have: no body could hold them all."""
BULKY = {"ranks", "embedding", "description"}


def candidates(count):
    chance = random.Random(count)
    vocabulary = [f"w{number}" for number in range(5000)]
    for number, other_rank in enumerate(chance.sample(range(count), count)):
        price = round(chance.uniform(1, 200), 2)
        added = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(31_000_000))
        yield {
            "id": f"sku-{number}",
            "title": " ".join(chance.choices(vocabulary, k=10)),
            "description": " ".join(chance.choices(vocabulary, k=350)),
            "brand": f"b{chance.randrange(40)}",
            "category": f"c{chance.randrange(12)}",
            "tags": [f"t{tag}" for tag in chance.sample(range(30), 4)],
            "ships_to": ["GB", *chance.sample(["DE", "FR", "IE", "NL", "US"], 2)],
            "price": price,
            "list_price": round(price * chance.uniform(1, 1.5), 2),
            "margin": round(chance.uniform(0, 0.6), 3),
            "stock": chance.randrange(300),
            "rating": round(chance.uniform(1, 5), 2),
            "reviews": int(chance.lognormvariate(4, 1.5)),
            "added": added.isoformat(),
            "ranks": {"bm25": number + 1, "knn": other_rank + 1},
            "embedding": [chance.randrange(-99, 100) / 100 for _ in range(DIMENSIONS)],
        }


def body_of(catalogue, bulky):
    left_out = BULKY.difference(bulky)
    sent = [{key: value for key, value in one.items() if key not in left_out} for one in catalogue]
    return msgspec.json.encode({"query": "w1 w2 w3", "user": USER, "candidates": sent})


async def run_once(tenant, body):
    """The time of a run, and the longest that it kept the event loop, in ms."""
    # Parsed anew, as in a server. Run again, only a small request stays in the CPU's cache.
    request = validate(RankRequest, read_object(body))
    yielder = [time.perf_counter()]
    run = asyncio.create_task(run_pipeline(RankCall(tenant, request), "default"))
    while not run.done():
        await asyncio.sleep(0)
        yielder.append(time.perf_counter())
    report = run.result().state
    assert not report.degraded and not report.warnings, report
    return (yielder[-1] - yielder[0]) * 1000, max(map(float.__sub__, yielder[1:], yielder)) * 1000


async def measure(tenant, body):
    runs = []
    ends = time.perf_counter() + SECONDS_EACH
    while len(runs) < 5 or time.perf_counter() < ends:
        runs.append(await run_once(tenant, body))
        await asyncio.sleep(0)  # The loop lets go of the run, so that freeing it is not timed.
    return [statistics.median(column) for column in zip(*runs, strict=True)]


async def main():
    sizes = (100, 1000, 10_000)
    catalogues = [list(candidates(size)) for size in sizes]
    freeze_start_up_objects()  # As a worker does.
    providers = {"bm25": {"type": "lexical", "mode": "bm25"}}
    print(f"{'median ms':26}", *(f"{size:>9,}" for size in sizes), " longest hold of the loop")
    for name, (case, bulky) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            async with opened(Path(folder), case, providers) as shop:
                tenant = shop.gateway.tenants.by_name["shop"]
                results = [await measure(tenant, body_of(one, bulky)) for one in catalogues]
        print(f"{name:26}", *(f"{ms:9.2f}" for ms, _ in results), f"{results[-1][1]:9.1f}")


if __name__ == "__main__":
    asyncio.run(main())
