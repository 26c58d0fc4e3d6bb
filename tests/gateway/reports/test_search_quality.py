import asyncio
import itertools
import json
import math
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from gateway.cli import report as report_command
from gateway.cli.offline import TenantOptions
from gateway.reports.search_quality.analysis import search_quality
from gateway.reports.search_quality.one_query import query_report
from gateway.reports.search_quality.related import queries_sharing_a_word
from gateway.reports.search_quality.sample import sample_queries
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from tests.gateway.aggregation.support import aggregate
from tests.gateway.storage.support import click, entry

TODAY = datetime.now(UTC).replace(hour=12, minute=0)
MONDAY = TODAY - timedelta(days=TODAY.weekday() + 21)


@pytest.fixture
async def report_on(database, started):
    """Takes searches as (day, query, clicked ids, other fields of the log's entry)."""
    log, feedback = await started(RequestLog(database)), await started(FeedbackStore(database))
    numbers = map(str, itertools.count())

    async def report(searches, tenant="default", **options):
        events = []
        for (day, query, clicked, rest), number in zip(searches, numbers, strict=False):
            at = (MONDAY + timedelta(days=day)).timestamp()
            log.add(entry(number, **{"tenant": "default", "time": at, "query": query} | rest))
            events += [click(number, id=item) for item in clicked]
        await feedback.add("default", events, 30)
        await log.flush()
        await aggregate(database)
        return await database.report(partial(search_quality, tenant=tenant, **options))

    return report


async def test_ndcg_by_week_and_attribute(report_on):
    app = {"attributes": {"device": {"kind": "app"}}}
    searches = [
        (0, "q", ["a", "a"], app),
        (6, "q", [7, "never served"], {}),
        (6, "q", [7], {"shown": 1}),
        (6, "q", ["a"], {"shown": 0}),
        (7, "q", ["a"], {"offset": 2}),
    ]
    report = await report_on(searches, by="device.kind")
    assert [(week.monday, week.searches, week.clicked, week.ndcg) for week in report.weeks] == [
        (MONDAY.date(), 3, 2, round((1 + 1 / math.log2(3)) / 2, 4)),
        (MONDAY.date() + timedelta(days=7), 1, 1, 0.5),
    ]
    assert [(one.value, one.weeks[0].searches) for one in report.groups] == [(None, 2), ("app", 1)]
    later = await report_on([], start=(MONDAY + timedelta(days=6.5)).timestamp(), by="pipeline")
    assert later.groups[0].weeks == report.weeks[1:]
    assert (await report_on([], tenant="other", by="locale")).weeks == []


async def test_declines_and_gaps_stand_out_from_noise_outages_and_one_shopper(report_on):
    luck = random.Random(0)
    chances = {f"steady {n}": (0.5, 0.5) for n in range(15)} | {"Fell": (0.8, 0.2), "junk": (0, 0)}
    searches = [
        (day, query, ["a"] * (luck.random() < chance), {})
        for query, both in chances.items()
        for day, chance in zip((0, 10), both, strict=True)
        for _ in range(40)
    ]
    searches += [(10, "nothing", [], {"ids": []})] * 25
    searches += [(10, "steady 1", [], {"user_id": "robot"})] * 200
    searches += [(11, "steady 2", [], {})] * 200  # No feedback came on this day.
    report = await report_on(searches)
    assert [one.query for one in report.worse] == ["fell"]
    assert [(gap.query, gap.empty) for gap in report.gaps] == [("junk", 0), ("nothing", 25)]


@pytest.mark.parametrize("url", [None])
async def test_the_command_prints_users_text_as_text(report_on, tmp_path, capsys):
    text = "[red]x\x1b[2j"
    await report_on([(0, text, [], {"ids": [], "locale": text})] * 20)
    await asyncio.to_thread(
        report_command.command, options=TenantOptions(data=tmp_path), by="locale"
    )
    assert capsys.readouterr().out.count(repr(text)) == 4
    await asyncio.to_thread(
        report_command.command, options=TenantOptions(data=tmp_path), as_json=True
    )
    assert json.loads(capsys.readouterr().out)["quality"]["gaps"][0]["query"] == text


def kinds(report):
    return [note.kind for note in report.notes]


async def test_a_query_that_fails_in_one_locale_is_listed_for_it(report_on):
    searches = [
        (day, query, ["a"] * ((query, locale) != ("hat", "nl-NL")), {"locale": locale})
        for day in (0, 10)
        for query in ("hat", "mug")
        for locale in ["en-US"] * 40 + ["nl-NL"] * 12
    ]
    report = await report_on(searches, by="locale")
    assert report.gaps == []
    assert {one.value: [gap.query for gap in one.gaps] for one in report.groups} == {
        "en-us": [],
        "nl-nl": ["hat"],
    }
    assert (report.dimensions[0].name, report.dimensions[0].values) == ("locale", 2)
    assert "Choose from: locale" in (await report_on([], by="local")).notes[-1].message


async def test_old_thin_and_unfinished_figures_are_said_to_be(report_on):
    today = (TODAY - MONDAY).days
    report = await report_on([(2, "q", ["a"], {})])
    assert kinds(report) == ["traffic_stopped", "too_little_data"]
    report = await report_on([(2, "q", ["a"], {})] * 30 + [(today, "q", [], {})] * 30)
    assert kinds(report) == ["feedback_stopped", "too_little_data", "unfinished_week"]
    assert report.recent.last == report.last_feedback.date() == (MONDAY + timedelta(2)).date()
    assert [week.finished for week in report.weeks] == [True, False]
    assert report.gaps == []


async def test_an_outage_for_part_of_a_day_makes_no_query_worse(report_on):
    searches = [(day, "q", ["a"], {}) for day in (0, 9, 10) for _ in range(30)]
    report = await report_on(searches + [(10.2, "q", [], {})] * 100)
    assert (report.worse, report.compared) == ([], 1)


async def test_without_feedback_only_queries_that_mostly_find_nothing_are_gaps(report_on):
    nothing = [(0, query, [], {"ids": []}) for query in ("sometimes", "never") for _ in range(20)]
    report = await report_on(nothing + [(0, "sometimes", [], {})] * 100)
    assert [gap.query for gap in report.gaps] == ["never"]
    assert "no_feedback" in kinds(report)


async def test_feedback_is_unmatched_until_its_search_is_logged(report_on, database, started):
    store, at = await started(FeedbackStore(database)), time.time() - 600
    events = [click("0", at=at), click("stray", at=at), click("just now")]
    await store.add("default", events, 30)
    assert (await report_on([])).unmatched == 2
    assert (await report_on([(0, "q", [], {})])).unmatched == 1
    assert (await report_on([], tenant="other")).unmatched == 0


async def test_one_querys_trend_and_results(report_on, database):
    dutch = {"locale": "nl", "ids": ["b", "a"], "user_id": "u1"}
    await report_on([(0, "Hat", ["a"], {}), (0, "mug", [], {}), *[(2, "hat", [], dutch)] * 2])

    def read(query, **options):
        return database.report(partial(query_report, tenant="default", query=query, **options))

    report = await read(" HAT", by="locale")
    assert [(day.searches, day.ndcg, day.has_feedback) for day in report.days] == [
        (1, 1.0, True),
        (1, None, False),
    ]
    assert {one.value: one.clicked for one in report.groups} == {"nl": 0, None: 1}
    assert [(one.id, one.impressions, one.position, one.clicks) for one in report.items] == [
        ("a", 3, 1.7, 1),
        ("b", 2, 1.0, 0),
        ("7", 1, 2.0, 0),
    ]
    report = await read("hat", by="locale", value="nl")
    assert (report.searches, [one.id for one in report.items]) == (1, ["b", "a"])
    assert (await read("never \0 searched \ud800", by="page", value="x")).searches == 0

    await erase(database, "default", "u1")
    await aggregate(database)
    assert ((report := await read("hat")).searches, report.items_from) == (1, 1)


async def test_queries_that_share_a_word(report_on, database):
    queries = ["red hat", "red wool hat", "hat", "hat", "red mug", "the lamp"]
    await report_on([(0, query, [], {}) for query in queries])
    related = partial(queries_sharing_a_word, query="Red hat")
    assert await database.report(partial(related, tenant="default")) == [
        "red wool hat",
        "hat",
        "red mug",
    ]
    assert await database.report(partial(related, tenant="other")) == []


async def test_a_sample_covers_head_middle_and_tail(report_on, database):
    counts = (
        {"": 99, "head": 60} | {f"m{n}": 10 for n in range(6)} | {f"t{n}": 1 for n in range(60)}
    )
    await report_on([(n % 3, query, [], {}) for query in counts for n in range(counts[query])])
    draw = partial(sample_queries, tenant="default")
    sample = await database.report(partial(draw, count=9))
    assert [one.segment for one in sample] == ["head"] + ["middle"] * 4 + ["tail"] * 4
    assert all(one.frequency == counts[one.query] for one in sample)
    assert sample == await database.report(partial(draw, count=9))
    assert sample != await database.report(partial(draw, count=9, seed=1))
    assert len({one.query for one in await database.report(partial(draw, count=999))}) == 67
