"""The stored sums equal a recomputation from the log, however the log arrived."""

import random
import time
from functools import partial

import pytest

from gateway.reports import breakdowns
from gateway.reports.campaigns import campaign_report, campaign_trend
from gateway.reports.search_quality import findings, stored
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage import tables
from gateway.storage.clock import DAY_S
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from gateway.storage.retention import purge_batch
from tests.gateway.aggregation.support import aggregate
from tests.gateway.reports.quality_oracle import comparable, recomputed
from tests.gateway.storage.support import click, entry, logged, rows_in

TODAY = time.time() // DAY_S * DAY_S
PERSONAL = tables.breakdown_values, tables.quality_queries, tables.keyed_state


def random_search(chance, number):
    days_ago, locale = (
        chance.choice([1, 2, 3, 12, 13]),
        chance.choice(["nl_NL", "nl-nl", "de", None]),
    )
    query = chance.choice(["Hat", "hat ", "mug", "fell", "junk", "none", f"rare {number % 40}"])
    fails = query == "junk" or (query, days_ago < 7) == ("fell", True)
    fails |= (query.lower().strip(), locale) == ("hat", "de")
    search = entry(
        f"r{number}",
        tenant=chance.choice(["acme"] * 9 + ["other"]),
        time=TODAY - days_ago * DAY_S + chance.uniform(0, 7200),
        query=query,
        locale=locale,
        ids=[] if query == "none" else ["a", "b", "c"],
        shown=chance.choice([None] * 8 + [0, 2]),
        offset=chance.choice([0] * 9 + [3]),
        user_id=chance.choice([None, f"u{chance.randrange(25)}"]),
        session_id=chance.choice([None, f"s{chance.randrange(200)}"]),
        attributes={"visit": f"v{number}"} | chance.choice([{}, {"page": 1}, {"page": "home"}]),
        campaigns=chance.choice([None, {"a": "winter", "c": "winter", "b": "sale"}]),
        missing_pins=chance.choice([(), (), ["gone"]]),
    )
    kinds = [{}, {}, {"dwell_ms": 100}, {"type": "cart"}, {"type": "purchase"}]
    events = [
        click(search.request_id, id=chance.choice("aabcx"), at=search.time, **chance.choice(kinds))
        for _ in range(0 if fails or days_ago == 2 else chance.choice([0, 1, 2, 3]))
    ]
    return search, events


@pytest.mark.parametrize("seed", range(2))
async def test_figures_equal_those_recomputed_from_the_log(database, started, monkeypatch, seed):
    monkeypatch.setattr(findings, "MIN_SEARCHES", 5)
    monkeypatch.setattr(breakdowns, "MAX_VALUES", 10)
    if seed:
        for name, limit in {"MAX_PER_DAY": 6, "MAX_COMMONEST": 3, "MAX_UNCLICKED": 2}.items():
            monkeypatch.setattr(stored, name, limit)
    chance, log = random.Random(seed), RequestLog(database)
    feedback = await started(FeedbackStore(database))
    rounds = [([], []) for _ in range(12)]
    for number in range(1500):
        search, events = random_search(chance, number)
        chance.choice(rounds)[0].append(search)
        for event in events:  # In any round, so early as often as late.
            chance.choice(rounds)[1].append((search.tenant, event))
    for searches, events in rounds:
        for search in searches:
            log.add(search)
        await log.flush()
        for tenant in ("acme", "other"):
            await feedback.add(tenant, [one for whose, one in events if whose == tenant], 30)
        await aggregate(database, rows=chance.choice([1, 7, 60, 1000]), steps=chance.randrange(5))
        await erase(database, "acme", None, f"s{chance.randrange(200)}")
    for user in chance.sample(range(25), 3):
        await erase(database, "acme", f"u{user}")
    await aggregate(database, rows=chance.choice([50, 1000]))

    for tenant, by in [("other", None), ("acme", "page"), ("acme", "provider"), ("acme", "locale")]:
        report = await database.report(partial(search_quality, tenant=tenant, by=by))
        assert comparable(report) == await database.report(
            partial(recomputed, tenant=tenant, by=by)
        )
    assert "fell" in [one.query for one in report.worse]
    assert {"junk", "none"} <= {one.query for one in report.gaps}

    capped = await database.report(partial(search_quality, tenant="acme", by="visit"))
    assert capped.groups[0].value == breakdowns.OTHER
    left = await logged(database)
    campaigns = await database.report(partial(campaign_report, tenant="acme"))
    placed = [one for one in left if one.merchandising and one.merchandising.campaigns]
    sale = next(one for one in campaigns.campaigns if one.name == "sale")
    assert sale.impressions == sum("b" in one.ids[: one.shown] for one in placed)
    assert sale.carts == sum(
        "b" in one.ids[: one.shown] and ("b", "cart") in [event[:2] for event in one.events]
        for one in placed
    )
    trend = await database.report(partial(campaign_trend, tenant="acme", name="sale"))
    assert (len(trend), sum(day.clicks for day in trend)) == (5, sale.clicks)
    missed = [one for one in left if one.merchandising and one.merchandising.missing_pins]
    assert campaigns.missing_pins[0].searches == sum(not one.page_offset for one in missed)


@pytest.mark.parametrize("ending", ["erasure", "expiry"])
async def test_nothing_of_a_person_outlives_their_searches(database, started, ending):
    log, feedback = RequestLog(database), await started(FeedbackStore(database))
    theirs = {"user_id": "ann", "query": "ann smith", "attributes": {"mail": "ann@example.com"}}
    for number in range(40):
        log.add(entry(f"r{number}", time=TODAY - 1000 - number, locale="ann", **theirs))
    await log.flush()
    await aggregate(database, rows=7)
    await feedback.add("acme", [click("r3"), click("r30")], 30)
    await aggregate(database)
    assert all([await rows_in(database, table) for table in PERSONAL])

    if ending == "erasure":
        await erase(database, "acme", "ann")
        await aggregate(database, rows=3)
    else:
        first_expiry = min(search.expires for search in await logged(database))
        await database.run(partial(purge_batch, now=first_expiry))
    assert [await rows_in(database, table) for table in PERSONAL] == [0, 0, 0]
    report = await database.report(partial(search_quality, tenant="acme"))
    assert sum(week.searches for week in report.weeks) == (0 if ending == "erasure" else 40)
