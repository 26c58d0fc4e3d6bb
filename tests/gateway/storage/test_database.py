import asyncio
import threading
from functools import partial

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import insert, text
from structlog.testing import capture_logs

from gateway.environment.extras import MissingExtra, require
from gateway.storage import migrations
from gateway.storage.database import Database
from gateway.storage.errors import StorageMisconfigured, StorageUnavailable
from gateway.storage.migrations.upgrade import VERSION_TABLE, revisions
from gateway.storage.sql import read_each
from gateway.storage.tables import hash_keys, metadata
from tests.gateway.storage.support import eventually, rows_in


def add_key(connection):
    connection.execute(insert(hash_keys).values(name="test", secret=b"1"))


async def test_migrations_build_exactly_the_tables(database):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        return compare_metadata(context, metadata)

    assert database.read_sync(differences) == []


def test_file_names_give_the_revisions_in_order():
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert [script.revision for script in scripts][::-1] == revisions()


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_warm_start_does_not_import_alembic(database, spawn):
    (process,) = await spawn("report_imports", 1)
    assert await process.stdout.read() == b"False\n"


async def test_a_newer_database_is_refused(database, tmp_path, url):
    from_the_future = text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    await database.run(lambda c: c.execute(from_the_future))
    older = Database(tmp_path, url)
    with pytest.raises(StorageMisconfigured, match=r"newer release.*upgrade"):
        await older.start()
    await older.close()


async def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError):
        await database.run(lambda c: (add_key(c), 1 / 0))
    assert await rows_in(database, hash_keys) == 0


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_reads_do_not_hide_that_writes_fail(database):
    def fill(connection):
        connection.execute(text("PRAGMA max_page_count = 1"))
        connection.execute(insert(hash_keys).values(name="large", secret=bytes(10**6)))

    with capture_logs() as logs:
        with pytest.raises(StorageUnavailable, match="disk is full"):
            await database.run(fill)
        assert (await rows_in(database, hash_keys), database.available) == (0, False)
        await database.run(add_key)
    assert [line["event"] for line in logs] == ["database_unavailable", "database_recovered"]
    assert database.available


async def test_slow_reports_do_not_hold_up_writes_or_quick_reads(database):
    finish = threading.Event()

    def slow(connection):
        connection.execute(hash_keys.select()).all()
        return finish.wait(30)

    reports = asyncio.gather(*(database.report(slow) for _ in range(20)))
    await asyncio.sleep(0.05)
    await database.run(add_key)
    assert await rows_in(database, hash_keys) == 1
    finish.set()
    assert all(await reports)


async def test_abandoned_sqlite_reports_give_their_threads_back(tmp_path, started):
    database = await started(Database(tmp_path))
    endless = text(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000000) "
        "SELECT count(*) FROM n"
    )
    for _ in range(2):
        with pytest.raises(StorageUnavailable, match="did not answer"):
            await database.report(lambda c: c.execute(endless).scalar(), timeout_s=0.3)
    assert await database.report(lambda c: c.execute(text("SELECT 1")).scalar(), timeout_s=10) == 1


async def test_a_reports_parts_run_at_once_and_come_in_order(database):
    together = threading.Barrier(3, timeout=30)

    def part(number, connection):
        together.wait()
        return connection.scalar(text(f"SELECT {number}"))

    parts = [partial(part, number) for number in range(3)]
    assert await database.report(lambda c: list(read_each(c, parts))) == [0, 1, 2]


async def test_an_abandoned_reports_parts_give_their_threads_back(database):
    endless = text(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"
    )
    with pytest.raises(StorageUnavailable):
        await database.report(
            lambda c: list(read_each(c, [lambda own: own.scalar(endless)] * 8)), timeout_s=0.5
        )
    quick = [lambda own: own.scalar(text("SELECT 1"))]
    assert await database.report(lambda c: list(read_each(c, quick)), timeout_s=30) == [1]


async def test_postgresql_drops_an_abandoned_report(tmp_path, postgres, started):
    database = await started(Database(tmp_path, postgres.url))
    sleepers = text("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    async def none_asleep():
        return not await database.read(lambda c: c.execute(sleepers).scalar())

    with pytest.raises(StorageUnavailable):
        await database.report(lambda c: c.execute(text("SELECT pg_sleep(90)")), timeout_s=0.5)
    await eventually(none_asleep)


async def test_sqlite_files_are_private(tmp_path, started):
    folder = tmp_path / "100% new?"
    await (await started(Database(folder, None))).run(add_key)
    modes = {path.name: path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]}
    assert "gateway.sqlite3-wal" in modes
    assert not any(modes.values())


async def test_an_unusable_data_folder_or_file_is_named(tmp_path):
    file = tmp_path / "gateway.sqlite3"
    file.write_text("Not a database at all. " * 20)
    with pytest.raises(StorageMisconfigured, match="--data"):
        Database(file, None)
    with pytest.raises(StorageUnavailable, match=r"gateway\.sqlite3: file is not a database"):
        await Database(tmp_path, None).start()


@pytest.mark.parametrize(
    "written",
    ["hunter2", "mysql://u:hunter2@h/d", "postgres://u:a@hunter2@h/d", "postgres://u:hunter2/d"],
)
def test_a_bad_url_is_explained_and_not_repeated(tmp_path, written):
    with pytest.raises(StorageMisconfigured, match="postgresql://USER") as refusal:
        Database(tmp_path, written)
    assert "hunter2" not in str(refusal.value)


async def test_a_wrong_password_is_reported_and_not_logged(tmp_path, postgres, started):
    with capture_logs() as logs:
        await started(Database(tmp_path, postgres.url.replace(postgres.password, "hunter2")))
    assert "password authentication failed" in str(logs)
    assert "hunter2" not in str(logs)


async def test_a_restart_between_two_writes_goes_unnoticed(tmp_path, postgres, started):
    database = await started(Database(tmp_path, postgres.url.replace("postgresql:", "postgres:")))
    postgres.restart()
    await database.run(add_key)
    assert await rows_in(database, hash_keys) == 1


async def test_a_silent_server_does_not_keep_threads(tmp_path, postgres, started):
    database = await started(Database(tmp_path, postgres.url))
    freed = threading.Event()

    def query(connection):
        try:
            connection.execute(text("SELECT 1"))
        finally:
            freed.set()

    postgres.pause()
    with pytest.raises(StorageUnavailable, match="did not answer"):
        await database.read(query, timeout_s=0.5)
    assert await asyncio.to_thread(freed.wait, 20)


def test_a_missing_extra_names_its_command():
    require("json", extra="fleet", purpose="JSON")
    with pytest.raises(MissingExtra, match=r"pip install '\.\[fleet\]'"):
        require("not_installed_anywhere", extra="fleet", purpose="PostgreSQL")
