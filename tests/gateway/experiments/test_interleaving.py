import random
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.experiments import trial
from gateway.experiments.interleaving import team_draft
from gateway.storage.log_reader import read_requests
from tests.gateway.experiments.support import (
    AS_SENT,
    CANDIDATES,
    act,
    arm_of,
    codes,
    report_of,
    scored_by,
    search,
    trying,
)
from tests.shop import ids, outcomes

BRANDED = [one | {"brand": brand} for one, brand in zip(CANDIDATES, "aabbaa", strict=True)]
RULES = {
    "none": [],
    "pin": [{"action": "pin", "id": "i4", "position": 2}],
    "limit": [{"action": "limit", "field": "brand", "at_most": 1, "within": 2}],
    "bury": [{"action": "bury", "where": "item.id == 'i5'"}],
    "hide": [{"action": "hide", "when": "pipeline == 'new'", "where": "item.id == 'i0'"}],
}
RULES["all"] = [rule for rules in RULES.values() for rule in rules]


@given(st.permutations(range(9)), st.lists(st.booleans(), min_size=5, max_size=5))
def test_teams_take_turns_at_their_best_free_item(variant, coins):
    lists = {"c": list(range(9)), "v": variant}
    draft = list(team_draft(lists["c"], lists["v"], coins).items())
    assert sorted(item for item, _ in draft) == lists["c"]
    for place, (item, team) in enumerate(draft):
        assert item == next(one for one in lists[team] if one not in dict(draft[:place]))
        assert (team == "v") == (coins[place // 2] != place % 2)


class Coins:
    def __init__(self, faces):
        self.random = iter(faces).__next__


@pytest.mark.parametrize("rules", RULES)
async def test_under_every_toss_rules_hold_and_no_position_favours_a_side(
    open_shop, monkeypatch, rules
):
    shop = await open_shop(trying("interleave", rules=RULES[rules]))
    for faces in product((0, 1), repeat=3):
        monkeypatch.setattr(trial, "coins_for", lambda *_, faces=faces: Coins(faces))
        answer = await search(shop, "u1", candidates=BRANDED, explain=True)
        order, scores = ids(answer), [result["score"] for result in answer["results"]]
        hidden = ["i0"] if rules in ("hide", "all") else []
        assert sorted(hidden + order) == AS_SENT
        assert [one["id"] for one in answer["hidden"]] == hidden
        assert scores == sorted(set(scores), reverse=True)
        assert order[1] == "i4" or rules not in ("pin", "all")
        assert order[-1] == "i5" or rules not in ("bury", "all")
        assert {"i2", "i3"} & set(order[:2]) or rules != "limit"

    await shop.gateway.request_log.flush()
    logged = await shop.gateway.database.report(lambda c: list(read_requests(c, "shop")))
    pages = [request.experiment.detail[3] for request in logged]
    positions = [Counter(teams) for teams in zip(*pages, strict=True)]
    assert all(credits["c"] == credits["v"] for credits in positions)
    assert any(credits["v"] for credits in positions)
    assert positions[1] == {"-": 8} or rules not in ("pin", "all")


async def test_pages_follow_one_draft_and_their_clicks_are_credited(open_shop):
    shop = await open_shop(trying("interleave"))
    for user in ("u1", "u2", "u3"):
        whole, first = await search(shop, user), await search(shop, user, top_n=2)
        by_offset = await search(shop, user, top_n=2, offset=2)
        by_id = await search(shop, user, top_n=2, offset=4, page_of=first["request_id"])
        assert ids(first) + ids(by_offset) + ids(by_id) == ids(whole)
        assert arm_of(by_id) == "interleaved"
        await act(shop, (by_id, "i3"))
    report = await report_of(shop)
    assert (report.samples, report.variant.samples, report.metrics["clicks"].variant) == (12, 9, 1)


async def test_a_stranger_is_enrolled_only_if_no_page_can_follow(open_shop):
    shop = await open_shop(trying("interleave"))
    assert arm_of(await search(shop)) == "interleaved"
    first, second = await search(shop, top_n=3), await search(shop, offset=3)
    assert ids(first) + ids(second) == AS_SENT


@pytest.mark.parametrize(("liked", "verdict"), [("i5", "variant"), ("i0", "control")])
async def test_the_side_whose_items_are_chosen_wins(open_shop, liked, verdict):
    shop = await open_shop(trying("interleave"))
    await act(shop, *[(await search(shop, f"u{number}"), liked) for number in range(40)])
    assert (await report_of(shop)).verdict == verdict


async def test_blind_clicks_repeats_and_one_zealot_name_no_winner(open_shop):
    shop, chance = await open_shop(trying("interleave")), random.Random(1)
    events = [(await search(shop, "zealot"), "i5") for _ in range(200)]
    for number in range(100):
        answer = await search(shop, f"u{number}")
        item = ids(answer)[chance.choice([0, 0, 1, 2])]
        events += [(answer, item)] * (9 if item == "i5" else 1)
    await act(shop, *events)
    report = await report_of(shop)
    assert (report.verdict, report.users) == ("undecided", 101)
    assert report.metrics["clicks"].variant == pytest.approx(0.5, abs=0.12)


async def test_both_sides_are_paid_for_and_reported(open_shop, vendor):
    prices = {"cohere": 2, "jina": 5}
    providers = {
        name: vendor.settings("cohere", price={"per_1k_searches": price})
        for name, price in prices.items()
    }
    providers["jina"]["model"] = "rerank-v4.0-pro"
    shop = await open_shop(trying("interleave", scored_by("jina"), scored_by("cohere")), providers)
    answer = await search(shop, "u1")
    assert (outcomes(answer), answer["meta"]["cost_usd"]) == (
        [("cohere", "ok"), ("jina", "ok")],
        0.007,
    )
    report = await report_of(shop)
    assert (report.control.cost_per_1k_usd, report.variant.cost_per_1k_usd) == (2, 5)


async def test_a_call_that_both_sides_share_is_paid_once_and_makes_neither_look_free(
    open_shop, vendor
):
    policy = trying("interleave", scored_by("cohere"), scored_by("cohere"))
    shop = await open_shop(policy, {"cohere": vendor.settings("cohere")})
    answers = [await search(shop, "u1") for _ in range(2)]
    assert [answer["meta"]["cost_usd"] for answer in answers] == [0.002, 0]
    report = await report_of(shop)
    assert (report.control.cost_per_1k_usd, report.variant.cost_per_1k_usd) == (1, 1)


async def test_the_variant_has_the_controls_deadline(open_shop, vendor):
    vendor.behave("hang")
    policy = trying("interleave", scored_by("jina", deadline_ms=600_000), {"deadline_ms": 100})
    shop = await open_shop(policy, {"jina": vendor.settings("jina")})
    answer = await search(shop, "u1")
    assert (ids(answer), answer["meta"]["degraded"]) == (AS_SENT, True)
    report = await report_of(shop)
    assert (report.control.failure_rate, report.variant.failure_rate) == (0, 1)
    assert codes(report) == ["degraded"]
