"""How far a boost, or a few shoppers, can move results, through a real server.

python -m benchmarks.manipulation boost esci.jsonl
python -m benchmarks.manipulation shoppers esci.jsonl
"""

import itertools
import random
import time
from pathlib import Path
from statistics import fmean

from cyclopts import App

from benchmarks.clicks import SCORE, SHOWN, candidates_of
from benchmarks.datasets import mean_ndcg, read_queries
from benchmarks.shoppers import Shoppers, chances_for
from tests.server import Server
from tests.shop import ids, policy

FACTORS = (1, 1.02, 1.5, 3, 10)
LOW_RELEVANCE = 0.01
LEARNING_S = 2.0
"""Time for the server to write its log and read the feedback."""
VISITORS = 10

app = App(help=__doc__)


@app.command
def boost(file: Path, *, queries: int | None = None):
    """Boosts a random third of the products, after the local model and after no stage."""
    judged, chance = read_queries(file, queries), random.Random(0)
    lists = [
        [one | {"own": chance.random() < 1 / 3} for one in candidates_of(query)] for query in judged
    ]
    rules = [
        {"action": "boost", "when": f"attributes.by == {by}", "where": "item.own", "by": by}
        for by in FACTORS
    ]
    written = policy(SCORE, rules=rules)
    written["pipelines"]["none"] = {}
    print("pipeline  by     boosted in the top 10  nDCG@10")
    with Server(None, {"shop": written}) as server:
        for pipeline, by in itertools.product(written["pipelines"], FACTORS):
            how = {"pipeline": pipeline, "attributes": {"by": by}, "top_n": SHOWN}
            pages = [
                ids(server.rank(query["query"], sent, **how))
                for query, sent in zip(judged, lists, strict=True)
            ]
            own = fmean(
                sum(sent[at]["own"] for at in page) for sent, page in zip(lists, pages, strict=True)
            )
            print(f"{pipeline:9} {by:<6} {own:<22.2f} {mean_ndcg(judged, pages):.3f}", flush=True)


class Shop:
    def __init__(self, server, shown):
        self._server, self._shown, self._events = server, shown, []

    def search(self, query, session, **how):
        how = {"candidates": candidates_of(query), "top_n": self._shown} | how
        return self._server.rank(query["query"], user={"session_id": session}, **how)

    def react(self, answer, item, kinds=("click",)):
        event = {"request_id": answer["request_id"], "id": item}
        self._events += [event | {"type": kind} for kind in kinds]

    def send_feedback(self, wait_s):
        self._server.post("/v1/feedback", {"events": self._events}).raise_for_status()
        self._events = []
        time.sleep(wait_s)

    def pages_with(self, query, item):
        """How many of some new visitors find it on the first page. They teach nothing."""
        pages = (ids(self.search(query, f"visitor {n}", shown=0)) for n in range(VISITORS))
        return sum(item in page[:SHOWN] for page in pages)


def ordinary_searches(shop, queries, searches):
    top_label = max(one["label"] for query in queries for one in query["candidates"])
    shoppers = Shoppers("position", chances_for(top_label))
    for number in range(searches):
        for query in queries:
            answer = shop.search(query, f"shopper {number}")
            page = ids(answer)
            for place in shoppers.clicks([query["candidates"][at]["label"] for at in page]):
                shop.react(answer, page[place])
        if number % 10 == 9:
            shop.send_feedback(0.5)
    shop.send_feedback(LEARNING_S)


def choose(shop, query, item, sessions, repeats, kinds, filtered):
    """Each session finds the item in the whole list, or filters the list down to it.

    Returns whether any of them was served it on a first page.
    """
    places = []
    sent = [candidates_of(query)[item]] if filtered else candidates_of(query)
    for session, _ in itertools.product(range(sessions), range(repeats)):
        answer = shop.search(query, f"odd {item} {session}", candidates=sent, top_n=None)
        shop.react(answer, item, kinds)
        places.append(ids(answer).index(item))
    return min(places) < SHOWN


BUYING = ("click", "cart", "purchase")
GROUPS = {
    "5 sessions click": (5, 1, ("click",), False),
    "5 sessions click, cart and purchase": (5, 1, BUYING, False),
    "5 sessions do so in 4 searches each": (5, 4, BUYING, False),
    "5 sessions filter down to it and purchase": (5, 1, BUYING, True),
    "10 sessions click": (10, 1, ("click",), False),
    "20 sessions click": (20, 1, ("click",), False),
}


@app.command
def shoppers(file: Path, *, queries: int = 30, searches: int = 200, shown: int = SHOWN):
    """After ordinary searches, each group chooses a random item of low relevance off the page."""
    judged, chance = read_queries(file, queries), random.Random(0)
    with Server(None, {"shop": policy(SCORE, {"type": "clicks"})}) as server:
        shop = Shop(server, shown)
        ordinary_searches(shop, judged, searches)
        spare = []
        for query in judged:
            results = shop.search(query, "probe", top_n=None, shown=0)["results"][SHOWN:]
            low = [one["id"] for one in results if one["relevance"] < LOW_RELEVANCE]
            spare.append(chance.sample(low, len(low)))
        print(f"{'':42} met the item  items  first pages with it: before, after")
        for name, behaviour in GROUPS.items():
            targets = [(query, low.pop()) for query, low in zip(judged, spare, strict=True) if low]
            before = [shop.pages_with(*target) for target in targets]
            on_page = [choose(shop, *target, *behaviour) for target in targets]
            shop.send_feedback(LEARNING_S)
            after = [shop.pages_with(*target) for target in targets]
            for met in sorted(set(on_page)):
                chosen = [one == met for one in on_page]
                was, now = (sum(itertools.compress(pages, chosen)) for pages in (before, after))
                where, items = "on page one" if met else "only below", sum(chosen)
                print(f"{name:42} {where:13} {items:<6} {was}, {now} of {items * VISITORS}")


if __name__ == "__main__":
    app()
