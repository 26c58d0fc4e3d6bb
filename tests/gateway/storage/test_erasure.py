import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from sqlalchemy import event

from gateway.quotas.ledger import SqlLedger
from gateway.reports.usage import usage_report
from gateway.storage import erasure
from gateway.storage.database import FILE_NAME, Database
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog, ShadowEntry, ShadowLog
from gateway.storage.tables import feedback, shadows
from tests.gateway.storage.support import click, entry, logged, rows_in
from tests.server import Server
from tests.shop import policy

SEARCHES = {
    "before sign-in": (None, "tablet"),
    "signed in": ("ann", "tablet"),
    "on the phone": ("ann", "phone"),
    "after sign-out": (None, "phone"),
    "housemate": ("bob", "tablet"),
    "session named like her": (None, "ann"),
}

REVISION_1 = Path(__file__).parents[2] / "released/revision_1.sql"


def searches(log, names=SEARCHES):
    for name in names:
        log.add(entry(name, user_id=SEARCHES[name][0], session_id=SEARCHES[name][1]))


async def left(database, tenant="acme"):
    return {row.request_id for row in await logged(database, tenant)}


@pytest.mark.parametrize("stored", [6, 2, 1, 0])
@pytest.mark.parametrize(
    ("who", "gone"),
    [
        (("ann", None), {"before sign-in", "signed in", "on the phone", "after sign-out"}),
        ((None, "tablet"), {"before sign-in", "signed in", "housemate"}),
        (("cy", "tablet"), {"before sign-in"}),
    ],
)
async def test_sessions_go_whether_stored_or_queued(database, monkeypatch, stored, who, gone):
    monkeypatch.setattr(erasure, "BATCH_ROWS", 1)
    log, names = RequestLog(database), list(SEARCHES)
    log.add(entry("elsewhere", tenant="other", user_id="ann", session_id="tablet"))
    searches(log, names[:stored])
    await log.flush()
    searches(log, names[stored:])
    await erase(database, "acme", *who)
    log.add(entry("later", session_id="tablet"))
    await log.flush()
    assert await left(database) == set(SEARCHES) - gone | {"later"}
    assert await left(database, "other") == {"elsewhere"}


async def test_a_sessions_feedback_and_shadows_go_with_it(database, started):
    log, shadow_log = RequestLog(database), ShadowLog(database)
    searches(log)
    await log.flush()
    store = await started(FeedbackStore(database))
    await store.add("acme", [click("before sign-in"), click("housemate")], 30)
    shadow_log.add(ShadowEntry("acme", "before sign-in", None, time.time(), 30, "{}", "tablet"))
    assert await erase(database, "acme", "ann") == 4
    await shadow_log.flush()
    assert (await rows_in(database, feedback), await rows_in(database, shadows)) == (1, 0)


async def test_no_step_reads_the_whole_log(tmp_path, started):
    database, plans = await started(Database(tmp_path)), []
    searches(log := RequestLog(database))
    await log.flush()

    @event.listens_for(database._engine, "before_cursor_execute")
    def explain(_connection, cursor, statement, parameters, *_):
        plans.extend(cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    await erase(database, "acme", "ann")
    assert "requests_by_session" in str(plans)
    assert "SCAN requests" not in str(plans)


async def test_a_database_of_revision_1_opens_whole_and_its_sessions_can_go(tmp_path, started):
    def contents():
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
            return {
                table: connection.execute(f"SELECT * FROM {table}").fetchall()
                for table in ("requests", "feedback", "shadows", "usage", "leases", "erasures")
            }

    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript(REVISION_1.read_text())
    before = contents()
    assert all(before.values())
    database = await started(Database(tmp_path))
    assert contents() == before | {
        "erasures": [(*row, "user") for row in before["erasures"]],
        "requests": [(*row, None, False) for row in before["requests"]],
    }
    usage = await usage_report(SqlLedger(database), start=datetime.min, end=datetime.max)
    assert usage.cost_usd == 0.25

    assert await erase(database, "acme", "u1") == 4
    assert await left(database) == {"stranger"}


def test_the_route_takes_a_user_or_a_session():
    with Server({}, {"shop": policy()}) as server:
        for user in ({"session_id": "s"}, {"session_id": 7}, {"session_id": "s", "id": "ann"}):
            server.rank("mug", ["red mug"], user=user)
        server.stop()
        server.start()
        bodies = [{"session_id": "7"}, {"id": "ann"}, {"id": "guest"}]
        answers = [server.post("/v1/users/erase", body).json() for body in bodies]
        assert answers == [{"requests": 1}, {"requests": 2}, {"requests": 0}]
        assert server.post("/v1/users/erase", {}).status_code == 400
