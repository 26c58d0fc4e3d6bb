"""The console over five weeks of simulated shoppers in the demo catalogue's shop.

python -m benchmarks.console_demo                # Serves until Ctrl-C.
python -m benchmarks.console_demo docs/images    # Saves the screenshots there instead.

The hosted provider is the mock vendor. Nothing here is a measurement.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.shoppers import Shoppers
from gateway.runtime import Gateway
from gateway.sources.candidates import DEMO_CATALOGUE
from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.feedback import FeedbackEvent
from gateway.tenants.config.loading import load_config
from policies.run.context import RunOptions
from tests.browser import chromium, open_console, settle
from tests.mock_vendor import MockVendor
from tests.server import COMMAND, Server, write_config
from tests.shop import Shop

SEARCHES, DAYS = 4000, 35
KEYS = {"ADMIN_API_KEY": "demo-admin", "GIFTS_KEY": "demo-gifts", "OUTLET_KEY": "demo-outlet"}
CATALOGUE = json.loads(DEMO_CATALOGUE.read_text(encoding="utf-8"))
# A word in the titles of the products that shoppers want, and what they type.
INTENTS = {
    "backpack": ["school backpack", "red backpack", "book bag", "rugzak", "bakpack"],
    "mug": ["coffee mug", "mugs", "tea cup", "beker"],
    "wine": ["red wine", "wine gift", "merlot", "wijn"],
    "candle": ["scented candle", "candles", "kaars"],
    "scarf": ["scarf", "silk scarf", "sjaal"],
    "chocolate": ["chocolate", "truffles", "choccies"],
    "headphones": ["headphones", "wireless headset", "earphones"],
    "puzzle": ["jigsaw", "puzzle", "legpuzzel"],
    "not stocked": ["umbrella", "phone case"],
}
SOLD_OUT_LATELY = "scented candle"


def scored_by(*providers):
    return {"type": "score", "providers": list(providers)}


def gifts_policy():
    popular = {"type": "blend", "weights": {"score": 0.3, "item.rating": 0.7}}
    varied = {"type": "diversify", "fields": ["category"], "relevance_weight": 0.6}
    web, app = 'attributes.device == "web"', 'attributes.device == "app"'
    return {
        "api_keys_env": "GIFTS_KEY",
        "budget_usd": {"day": 0.25, "month": 5},
        "deadline_ms": 10_000,
        "cache": {"ttl_s": 5},
        "log": {"retention_days": 60, "capture": 0.2},
        "pipelines": {
            "default": {"stages": [scored_by("lexical")]},
            "semantic": {"stages": [scored_by("local")]},
            "hosted": {"stages": [scored_by("cohere", "lexical")]},
            "top-rated": {"stages": [scored_by("lexical"), popular]},
            "varied": {"stages": [scored_by("lexical"), varied]},
        },
        "rules": [
            {"name": "sold-out", "action": "hide", "where": "item.stock == 0"},
            {"name": "high-margin", "action": "boost", "where": "item.margin > 0.55", "by": 1.1},
            {"name": "clearance-last", "action": "bury", "where": "item.clearance"},
        ],
        "experiments": [
            {"name": "ratings-first", "mode": "split", "variant": "top-rated", "when": web},
            {"name": "try-cohere", "mode": "interleave", "variant": "hosted", "when": app},
            {"name": "more-variety", "mode": "shadow", "variant": "varied"},
        ],
    }


async def simulate(server, vendor, clock):
    chance, shoppers = random.Random(1), Shoppers(chances=(0.01, 0.6), seed=1)
    queries = [(word, query) for word, typed in INTENTS.items() for query in typed]
    weights = [1 / (1 + INTENTS[word].index(query)) for word, query in queries]
    now, events = time.time(), []
    days = [now // DAY_S - chance.randrange(DAYS) for _ in range(SEARCHES)]
    times = sorted(filter(now.__gt__, (DAY_S * (day + chance.betavariate(3, 2)) for day in days)))
    async with Gateway(load_config(server.config), server.data) as gateway:
        await gateway.registry.start()
        gateway.ledger.clock = gateway.ledger.usage_buffer._clock = lambda: clock.now
        for at in times:
            if at // HOUR_S != clock.now // HOUR_S:
                await gateway.outcomes.flush()
            clock.now = at
            if chance.random() < 0.002 and at < now - DAY_S:
                vendor.behave("status", times=3)
            [(word, query)] = chance.choices(queries, weights)
            wanted = {one["id"] for one in CATALOGUE if word in one["title"].lower()}
            if query == SOLD_OUT_LATELY and clock.now > now - 7 * DAY_S:
                wanted = set()
            found = [one for one in CATALOGUE if one["id"] in wanted or chance.random() < 0.2]
            when = datetime.fromtimestamp(clock.now, UTC)
            answer = await Shop(gateway).rank(
                query,
                chance.sample(found, len(found)),
                tenant="gifts",
                options=RunOptions(now=when),
                locale=chance.choice(["en-GB", "en-GB", "nl-NL"]),
                attributes={"device": chance.choice(["web", "web", "app", "kiosk"])},
                user={"id": chance.randrange(SEARCHES // 3)},
                top_n=10,
            )
            await gateway.experiments.background.drain(5)
            page = [result["id"] for result in answer["results"]]
            for place in shoppers.clicks([item in wanted for item in page]):
                about = {"request_id": answer["request_id"], "id": page[place], "at": when}
                events.append(FeedbackEvent(type="click", **about))
                if chance.random() < 0.2:
                    events.append(
                        FeedbackEvent(type="purchase", value=chance.randrange(10, 60), **about)
                    )
        await gateway.feedback.add("gifts", events, 60)


def fill(server, vendor):
    """Spend and providers' outcomes are counted at the simulated time."""
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    with patch("gateway.telemetry.outcomes.time", clock):
        asyncio.run(simulate(server, vendor, clock))
    learn_expansions(server)


def learn_expansions(server):
    places = ["--config", server.config, "--data", server.data, "--tenant", "gifts"]
    model = server.config / "tenants" / "expansion.model"
    subprocess.run([*COMMAND, "train", "expansion", *places, "--out", model], check=True)
    write_config(server.config, gifts=gifts_policy() | {"expansion": {"model": model.name}})


def photograph(server, folder):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        open_console(
            page, server, "playground?products=demo&a=default&b=semantic", KEYS["ADMIN_API_KEY"]
        )
        page.get_by_role("region", name="B: semantic").wait_for()
        page.locator(".ribbons path").first.wait_for(state="attached")
        page.screenshot(path=folder / "playground.png")
        for name, place, drawn in (
            ("experiments", "experiments?name=ratings-first", "polygon"),
            ("query", f"query?query={SOLD_OUT_LATELY}", "polyline"),
        ):
            open_console(page, server, place)
            page.locator(drawn).first.wait_for(state="attached")
            settle(page)
            page.screenshot(path=folder / f"{name}.png")


def main():
    os.environ.update(KEYS)
    with MockVendor() as vendor:
        cohere = vendor.settings("cohere", budget_usd={"month": 10})
        gateway = {"admin_key_env": "ADMIN_API_KEY", "providers": {"cohere": cohere}}
        outlet = {"api_keys_env": "OUTLET_KEY"}
        server = Server(gateway, {"gifts": gifts_policy(), "outlet": outlet})
        fill(server, vendor)
        with server:
            if len(sys.argv) > 1:
                photograph(server, Path(sys.argv[1]))
            else:
                print(f"{server.url}/console opens with {KEYS['ADMIN_API_KEY']}", flush=True)
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                with suppress(KeyboardInterrupt):
                    signal.pause()


if __name__ == "__main__":
    main()
