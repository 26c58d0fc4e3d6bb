import time

import pytest

from gateway.reports import breakdowns as module
from gateway.reports.breakdowns import OTHER, breakdowns, dimension_named
from gateway.storage.clock import DAY_S
from gateway.storage.erasure import erase
from gateway.storage.request_log import RequestLog
from gateway.storage.tables import breakdown_values
from tests.gateway.aggregation.support import aggregate
from tests.gateway.storage.support import entry

NOON = (time.time() // DAY_S - 2.5) * DAY_S


@pytest.fixture
def assign(database):
    """Logs searches, aggregates, and gives each changed search's breakdowns by its id."""

    async def assign(*entries, rows=3):
        log, seen = RequestLog(database), {}

        def remember(batch):
            assert breakdowns(batch) is breakdowns(batch)
            for change, pairs in zip(batch.changes, breakdowns(batch), strict=True):
                seen[change.search.request_id] = dict(pairs)

        for one in entries:
            log.add(one)
        await log.flush()
        await aggregate(database, [remember], rows=rows)
        return seen

    return assign


async def stored(database):
    return await database.read(lambda c: c.execute(breakdown_values.select()).all())


async def test_a_search_has_its_own_dimensions_and_its_attributes(assign):
    attributes = {"device": {"kind": "app"}, "locale": "x", "on": True, "no": None, "nul": "\0"}
    seen = await assign(entry("r", locale="nl_NL", attributes=attributes | {"url": "x" * 101}))
    assert seen["r"] == {
        "locale": "nl-nl",
        "pipeline": "default",
        "policy_version": "9f2c1a",
        "device.kind": "app",
        "attributes.locale": "x",
        "on": "true",
        "nul": "\ufffd",
        "url": OTHER,
    }
    names = ["attributes.on", "on", "locale", "attributes.locale"]
    assert [dimension_named(by) for by in names] == ["on", "on", "locale", "attributes.locale"]


async def test_unique_values_and_names_are_capped_and_erased(assign, database, monkeypatch):
    monkeypatch.setattr(module, "MAX_VALUES", 3)
    monkeypatch.setattr(module, "MAX_ATTRIBUTES", 4)
    seen = await assign(
        *(
            entry(f"r{n}", time=NOON, user_id=f"u{n}", attributes={"mail": f"m{n}", f"k{n}": 1})
            for n in range(20)
        )
    )
    assert [one["mail"] for one in seen.values()] == ["m0", "m1", "m2"] + [OTHER] * 17
    rows = await stored(database)
    assert len(rows) == 2 + 4 + 3
    assert max(row.expires for row in rows) <= NOON + 30 * DAY_S

    await erase(database, "acme", "u1")
    assert await assign() == {"r1": seen["r1"]}
    assert "m1" not in str(await stored(database))
    await erase(database, "acme", "u9")
    assert await assign() == {"r9": seen["r9"]}


async def test_a_common_value_keeps_its_place_on_the_next_day(assign, monkeypatch):
    monkeypatch.setattr(module, "MAX_VALUES", 2)
    pages = [(0, "home"), (0, "home"), (1, "a"), (1, "b"), (1, "c"), (1, "home")]
    seen = await assign(
        *(
            entry(str(n), time=NOON + day * DAY_S, attributes={"page": page})
            for n, (day, page) in enumerate(pages)
        )
    )
    assert [one["page"] for one in seen.values()][2:] == ["a", "b", OTHER, "home"]
