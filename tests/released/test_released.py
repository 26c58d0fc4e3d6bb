"""What the first release (8f77a32) stored still opens, and gives the answers that it gave.

That release wrote `traffic.sql`, the models in `config/` (trained with 12 trees and 4 hidden units,
to be small) and `answers.json`. Never write them again with a later one.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.server import Server, write_config
from tests.shop import policy

FOLDER = Path(__file__).parent
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
ITEMS = [
    {"id": "card", "title": "gift card", "offer": {"price": 90}},
    {"id": "cheap", "title": "bag", "offer": {"price": 10}},
    {"id": "shoe", "title": "sneakers", "offer": {"price": 40}},
    {"id": "dear", "title": "bag", "offer": {"price": 90}},
]
# Commands run an hour after the traffic, since reports cover only the latest weeks.
AN_HOUR_LATER = """
import time
from gateway.cli.main import main
now, shift = time.time, 1799074500 - time.time()
time.time = lambda: now() + shift
main()
"""


def assert_holds(found, expected, path="answer"):
    """All that the release answered is there, unchanged. Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{path}[{index}]")
    else:
        assert found == pytest.approx(expected, abs=1e-5), path


def restored(data):
    with closing(sqlite3.connect(data / "gateway.sqlite3")) as connection:
        connection.executescript((FOLDER / "traffic.sql").read_text())
    return data


def an_hour_later(*arguments, stdin=None):
    command = [sys.executable, "-c", AN_HOUR_LATER, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It serves the tenant `shop` alone, so it needs no cross-encoder."""
    config = shutil.copytree(FOLDER / "config", tmp_path_factory.mktemp("released") / "config")
    (config / "tenants/on_local.yaml").unlink()
    with Server(args=["--config", config], data=restored(config.parent)) as running:
        yield running


@pytest.mark.parametrize("case", ANSWERS["rankings"], ids=lambda case: case["name"])
def test_its_models_rank_alike(server, case):
    """By order and `relevance`. The meaning of `score` has changed: see the changelog."""
    assert_holds(server.rank(candidates=ITEMS, private=True, **case["request"]), case["answer"])


@pytest.mark.parametrize("case", ANSWERS["expansions"], ids=lambda case: case["name"])
def test_its_expansion_model_expands_alike(server, case):
    assert_holds(server.post("/v1/expand", case["request"]).json(), case["answer"])


def test_its_usage_figures_are_kept(server):
    """Those of the default pipeline, which no other test here uses."""
    query = {"from": "2027-01-04", "to": "2027-01-04", "group_by": "pipeline"}
    groups = server.client.get("/v1/usage", params=query).json()["groups"]
    assert_holds(next(one for one in groups if one["pipeline"] == "default"), ANSWERS["usage"])


@pytest.mark.parametrize("case", ANSWERS["commands"], ids=lambda case: case["name"])
def test_its_log_gives_the_same_reports_and_replays(tmp_path, monkeypatch, case):
    """An experiment's `version` is its digest. If that changed, its figures would start afresh."""
    monkeypatch.setenv("ON_LOCAL_KEY", "key")
    options = ["--config", FOLDER / "config", "--data", restored(tmp_path), "--json"]
    assert_holds(an_hour_later(*case["name"].split(), *options), case["answer"])


@pytest.mark.parametrize("case", ANSWERS["click_orders"], ids=lambda case: case["name"])
def test_its_clicks_give_the_same_order(tmp_path, case):
    config = write_config(tmp_path / "config", shop=policy({"type": "clicks"}))
    options = ["--config", config, "--data", restored(tmp_path)]
    answer = an_hour_later("rank", "-", *options, stdin=json.dumps(case["request"]))
    assert_holds(answer, case["answer"])
