"""Stores that can never work, or that only seem to."""

import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from gateway.storage.database import FILE_NAME, Database
from gateway.storage.errors import StorageMisconfigured, StorageUnavailable
from gateway.storage.feedback import FeedbackStore
from gateway.storage.redis_link import RedisLink
from tests import services
from tests.gateway.storage.support import click, eventually
from tests.server import Server, free_port
from tests.shop import policy


@asynccontextmanager
async def closed_after(store):
    try:
        yield store
    finally:
        await store.close()


@pytest.mark.parametrize("lost", ["folder", "file", "journal", "replaced"])
async def test_feedback_is_refused_once_its_file_is_gone(tmp_path, started, lost):
    file = tmp_path / "data" / FILE_NAME
    database = await started(Database(file.parent))
    store = await started(FeedbackStore(database))
    await store.add("acme", [click("1")], 30)
    if lost == "folder":
        shutil.rmtree(file.parent)
    elif lost == "replaced":
        shutil.copy(file, tmp_path / "copy").rename(file)
    else:
        file.with_name(FILE_NAME + "-wal" * (lost == "journal")).unlink()
    with pytest.raises(StorageUnavailable):
        await store.add("acme", [click("2")], 30)
    assert not database.available


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("{url}?pgbouncer=true", "pgbouncer"),
        ("{url}?sslmode=yes", "sslmode"),
        ("{url}?sslmode=require", "SSL"),
        ("{url}?connect_timeout=soon", "connect_timeout"),
        ("{url}_missing", "does not exist"),
        ("{url}?password=hunter2", "password authentication failed"),
        ("{url}?options=-csearch_path%3Dmissing", "no schema"),
    ],
)
async def test_a_postgresql_url_that_can_never_work_is_refused(tmp_path, postgres, written, cause):
    async with closed_after(Database(tmp_path, written.format(url=postgres.url))) as database:
        with pytest.raises(StorageMisconfigured, match=cause) as refusal:
            await database.verify()
    assert "hunter2" not in str(refusal.value)


def test_serve_stops_on_such_a_url(postgres):
    env = {"DATABASE_URL": f"{postgres.url}?pgbouncer=true"}
    server = Server({"database_url_env": "DATABASE_URL"}, {"shop": policy()}, env=env).launch()
    try:
        assert server.process.wait(60) != 0
        assert "correct the database URL" in server.log
        assert postgres.password not in server.log
    except subprocess.TimeoutExpired:
        pytest.fail("it started")
    finally:
        server.__exit__()


async def test_the_first_of_several_hosts_that_answers_is_used(tmp_path, postgres):
    url = postgres.url.replace("@", f"@127.0.0.1:{free_port()},")
    async with closed_after(Database(tmp_path, url)) as database:
        await database.verify()
        assert database.available


class Cluster(services.Redis):
    def command(self):
        port = ["--cluster-port", str(free_port())]
        return [*super().command(), "--cluster-enabled", "yes", *port]


async def test_a_cluster_is_refused_and_never_counts_as_up():
    with services.running(Cluster) as cluster:
        async with closed_after(RedisLink(cluster.url)) as link:
            with pytest.raises(StorageMisconfigured, match="cluster"):
                await link.verify()

            async def is_down():
                return not await link.check()

            await eventually(is_down)


@pytest.mark.parametrize("change", [("://:", "://:wrong"), ("/0", "/99")])
async def test_a_wrong_redis_password_or_number_is_refused(redis, change):
    async with closed_after(RedisLink(redis.url.replace(*change))) as link:
        with pytest.raises(StorageMisconfigured, match="correct the Redis URL"):
            await link.verify()


async def test_valkey_and_sentinel_urls_reach_the_server(redis, patient_with_redis):
    class Sentinel(services.Redis):
        def command(self):
            (self.folder / "sentinel.conf").write_text(
                f"sentinel monitor main 127.0.0.1 {redis.port} 1\n"
                f"sentinel auth-pass main {redis.password}\n"
            )
            program, *options, _, _ = super().command()
            return [program, "sentinel.conf", "--sentinel", *options]

    with services.running(Sentinel) as sentinel:
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
        through_sentinel = (
            f"redis+sentinel://:{redis.password}@{hosts}/main/0"
            f"?sentinel_password={sentinel.password}"
        )
        async with (
            closed_after(RedisLink(redis.url.replace("redis:", "valkey:"))) as direct,
            closed_after(RedisLink(through_sentinel)) as indirect,
        ):
            await direct.call(lambda: direct._client.set("key", "value"))
            assert await indirect.call(lambda: indirect._client.get("key")) == b"value"
