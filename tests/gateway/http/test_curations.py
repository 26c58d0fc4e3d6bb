"""A sheet of curations, on a real server."""

import json
import subprocess

import pytest

from tests.server import COMMAND, Server
from tests.shop import ids, warning_codes

SHEET = """\
query,id,action,position,until,campaign
boots,far,pin,3,,
boots,c,pin,1,,winter
boots,b,hide,,,
boots,recalled,pin,2,,
boots,a,pin,4,2020-01-01,
"""
POLICY = {
    "pipelines": {"default": {}},
    "curations": ["../winter.csv"],
    "rules": [
        {"action": "hide", "where": 'item.id in ["recalled", "old"]'},
        {"action": "collapse", "field": "family"},
        {"action": "pin", "ids": ["x", "y"], "position": 5, "when": 'locale == "de"'},
    ],
}
ITEMS = [{"id": one, "text": "boot", "family": "d" if one == "e" else one} for one in "abcde"]


@pytest.fixture(scope="module")
def server():
    server = Server(tenants={"shop": POLICY})
    (server.config / "winter.csv").write_text(SHEET)
    with server:
        yield server


def test_prepare_names_what_rank_would_miss(server):
    assert server.post("/v1/prepare", {"query": "Boot", "locale": "de"}).json() == {
        "pinned_ids": ["c", "far", "x", "y"],
        "hidden_ids": ["recalled", "old", "b"],
        "expansions": [],
    }
    assert warning_codes(server.rank("Boot", ITEMS)) == ["pin_missing"]
    answer = server.rank("Boot", [*ITEMS, {"id": "far"}])
    assert (ids(answer), warning_codes(answer)) == (["c", "a", "far", "d"], [])


def test_prepare_refuses_an_unknown_key(server):
    assert server.post("/v1/prepare", {"query": "boots", "local": "de"}).status_code == 400


def test_a_pin_that_arrives_late_opens_the_next_page(server):
    sent = [*ITEMS, {"id": "f"}, {"id": "g"}]
    first = server.rank("boots", sent, top_n=3)
    second = server.rank("boots", [*sent, {"id": "far"}], offset=3, page_of=first["request_id"])
    assert (ids(first), ids(second)) == (["c", "a", "d"], ["far", "f", "g"])


def test_a_later_page_keeps_its_explanations(server):
    first = server.rank("boots", ITEMS, top_n=1, explain=True)
    second = server.rank("boots", ITEMS, offset=1, explain=True, page_of=first["request_id"])
    assert [one["explanation"]["rules"] for one in second["results"]] == [
        [{"name": "winter.csv:3", "action": "pin", "campaign": "winter", "displaced": True}],
        [{"name": "collapse-2", "action": "collapse"}],
    ]


@pytest.mark.parametrize(
    ("option", "expected"), [("", [2, 0, 3]), ("?hidden=last", [2, 0, 3, 4, 1])]
)
def test_the_compatible_routes(server, option, expected):
    answer = server.post(f"/v2/rerank{option}", {"query": "boots", "documents": ITEMS}).json()
    assert [result["index"] for result in answer["results"]] == expected


def test_check_warns_of_a_row_that_has_expired(server):
    done = subprocess.run(
        [*COMMAND, "check", "--json", "--config", server.config], capture_output=True, check=True
    )
    [warning] = json.loads(done.stdout)["warnings"]
    assert (warning["file"], warning["line"]) == (str(server.config / "winter.csv"), 6)
