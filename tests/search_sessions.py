"""Simulated search sessions in a made-up shop, with slang, misspellings and translations planted.

Intents come ten to a department, whose products shoppers confuse. Demand falls off with rank.
"""

import csv
import random
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from gateway.training.expansion.events import SearchEvent
from gateway.training.expansion.sessions import split_sessions
from gateway.training.expansion.trainer import train

NAMED = [("sneakers", "tekkies", "sportschoenen"), ("bicycle", "pushbike", "fiets")]
DEPARTMENT, PRODUCTS = 10, 30
SHARES = {"usual": 62, "wording": 15, "one-off": 12, "slang": 3, "misspelling": 3, "translation": 5}
PLANTED = ("slang", "misspelling", "translation")
CLICKED = {"slang": 0.25, "misspelling": 0.3, "translation": 0.35}
"""The search engine serves these badly. For other queries it is 0.6."""


class Simulation(NamedTuple):
    events: list[SearchEvent]
    intents: dict[str, int]
    """By every query that was typed."""
    kinds: dict[str, str]


def made_up_word(chance):
    syllables = chance.randint(3, 4)
    return "".join(
        chance.choice("bcdfghklmnprstvz") + chance.choice("aeiou") for _ in range(syllables)
    )


def misspelt(word, chance):
    at = chance.randrange(1, len(word) - 1)
    middle = chance.choice(["", word[at] * 2, chance.choice("qwxy")])
    return word[:at] + middle + word[at + 1 :]


def _falling(count):
    return list(accumulate(1 / rank for rank in range(1, count + 1)))


def simulate(events, intents, seed=0):
    chance = random.Random(seed)
    names = NAMED + [[made_up_word(chance) for _ in range(3)] for _ in range(intents - len(NAMED))]
    extras = [made_up_word(chance) for _ in range(300)]
    slips = [[misspelt(name[0], chance) for _ in range(2)] for name in names]
    by_demand = [0, 1, *chance.sample(range(2, intents), intents - 2)]
    demand, appeal = _falling(intents), _falling(PRODUCTS)
    result = Simulation([], {}, {})

    def wish():
        return chance.choices(by_demand, cum_weights=demand)[0]

    def typed(intent, kind):
        usual, slang, translation = names[intent]
        query = {
            "usual": usual,
            "wording": f"{extras[(intent + chance.randrange(4)) % 300]} {usual}",
            "one-off": f"{chance.choice(extras)} {usual} {chance.choice(extras)}",
            "slang": slang,
            "misspelling": chance.choice(slips[intent]),
            "translation": translation,
        }[kind]
        result.intents.setdefault(query, intent)
        result.kinds.setdefault(query, kind)
        return query

    def clicked(intent, kind):
        luck = chance.random() / (1.5 if kind in PLANTED else 1)
        if luck < 0.04:
            return f"promoted-{chance.randrange(5)}"
        if luck < 0.08:
            intent = wish()
        elif luck < 0.2:
            intent = min(intent - intent % DEPARTMENT + chance.randrange(DEPARTMENT), intents - 1)
        return f"sku-{intent}-{chance.choices(range(PRODUCTS), cum_weights=appeal)[0]}"

    while len(result.events) < events:
        user, time = f"u{chance.randrange(events // 8)}", 1.8e9 + chance.randrange(30 * 86_400)
        intent = wish()
        kind = chance.choices(list(SHARES), list(SHARES.values()))[0]
        locale = "nl-NL" if kind == "translation" or chance.random() < 0.02 else "en-GB"
        while True:
            query, clicks = typed(intent, kind), 0
            if chance.random() < CLICKED.get(kind, 0.6):
                clicks = chance.choice([1, 1, 1, 2, 2, 3])
            for product in [clicked(intent, kind) for _ in range(clicks)] or [""]:
                time += chance.randint(5, 120)
                result.events.append(SearchEvent(user, "", time, locale, query, product))
            luck = chance.random()
            if luck < 0.25:  # On to something else, in the same session.
                intent, kind = wish(), chance.choice(["usual", "usual", "wording", "one-off"])
            elif luck < 0.65 and not clicks:
                kind = chance.choice(["usual", "usual", "wording"])
            else:
                break
    return result


def hits(model, simulation, kinds=PLANTED):
    """For each query of these kinds: is one of its top three expansions of the same intent?"""
    intents = simulation.intents
    return {
        query: any(
            intents[one.query] == intents[query]
            for one in model.expand(query, "nl-NL" if kind == "translation" else "en-GB")[:3]
        )
        for query, kind in simulation.kinds.items()
        if kind in kinds
    }


def write_sessions(path, events):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [
                ("user", "time", "locale", "query", "product"),
                *((e.user, datetime.fromtimestamp(e.time, UTC), *e[3:]) for e in events),
            ]
        )


def searched(query, kind, users=12, locale="en-US"):
    """Different users, who each click one of three products of a kind."""
    return [
        SearchEvent(f"shopper {query} {locale} {n}", "", 1.8e9, locale, query, f"{kind}-{n % 3}")
        for n in range(users)
    ]


def small_shop():
    """Without noise, so that every right answer is plain."""
    kinds = {
        "shoe": [("sneakers", 60), ("running shoes",), ("tekkies", 6)],
        "bike": [("bicycle", 60), ("pushbike", 6), ("fiets", 3, "nl"), ("fahrrad", 9, "de-DE")],
        "legs": [("trousers",), ("pants", 30)],
        "briefs": [("underwear",), ("pants", 12, "en-GB")],
        "phone": [("iphone 14",), ("apple phone",)],
        "seat": [("sofa",), ("couch",)],
        "brolly": [("umbrella",)],
    }
    return [
        event
        for kind, queries in kinds.items()
        for query, *rest in queries
        for event in searched(query, kind, *rest)
    ]


def trained(events, sort_words=False):
    return train(split_sessions(events), sort_words)[0].saved()
