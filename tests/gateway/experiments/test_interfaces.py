"""The route and the commands, against a real server."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest
from sqlalchemy import select

from gateway.storage.captures import volume
from gateway.storage.database import Database
from gateway.storage.tables import feedback
from tests.gateway.experiments.support import CANDIDATES, QUERY, REVERSED, scored_by, trying
from tests.mock_vendor import MockVendor
from tests.server import COMMAND, Server, eventually, write_config

KEYS = {"SHOP_KEY": "shop-key", "OTHER_KEY": "other-key", "ADMIN_KEY": "admin-key"}
HOSTILE = f"{QUERY} [bold]\x1b[2J\x9b0m"
POLICY = trying("shadow", api_keys_env=["SHOP_KEY"], log={"capture": 1})
POLICY["experiments"].insert(0, {"name": "a/b", "mode": "split", "variant": "new"})


@pytest.fixture(scope="module")
def server():
    tenants = {"shop": POLICY, "other": {"api_keys_env": "OTHER_KEY", "pipelines": {"default": {}}}}
    with Server({"admin_key_env": "ADMIN_KEY"}, tenants, env=KEYS) as running:
        for query in (HOSTILE, "x", "x"):
            running.rank(query, CANDIDATES, "shop-key")
        answer = running.rank("x", CANDIDATES, "shop-key", user={"id": "u1"})
        click = {"request_id": answer["request_id"], "id": "i1", "type": "click"}
        running.post("/v1/feedback", {"events": [click]}, "shop-key")
        running.rank("x", CANDIDATES, "other-key")
        eventually(lambda: get(running, "try").json()["samples"] == 3)
        yield running


def get(server, path, key="shop-key"):
    return server.client.get(f"/v1/experiments/{path}", headers={"Authorization": f"Bearer {key}"})


def run(server, *arguments, config=None, tenant="shop"):
    where = ["--config", config or server.config, "--data", server.data, "--tenant", tenant]
    return subprocess.run([*COMMAND, *arguments, *where], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("path", "key", "status"),
    [
        ("try", "wrong", 401),
        ("tyr", "shop-key", 404),
        ("try", "other-key", 404),
        ("try?tenant=shop", "other-key", 404),
        ("try?tenant=shop", "shop-key", 200),
        ("try?tenant=shop", "admin-key", 200),
        ("try", "admin-key", 400),
        ("try?tenant=", "admin-key", 400),
    ],
)
def test_a_report_is_its_tenants_and_the_admins(server, path, key, status):
    assert get(server, path, key).status_code == status


def test_the_command_needs_no_keys_and_shows_the_routes_figures(server):
    by_route = [get(server, name).json() for name in ("a/b", "try")]
    assert [report["samples"] for report in by_route] == [1, 3]
    assert json.loads(run(server, "report", "--json").stdout)["experiments"] == by_route
    assert json.loads(run(server, "report", "try", "--json").stdout) == by_route[1]


def test_a_query_stays_text_in_the_terminal(server):
    shown = run(server, "report").stdout
    assert r"[bold]\x1b[2J\x9b0m" in shown
    assert "\x1b" not in shown and "clicks (decides)" in shown


def test_replay_shows_what_an_edit_moves_and_costs(server, tmp_path):
    edited = POLICY | {"pipelines": {"default": scored_by("cohere"), "new": {}}}
    with MockVendor() as vendor:
        write_config(tmp_path, {"providers": {"cohere": vendor.settings("cohere")}}, shop=edited)
        refused = run(server, "replay", "--max-cost", "0.001", config=tmp_path)
        assert (refused.returncode, "about $0.008" in refused.stderr) == (1, True)
        assert not vendor.calls
        report = json.loads(
            run(server, "replay", "--since", "1h", "--json", config=tmp_path).stdout
        )
    assert (report["samples"], report["changed"], report["spent_usd"]) == (4, 1, 0.004)
    [difference] = report["agreement"]["differences"]
    assert difference["variant"] == REVERSED
    assert [mover["id"] for mover in report["risers"]] == REVERSED[:3]
    spend = report["projection"]
    assert (spend["requests"], spend["before_usd"], spend["after_usd"]) == (4, 0, 0.004)
    assert get(server, "try").json()["samples"] == 3


def test_replay_scores_the_fields_that_a_drop_in_caller_chose(vendor):
    documents = [{"title": "red bag", "colour": "blue"}, {"title": "blue bag", "colour": "red"}]
    settings = {"providers": {"cohere": vendor.settings("cohere")}}
    policy = {"pipelines": {"default": scored_by("cohere")}, "log": {"capture": 1}}
    with Server(settings, {"shop": policy | {"deadline_ms": 30_000}}) as served:
        for sent in (documents, [{"colour": "blue"}, {"colour": "red"}]):
            body = {"query": "red", "documents": sent, "rank_fields": ["colour"]}
            served.post("/v2/rerank", body).raise_for_status()
        database = Database(served.data)
        eventually(lambda: database.read_sync(lambda c: volume(c, "shop", 0)).requests == 2)
        result = run(served, "replay", "--json")
    report = json.loads(result.stdout)
    assert (report["samples"], report["changed"], report["warnings"]) == (2, 0, [])
    assert "about $0.004" in result.stderr


def test_replay_takes_the_latest_requests(server):
    shown = run(server, "replay", "--pipeline", "new", "--limit", "3").stdout
    assert " of 3 captured requests" in shown and "[bold]" not in shown


@pytest.mark.parametrize(
    ("arguments", "tenant", "said"),
    [
        (["replay"], "other", "log: {capture: 0.01}"),
        (["replay", "--since", "2999-01-01"], "shop", "none was captured"),
        (["replay", "--since", "lately"], "shop", "write it like 12h"),
        (["report", "tyr"], "shop", 'unknown experiment "tyr"'),
    ],
)
def test_commands_explain_themselves(server, arguments, tenant, said):
    result = run(server, *arguments, tenant=tenant)
    assert result.returncode == 1
    assert said in result.stderr and "Traceback" not in result.stderr


def test_kill_9_during_a_stream_of_feedback_loses_no_acknowledged_event():
    acknowledged, numbers, enough = [], count(), threading.Event()

    def stream(server):
        with suppress(httpx.TransportError):
            for number in numbers:
                event = {"request_id": "r", "id": "i1", "type": "click", "event_id": f"e{number}"}
                if server.post("/v1/feedback", {"events": [event]}).status_code == 202:
                    acknowledged.append(event["event_id"])
                if len(acknowledged) >= 300:
                    enough.set()

    tenants = {"shop": {"pipelines": {"default": {}}}}
    with Server(None, tenants, args=["--workers", "2"]) as server, ThreadPoolExecutor(8) as threads:
        streams = [threads.submit(stream, server) for _ in range(8)]
        enough.wait(60)
        server.kill()
        for finished in streams:
            finished.result()
        stored = Database(server.data).read_sync(
            lambda c: set(c.scalars(select(feedback.c.event_id)))
        )
    assert len(acknowledged) >= 300
    assert set(acknowledged) <= stored
