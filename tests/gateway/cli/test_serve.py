import json
import multiprocessing
import os
import signal
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest

from gateway.cli import serve
from gateway.environment.errors import UsageError
from gateway.server import workers
from tests.server import Server, eventually, write_config
from tests.shop import outcomes, policy

LEXICAL = {"shop": policy({"type": "score", "providers": ["lexical"]})}
FLEET = {"database_url_env": "TEST_DATABASE_URL", "redis_url_env": "TEST_REDIS_URL"}


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def events(server):
    return [json.loads(line)["event"] for line in server.log.splitlines()]


def insist(pid, number):
    for _ in range(4):
        os.killpg(pid, number)
        time.sleep(0.03)  # Signals that come together are delivered as one.


STOPS = {
    "SIGTERM": lambda pid: os.kill(pid, signal.SIGTERM),
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
    "Ctrl-C again and again": lambda pid: insist(pid, signal.SIGINT),
    "SIGTERM to all, again and again": lambda pid: insist(pid, signal.SIGTERM),
    "supervisor killed": lambda pid: os.kill(pid, signal.SIGKILL),
}


@pytest.mark.parametrize("stop", STOPS)
def test_stopping_answers_what_is_in_flight_and_saves_it(vendor, stop):
    gateway = {"providers": {"jina": vendor.settings("jina", timeout_ms=30_000)}}
    shop = policy({"type": "score", "providers": ["jina"]})
    vendor.behave(delay_s=1)
    with Server(gateway, {"shop": shop}) as server, ThreadPoolExecutor() as threads:
        pids = server.pids
        answer = threads.submit(server.rank, "mug", ["red mug"])
        eventually(lambda: vendor.calls)
        STOPS[stop](server.process.pid)
        assert outcomes(answer.result()) == [("jina", "ok")]
        eventually(lambda: not any(map(is_running, pids)))
        assert events(server) == ["serving"]
        assert server.process.wait() == (-9 if "killed" in stop else 0)
        with closing(sqlite3.connect(server.data / "gateway.sqlite3")) as database:
            saved = "SELECT (SELECT count(*) FROM requests), sum(requests), sum(calls) FROM usage"
            assert database.execute(saved).fetchone() == (1, 1, 1)


def test_stopping_does_not_wait_for_a_download(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "RERANK_GATEWAY_CACHE": str(tmp_path),
        }
        server = Server(env=env).launch()
        try:
            hub.settimeout(60)
            with hub.accept()[0]:
                server.stop()
        finally:
            server.kill()
    assert (server.process.returncode, events(server)) == (0, ["serving"])


def test_a_worker_that_misses_the_signal_gets_another():
    def miss_one(started):
        signal.signal(signal.SIGTERM, lambda *_: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        started.send(True)
        time.sleep(40)

    ours, theirs = multiprocessing.Pipe()
    worker = workers._Worker(None, 0, miss_one, [theirs])
    worker.start()
    assert ours.poll(20)
    worker.terminate()
    eventually(lambda: not worker.is_alive())


def test_a_worker_is_replaced_even_while_the_files_are_broken():
    def answers():
        with suppress(httpx.TransportError):
            return server.rank("mug", ["red mug"])

    with Server({}, LEXICAL) as server:
        write_config(server.config, shop="deadline_ms: soon")
        worker = server.pids[-1]
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: not is_running(worker))
        assert outcomes(eventually(answers)) == [("lexical", "ok")]
        assert "Unexpected exit from worker-1" in events(server)


def test_a_malformed_host_is_explained():
    with pytest.raises(UsageError, match=r"a\.\.b:80: that is no host's name"):
        serve._free_address("a..b", 80)


@pytest.fixture
def replica(postgres, redis):
    env = {"TEST_DATABASE_URL": postgres.url, "TEST_REDIS_URL": redis.url}
    return lambda: Server(FLEET, LEXICAL, env=env)


def test_replicas_start_and_migrate_at_once(replica):
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        servers = list(threads.map(stack.enter_context, [replica(), replica()]))
        for server in servers:
            server.rank("mug", ["red mug"])
            assert "database_unavailable" not in events(server)
        eventually(lambda: servers[0].client.get("/v1/usage").json()["requests"] == 2)


def test_it_starts_while_both_stores_are_down_and_finds_them_later(replica, postgres, redis):
    def stores_up():
        total = server.metrics()
        return total("database_up") + total("redis_up")

    postgres.stop()
    redis.stop()
    with replica() as server:
        answer = server.rank("mug", ["red mug"])
        click = {"events": [{"request_id": answer["request_id"], "id": 0, "type": "click"}]}
        assert (server.post("/v1/feedback", click).status_code, stores_up()) == (503, 0)
        postgres.start()
        redis.start()
        eventually(lambda: stores_up() == 2)
        eventually(lambda: server.post("/v1/feedback", click).status_code == 202)
        assert postgres.password not in server.log
        assert redis.password not in server.log
