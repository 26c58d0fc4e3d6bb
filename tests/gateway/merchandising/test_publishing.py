"""Publishing through a real server with two workers, on SQLite."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.merchandising.support import (
    KEYS,
    NO_STAGES,
    OTHER,
    PATH,
    PRODUCTS,
    SHOP,
    call,
    hide,
    latest,
    loaded_by,
    publish,
    search,
    shown,
)
from tests.server import COMMAND, Server, eventually, write_config
from tests.shop import ids, mistakes_in

PIN_D = {"query": "mug", "id": "d", "action": "pin", "position": 1}
BURY_A = {"name": "last", "action": "bury", "where": 'item.id == "a"'}


@pytest.fixture(scope="module")
def server():
    tenants = {"shop": SHOP | {"log": {"capture": 1}}, "other": OTHER}
    with Server({"admin_key_env": "ADMIN"}, tenants, env=KEYS, args=["--workers", 2]) as running:
        assert latest(running) == {"version": 0, "curations": [], "rules": []}
        yield running
        assert "Traceback" not in running.log
        assert not any(key in running.log for key in KEYS.values())


def everywhere(server, response):
    """The new version, once both workers have it."""
    version = response.raise_for_status().json()["version"]
    eventually(lambda: loaded_by(server, version) == 2)
    return version


def test_from_publication_to_rollback(server):
    first = everywhere(server, publish(server, [PIN_D, hide("b")], [BURY_A], note="Winter"))
    assert {shown(server) for _ in range(10)} == {"dca"}
    assert shown(server, "OTHER") == "abcd"
    assert latest(server) == {"version": first, "curations": [PIN_D, hide("b")], "rules": [BURY_A]}

    moved = PIN_D | {"position": 2}
    second = everywhere(server, publish(server, [moved, hide("c")], key="BOB"))
    assert {shown(server) for _ in range(10)} == {"adb"}
    difference = call(server, "GET", f"{PATH}/difference", "ANN").json()
    assert (difference["from"], difference["to"]) == (first, second)
    assert difference["curations"] == {
        "counts": {"added": 1, "removed": 1, "changed": 1},
        "added": [hide("c")],
        "removed": [hide("b")],
        "changed": [{"before": PIN_D, "after": moved}],
        "reordered": False,
    }
    assert difference["rules"]["removed"] == [BURY_A]

    for version, order in ((first, "dca"), (0, "abcd")):
        everywhere(server, call(server, "POST", f"{PATH}/rollback", "ANN", {"version": version}))
        assert {shown(server) for _ in range(10)} == {order}
    versions = call(server, "GET", f"{PATH}/versions?limit=4", "BOB").json()["versions"]
    assert [(one["version"] - first, one["editor"], one["note"]) for one in versions] == [
        (3, "ann", "Rollback to version 0"),
        (2, "ann", f"Rollback to version {first}"),
        (1, "bob", ""),
        (0, "ann", "Winter"),
    ]
    assert versions[0]["changes"]["curations"] == {"added": 0, "removed": 2, "changed": 0}
    assert call(server, "GET", f"{PATH}?version={first}", "ANN").json()["rules"] == [BURY_A]
    assert call(server, "POST", f"{PATH}/rollback", "ANN", {"version": 999}).status_code == 404


def test_of_editors_who_race_one_wins(server):
    base = latest(server)["version"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: publish(server, [hide(str(n))], base=base), range(8)))
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [200, *[409] * 7]
    assert latest(server)["curations"] == [hide(str(statuses.index(200)))]
    assert f'is {base + 1}, by "ann"' in answers[statuses.index(409)].json()["message"]
    stale = {"version": 0, "base_version": base}
    assert call(server, "POST", f"{PATH}/rollback", "BOB", stale).status_code == 409


def test_every_mistake_is_named_and_nothing_changes(server):
    before = latest(server)
    curations = [hide("a"), PIN_D | {"position": 0}, "a", {"query": "mug", "idd": "a"}]
    rules = [
        BURY_A,
        BURY_A,
        {"action": "hide", "where": "item.stock =="},
        {"action": "hide", "where": "true", "when": 'pipeline == "gone"'},
        {"action": "delete"},
        None,
    ]
    refusal = publish(server, curations, rules)
    assert refusal.status_code == 400
    assert [(one["list"], one["row"], one["key"]) for one in refusal.json()["mistakes"]] == [
        *[("curations", 2, "position"), ("curations", 3, ""), ("curations", 4, "")],
        *[("rules", 2, "name"), ("rules", 3, "where"), ("rules", 4, "when")],
        *[("rules", 5, ""), ("rules", 6, "")],
    ]
    assert "curations, row 2: position: 0 is no position" in refusal.json()["message"]
    for key in ("providers", "budget_usd", "api_keys_env", "source"):
        assert publish(server, **{key: {}}).status_code == 400
    forgotten = {"base_version": before["version"], "curations": []}
    assert call(server, "PUT", PATH, "ANN", forgotten).json() == {"message": "rules: is required"}
    assert latest(server) == before


def test_what_each_key_opens(server):
    before = latest(server)
    body = {"base_version": before["version"], "curations": [], "rules": []}

    def statuses(key, tenant="shop"):
        calls = [("GET", PATH, None), ("PUT", PATH, body), ("GET", f"{PATH}/versions", None)]
        calls += [("POST", f"{PATH}/rollback", {"version": 0})]
        calls += [("GET", "/console/api/traffic", None)]
        return [
            call(server, method, path, key, sent, params={"tenant": tenant}).status_code
            for method, path, sent in calls
        ]

    assert statuses(None) == [401] * 5
    assert statuses("SHOP") == [200, 403, 200, 403, 401]
    assert statuses("EVE") == statuses("EVE", "absent") == [404, 404, 404, 404, 403]
    assert latest(server) == before
    assert statuses("ADMIN") == [200] * 5
    assert call(server, "GET", f"{PATH}/versions", "ANN").json()["versions"][0]["editor"] == "admin"
    assert call(server, "GET", PATH, "ADMIN").status_code == 400

    for path in ("/v1/rank", "/v2/rerank", "/v1/expand", "/v1/feedback", "/v1/users/erase"):
        assert call(server, "POST", path, "ANN", {}).status_code == 401
    for path in ("/v1/usage", "/metrics"):
        assert call(server, "GET", path, "ANN").status_code == 401
    overview = call(server, "GET", "/console/api/overview", "EVE").json()
    assert overview["tenants"] == ["other"]
    both = "/console/api/traffic?tenant=shop&tenant=other"
    assert call(server, "GET", both, "EVE").status_code == 403


def test_more_curations_than_a_search_may_have_candidates(server):
    rows = [{"query": f"query {n}", "id": str(n), "action": "pin"} for n in range(12_000)]
    everywhere(server, publish(server, [*rows, hide("a")]))
    assert shown(server) == "bcd"
    assert latest(server)["curations"] == [*rows, hide("a")]
    assert "more than 250,000 curations" in publish(server, [{}] * 250_001).json()["message"]


def test_reloads_and_commands_keep_what_is_published(server, tmp_path):
    everywhere(server, publish(server, [hide("a")]))
    search(server)
    for rules in ([{"action": "nonsense"}], [{"action": "pin", "id": "d", "position": 1}]):
        write_config(server.config, shop=SHOP | {"log": {"capture": 1}, "rules": rules})
        if "id" not in rules[0]:
            eventually(lambda: server.client.get("/readyz").json()["config_mistakes"])
            assert {shown(server) for _ in range(10)} == {"bcd"}
    eventually(lambda: {shown(server) for _ in range(10)} == {"dbc"})

    def run(*arguments):
        options = ["--config", server.config, "--data", server.data, "--tenant", "shop", "--json"]
        done = subprocess.run(
            [*COMMAND, *arguments, *options], env=os.environ | KEYS, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    request = {"query": "mug", "candidates": PRODUCTS}
    (tmp_path / "request.json").write_text(json.dumps(request))
    assert ids(run("rank", tmp_path / "request.json")) == ["d", "b", "c"]

    elsewhere = ["--config", server.config, "--data", tmp_path / "mistyped", "--tenant", "shop"]
    command = [*COMMAND, "rank", tmp_path / "request.json", *elsewhere]
    done = subprocess.run(command, env=os.environ | KEYS, capture_output=True, text=True)
    assert "no published version applies" in done.stderr

    judged = [one | {"label": int(one["id"] == "a")} for one in PRODUCTS]
    (tmp_path / "judged.jsonl").write_text(json.dumps(request | {"candidates": judged}))
    assert run("eval", tmp_path / "judged.jsonl")["pipelines"][-1]["ndcg"] == 0

    sheet = "query,id,title,Stock Level,label\nmug,x,mug,0,1\nmug,y,cup,5,0\n"
    (tmp_path / "judged.csv").write_text(sheet)
    publish(server, [], [{"action": "hide", "where": "item.stockLevel == 0"}])
    assert run("eval", tmp_path / "judged.csv")["pipelines"][-1]["ndcg"] == 0

    publish(server, [hide("a"), hide("b")])
    assert run("replay", "--limit", "1")["fallers"] == [{"id": "b", "pages": 1}]
    write_config(server.config, shop=SHOP)


def test_a_tenant_that_comes_back_has_what_it_published(server):
    publish(server, [hide("c")], key="EVE").raise_for_status()
    (server.config / "tenants" / "other.yaml").unlink()
    eventually(lambda: server.log.count("tenant removed") == 2)
    assert call(server, "GET", PATH, "EVE").status_code == 401
    write_config(server.config, other=OTHER)
    answer = eventually(lambda: (one := search(server, "OTHER")).is_success and one.json())
    assert ids(answer) == ["a", "b", "d"]


def test_without_any_key_only_this_machine_publishes():
    body = {"base_version": 0, "curations": [hide("a")], "rules": []}
    with Server({}, {"shop": NO_STAGES}, env=KEYS) as server:
        for headers in ({"Origin": "https://other.example"}, {"Host": "rebound.example"}):
            assert server.client.put(PATH, json=body, headers=headers).status_code == 403
            back = server.client.post(f"{PATH}/rollback", json={"version": 0}, headers=headers)
            assert back.status_code == 403
        assert server.client.put(PATH, json=body).json() == {"version": 1}
        assert shown(server, None) == "bcd"

        write_config(server.config, shop=NO_STAGES | {"editor_keys_env": {"ann": "ANN"}})
        eventually(lambda: server.client.get("/console").status_code == 401)
        assert publish(server, key=None).status_code == 401
        assert publish(server).status_code == 200

        write_config(server.config, shop=NO_STAGES)
        eventually(lambda: call(server, "GET", "/console", "ANN").status_code == 401)
        assert publish(server, key=None).status_code == 401


def test_a_key_itself_is_not_written_in_the_policy(tmp_path):
    [mistake] = mistakes_in(tmp_path, {"editor_keys_env": {"ann": "sk-secret"}})
    assert "environment variable" in mistake
    assert "sk-secret" not in mistake
