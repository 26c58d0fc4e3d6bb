import asyncio
import itertools
import json
import math
import random
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from gateway.cli import report as report_command
from gateway.cli.offline import TenantOptions
from gateway.reports.search_quality.analysis import search_quality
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
