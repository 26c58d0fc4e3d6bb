import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from gateway.telemetry.metrics import FOLDER_PREFIX, Metrics, shared_folder
from tests.mock_vendor import MockVendor
from tests.server import Server, eventually, write_config
from tests.shop import policy

KEYS = {"ADMIN_KEY": "admin-key", "SHOP_KEY": "shop-key"}
SHOP = policy(
    {"type": "score", "providers": ["jina", "lexical"]},
    api_keys_env=["SHOP_KEY"],
    budget_usd={"month": 5},
)


@pytest.fixture(scope="module")
def mock():
    with MockVendor() as vendor:
        yield vendor


@pytest.fixture(scope="module")
def server(mock):
    jina = mock.settings("jina", price={"per_1m_tokens": 10}, retries=0)
    gateway = {"providers": {"jina": jina}, "admin_key_env": "ADMIN_KEY"}
    with Server(gateway, {"shop": SHOP}, env=KEYS, args=["--workers", 2]) as running:
        eventually(lambda: scrape(running)("workers") == 2, seconds=60)
        yield running


def scrape(server):
    return server.metrics("admin-key")


def rank_apart(server, queries):
    """A connection for each, so that they spread over the workers."""

    def rank(query):
        body = {"query": query, "candidates": ["red mug", "blue lamp"]}
        return client.post("/v1/rank", json=body).json()["meta"]

    headers = {"authorization": "shop-key", "connection": "close"}
    client = httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60)
    with client, ThreadPoolExecutor(4) as threads:
        return list(threads.map(rank, queries))


def test_only_the_admin_may_scrape(server):
    for key in ("", "shop-key"):
        assert server.client.get("/metrics", headers={"authorization": key}).status_code == 401


def test_counts_agree_with_the_answers_and_survive_a_killed_worker(server):
    before = scrape(server)
    metas = rank_apart(server, [f"mug {number % 20}" for number in range(60)])
    cost = sum(meta["cost_usd"] for meta in metas)
    expected = {
        "rankings_total": 60,
        "cost_usd_total": pytest.approx(cost),
        "cache_hits_total": sum(meta["cache"]["hits"] for meta in metas),
        "attempts_total": sum(len(meta["attempts"]) for meta in metas),
    }
    after = scrape(server)
    assert cost > 0
    assert {name: after(name) - before(name) for name in expected} == expected
    ranked = {"tenant": "shop", "pipeline": "default", "route": "/v1/rank"}
    assert after("requests_total", **ranked, status="200") == after("rankings_total")
    assert after("request_seconds_bucket", **ranked, le="+Inf") == after("rankings_total")
    assert after("budget_cap_usd", scope="tenant:shop", period="month") == 5
    eventually(lambda: scrape(server)("budget_spent_usd") == pytest.approx(after("cost_usd_total")))

    worker = server.pids[-1]
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: worker not in server.pids)
    eventually(lambda: scrape(server)("workers") == 2, seconds=60)
    rank_apart(server, ["lamp"] * 10)
    assert scrape(server)("rankings_total") == after("rankings_total") + 10


def test_callers_cannot_add_labels(server):
    server.client.get("/made-up-path")
    server.client.get("/v1/experiments/made-up-name", headers={"authorization": "shop-key"})
    server.post("/v1/rank", {"query": "a", "candidates": [], "pipeline": "made-up"}, "shop-key")
    server.post("/v1/rank", {}, "made-up-key")
    assert (
        "made-up" not in server.client.get("/metrics", headers={"authorization": "admin-key"}).text
    )
    total = scrape(server)
    assert total("requests_total", route="other", status="404") == 1
    assert total("requests_total", route="/v1/rank", tenant="shop", status="400") == 1
    assert total("requests_total", route="/v1/rank", tenant="", status="401") == 1


def test_trouble_shows(server, mock):
    mock.behave("status", status=500)
    rank_apart(server, [f"chair {number}" for number in range(20)])
    total = scrape(server)
    assert total("degraded_total") == total("attempts_total", provider="lexical") == 20
    assert total("attempts_total", provider="jina", outcome="error") >= 5
    assert total("breaker_open", provider="jina") == total("database_up") == 1
    assert total("tasks") > 0 < total("event_loop_lag_seconds_count")

    write_config(server.config, shop="deadline_ms: soon")
    eventually(lambda: scrape(server)("config_mistakes") == 1)


def test_a_start_removes_the_folders_of_killed_servers_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    killed, live, foreign = (
        tmp_path / f"{FOLDER_PREFIX}a",
        tmp_path / f"{FOLDER_PREFIX}b",
        tmp_path / "other",
    )
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", "")  # To be restored afterwards.
    metrics = Metrics(live)
    for folder in (killed, live, foreign):
        folder.mkdir(exist_ok=True)
        os.utime(folder, (0, 0))
    metrics.touch_files()
    with shared_folder():
        assert len(list(tmp_path.iterdir())) == 3
    assert set(tmp_path.iterdir()) == {live, foreign}


def test_the_manual_lists_every_metric(server):
    manual = (Path(__file__).parents[3] / "docs/operations.md").read_text()
    scraped = server.client.get("/metrics", headers={"authorization": "admin-key"}).text
    names = {"rerank_redis_up", *re.findall(r"# TYPE (\w+)", scraped)}
    names |= {metric.name for metric in Metrics().collect()}
    assert len(names) >= 26
    assert [name for name in names if f"`{name}" not in manual] == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_removed_provider_leaves_no_gauges(mock, workers, tmp_path):
    gateway = {"providers": {"jina": mock.settings("jina")}}
    shop = policy({"type": "score", "providers": ["jina"]})
    env = {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path / "of another program")}
    with Server(gateway, {"shop": shop}, env=env, args=["--workers", workers]) as server:
        eventually(lambda: server.metrics()("provider_ready", provider="jina") == 1)
        write_config(server.config, {}, shop=policy())
        eventually(lambda: "jina" not in server.client.get("/metrics").text)


def test_counting_goes_on_after_the_folder_is_deleted(tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    with Server({}, {"shop": policy()}, env=env, args=["--workers", 2]) as server:
        eventually(lambda: server.metrics()("workers") == 2, seconds=60)
        (folder,) = tmp_path.glob(f"{FOLDER_PREFIX}*")
        folder.rename(tmp_path / "deleted")
        eventually(lambda: server.metrics()("workers") == 2)
        server.rank("mug", ["red mug"])
        assert server.metrics()("rankings_total") == 1


def test_tenants_keys_close_the_metrics_even_with_no_admin_key():
    with Server({}, {"shop": policy(api_keys_env="KEY")}, env={"KEY": "shop-key"}) as server:
        for key in ("", "shop-key"):
            response = server.client.get("/metrics", headers={"authorization": key})
            assert (response.status_code, "admin_key_env" in response.text) == (401, True)
