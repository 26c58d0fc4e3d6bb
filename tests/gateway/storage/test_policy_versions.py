from functools import partial

from sqlalchemy import event

from gateway.reports.health.stored import read_versions
from gateway.telemetry.conditions import _store_versions


async def store(database, *versions):
    await database.run(partial(_store_versions, versions=list(versions)))


async def test_a_version_is_listed_once_for_each_time_that_it_went_live(database):
    await store(database, ("acme", "a", 10.5), ("other", "a", 10.5))
    await store(database, ("acme", "a", 11.5), ("acme", "b", 20.5), ("acme", "b", 21.5))
    await store(database, ("acme", "b", 19.5), ("acme", "a", 30.5), ("other", "a", 30.5))
    for tenant, expected in [("acme", "aba"), ("other", "a")]:
        listed = await database.read(partial(read_versions, tenant=tenant))
        assert "".join(one.version for one in listed) == expected


async def test_an_edit_for_many_tenants_takes_few_statements(database):
    statements = []

    def store_all(connection):
        event.listen(connection, "before_cursor_execute", lambda *_: statements.append(1))
        _store_versions(connection, [(f"shop{number}", "a", 1.5) for number in range(512)])

    await database.run(store_all)
    assert 0 < len(statements) < 10
    assert len(await database.read(partial(read_versions, tenant="shop511"))) == 1
