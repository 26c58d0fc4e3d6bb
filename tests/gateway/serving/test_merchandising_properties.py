"""Any mix of rules and curations, through the service, page by page."""

import random
from dataclasses import replace

import pytest

from policies.config.references import Scope
from policies.curations.validation import parse_curations
from policies.merchandising import Merchandising
from policies.policy import RuleFile
from tests.shop import ids

MIXES = 60
SOLD_OUT = {"action": "hide", "where": "item.stock == 0"}
COLLAPSE = {"action": "collapse", "field": "family"}
SLOT = 6
"""The position of the paid slot. Pins by id stay above it."""
OTHER_RULES = [
    {"action": "boost", "where": 'item.brand == "a"', "by": 3},
    {"action": "boost", "where": "item.paid", "by": 0.5},
    {"action": "bury", "where": 'item.brand == "b"'},
    {"action": "limit", "field": "brand", "at_most": 1, "within": 4},
    {"action": "hide", "where": "true", "when": 'query == "other"'},
]


def scored_by(provider):
    return {"stages": [{"type": "score", "providers": [provider]}]}


SETTINGS = {
    "plain": {"pipelines": {"default": scored_by("lexical")}},
    "degraded": {"pipelines": {"default": scored_by("jina")}},
    "interleaved": {
        "pipelines": {"default": {}, "new": scored_by("lexical")},
        "experiments": [{"name": "try", "mode": "interleave", "variant": "new"}],
    },
}


class Mix:
    def __init__(self, seed):
        chance = self.chance = random.Random(seed)
        self.items = {
            f"i{number}": {
                "id": f"i{number}",
                "title": " ".join(chance.choices(["red", "boots", "mug"], k=3)),
                "family": chance.randrange(14),
                "brand": chance.choice("abc"),
                "stock": chance.randrange(8),
                "paid": chance.random() < 0.3,
            }
            for number in range(24)
        }
        names = list(self.items)
        self.collapses, self.has_slot = chance.random() < 0.6, chance.random() < 0.5
        self.hidden = set(chance.sample(names, chance.randrange(4)))
        of_family = {self.items[name]["family"]: name for name in chance.sample(names, len(names))}
        pinned = chance.sample(list(of_family.values()), 4)
        self.in_order, self.pins = pinned[:2], dict(zip(pinned[2:], (1, 5), strict=True))
        rules = [*chance.sample(OTHER_RULES, chance.randrange(5)), *[COLLAPSE] * self.collapses]
        rules += [{"action": "pin", "where": "item.paid", "positions": [SLOT]}] * self.has_slot
        rules.append({"action": "pin", "ids": self.in_order, "position": 2})
        rows = [{"id": name, "action": "hide"} for name in sorted(self.hidden)]
        rows += [{"id": name, "position": position} for name, position in self.pins.items()]
        rows += [{"id": chance.choice(names), "action": action} for action in ("boost", "bury")]
        curations, _ = parse_curations([{"query": "Red-Boot"} | row for row in rows])
        written = {"rules": chance.sample(rules, len(rules))}
        parsed = RuleFile.model_validate(written, context=Scope({}, None)).rules
        self.merchandising = Merchandising(1, curations, parsed)

    def visible(self):
        return {name for name, item in self.items.items() if item["stock"]} - self.hidden

    def group(self, name):
        return self.items[name]["family"] if self.collapses else name


@pytest.fixture(params=SETTINGS)
async def serve(request, open_shop, vendor):
    vendor.behave("status", status=401)
    written = SETTINGS[request.param] | {"deadline_ms": 30_000, "rules": [SOLD_OUT]}
    shop = await open_shop(written, {"jina": vendor.settings("jina")})
    tenants = shop.gateway.tenants.by_name

    async def serve(mix, names, **rest):
        tenants["shop"] = replace(tenants["shop"], merchandising=mix.merchandising)
        sent = [mix.items[name] for name in names]
        answer = await shop.rank("red boots", sent, user={"id": "u1"}, **rest)
        assert answer["meta"]["degraded"] == (request.param == "degraded")
        assert bool(answer["meta"]["experiment"]) == (request.param == "interleaved")
        return answer

    return serve


async def test_pages_make_up_one_list_that_keeps_every_rule(serve):
    for mix in map(Mix, range(MIXES)):
        whole = await serve(mix, mix.items)
        order, visible = ids(whole), mix.visible()
        variants = {one["id"]: one.get("variants", []) for one in whole["results"]}
        assert sorted(order + [one for some in variants.values() for one in some]) == sorted(
            visible
        )
        assert all(mix.group(one) == mix.group(name) for name in order for one in variants[name])
        assert len(set(map(mix.group, order))) == len(order) == whole["meta"]["total"]
        in_order = [name for name in mix.in_order if name in visible]
        assert order[1 : 1 + len(in_order)] == in_order
        assert all(order[at - 1] == name for name, at in mix.pins.items() if name in visible)
        free = set(order) - {*mix.pins, *in_order}
        if mix.has_slot and any(mix.items[name]["paid"] for name in free):
            assert mix.items[order[SLOT - 1]]["paid"]

        size, results, earlier = mix.chance.randint(2, 7), [], None
        for offset in range(0, len(order), size):
            names = mix.chance.sample(list(mix.items), len(mix.items)) if offset else mix.items
            page = await serve(mix, names, offset=offset, top_n=size, page_of=earlier)
            results, earlier = results + page["results"], page["request_id"]
        assert [(one["id"], one.get("variants", [])) for one in results] == list(variants.items())


async def test_nothing_repeats_or_is_skipped_while_candidates_come_and_go(serve):
    for mix in map(Mix, range(MIXES)):
        names, seen, earlier = list(mix.items), [], None
        first = set(names[:16]) & mix.visible()
        for offset in range(0, 27, 3):
            page = await serve(
                mix, names if offset else names[:16], offset=offset, top_n=3, page_of=earlier
            )
            assert set(ids(page)) <= mix.visible()
            for name, position in mix.pins.items():
                if name in first & mix.visible() and offset < position <= offset + 3:
                    assert ids(page)[position - 1 - offset] == name
            seen, earlier = seen + ids(page), page["request_id"]
            mix.items[mix.chance.choice(names)]["stock"] = 0
        groups = list(map(mix.group, seen))
        assert len(set(groups)) == len(groups)
        assert set(map(mix.group, mix.visible())) <= set(groups)
