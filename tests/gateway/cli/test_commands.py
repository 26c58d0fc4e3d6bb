import json
import os
import socket
import subprocess

import pytest

from tests.server import COMMAND, write_config
from tests.shop import ids, policy

PIN = {"action": "pin", "id": 1, "position": 1, "from": "2099-01-01T00:00:00Z"}


def test_init_writes_a_folder_that_checks_and_ranks(run, tmp_path):
    assert run("init", "shop")[0] == 0
    assert run("check", "--config", "shop")[0] == 0
    assert ids(json.loads(run("rank", "shop/request.json", "--config", "shop")[1]))[0] == "backpack"
    assert "rules" in json.loads((tmp_path / "shop/schemas/policy.json").read_text())["properties"]

    (tmp_path / "shop/gateway.yaml").write_text("# mine")
    assert run("init", "shop")[0] == 1
    assert (tmp_path / "shop/gateway.yaml").read_text() == "# mine"


def test_check_finds_a_timeout_that_no_deadline_allows(run, tmp_path):
    gateway = "providers:\n  local:\n    type: local\n    timeout_ms: 1500"
    write_config(tmp_path, gateway, shop={"deadline_ms": 400, "api_keys_env": "UNSET_KEY"})
    code, printed = run("check", "--config", ".")
    assert code == 1
    assert printed.startswith("gateway.yaml:4: providers.local.timeout_ms:")

    write_config(tmp_path, shop={"deadline_ms": 2000, "api_keys_env": "UNSET_KEY"})
    code, printed = run("check", "--config", ".", "--json")
    assert code == 0
    assert "UNSET_KEY" in json.loads(printed)["warnings"][0]["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_rank_rehearses_a_campaign(run, tmp_path, encoding):
    write_config(tmp_path, a=policy(), b=policy(rules=[PIN]))
    (tmp_path / "r.json").write_text('{"query": "é", "candidates": ["x", "y"]}', encoding=encoding)
    command = ("rank", "r.json", "--config", ".", "--tenant", "b")
    assert ids(json.loads(run(*command)[1])) == [0, 1]
    assert ids(json.loads(run(*command, "--at", "2099-06-01T00:00Z")[1])) == [1, 0]


def test_rank_reads_another_encoding_when_told(run, tmp_path):
    write_config(tmp_path, a=policy())
    (tmp_path / "r.json").write_text('{"query": "é", "candidates": [{"id": "é"}]}', "cp1252")
    command = ("rank", "r.json", "--config", ".")
    assert "--encoding" in run(*command)[1]
    assert ids(json.loads(run(*command, "--encoding", "cp1252")[1])) == ["é"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["rank", "nowhere.json"], "nowhere.json: No such file"),
        (["rank", "gateway.yaml"], "gateway.yaml: query: is required"),
        (["rank", "r.json", "--config", "."], "add --tenant"),
        (["rank", "r.json", "--at", "2099-06-01"], "no time zone"),
        (["check", "--config", "nowhere"], "rerank-gateway init"),
        (["init", "new", "--example", "startr"], 'did you mean "starter"'),
        (["serve", "--config", "."], "must be the only tenant"),
    ],
)
def test_a_wrong_command_says_what_to_do(run, tmp_path, arguments, advice):
    write_config(tmp_path, a=policy(), b=policy())
    (tmp_path / "r.json").write_text('{"query": "q", "candidates": []}')
    code, printed = run(*arguments)
    assert code == 1
    assert advice in printed


def test_a_folder_without_its_option_is_explained(run):
    code, printed = run("check", "shop")
    assert code == 2
    assert '"shop" needs an option before it, such as --config' in printed


def test_check_says_where_a_new_provider_is_declared(run, tmp_path):
    write_config(tmp_path, shop="pipelines: {default: {stages: [{type: score, providers: jina}]}}")
    assert "or add it to gateway.yaml" in run("check", "--config", ".")[1]


def test_a_terminal_that_knows_only_ascii_is_still_told_the_mistake(tmp_path):
    write_config(tmp_path, shop="délai: 5")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*COMMAND, "check", "--config", tmp_path], env=ascii_only, capture_output=True
    )
    assert rb'unknown key "d\xe9lai"' in done.stdout


def test_serve_refuses_to_leave_loopback_without_keys(run):
    code, printed = run("serve", "--host", "0.0.0.0")
    assert code == 1
    assert "api_keys_env" in printed


def test_serve_refuses_a_port_that_is_taken(run):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        code, printed = run("serve", "--port", other.getsockname()[1])
    assert code == 1
    assert "--port" in printed


def test_a_command_waits_for_the_multilingual_model(run, tmp_path):
    request = {"query": "跑步鞋", "candidates": ["电饭煲", "男士跑步鞋"], "deadline_ms": 2000}
    (tmp_path / "request.json").write_text(json.dumps(request))
    status, printed = run("rank", "request.json", "--json")
    answer = json.loads(printed[printed.index("{") :])
    assert (status, answer["meta"]["degraded"], answer["results"][0]["id"]) == (0, False, 1)
