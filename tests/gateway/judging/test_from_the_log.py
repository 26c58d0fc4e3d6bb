import re
from pathlib import Path

import pytest

from tests.gateway.judging.support import LLM, PRODUCTS, judge, labels_in, read_lines, set_up
from tests.mock_engine import MockEngine, hits
from tests.server import Server

APPEAL = [0.02, 0.4, 0.9, 0.02, 0.18, 0.9]
"""Of the first products, which are always shown in this order."""
SHOWN = PRODUCTS[: len(APPEAL)]


def click(server, answer, *ids):
    events = [{"request_id": answer["request_id"], "id": one, "type": "click"} for one in ids]
    if events:
        server.post("/v1/feedback", {"events": events}).raise_for_status()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The options that read a day's traffic."""
    data = tmp_path_factory.mktemp("data")
    policy = {"log": {"capture": 1}, "pipelines": {"default": {}}}
    with Server({}, {"default": policy}, data=data) as server:
        for shopper in range(120):
            user = {"id": f"u{shopper}", "context": "secret-context"}
            answer = server.rank("Red bag", SHOWN, user=user, locale="en")
            looked = (
                one
                for at, one in enumerate(SHOWN)
                if (shopper + 0.5) / 120 < APPEAL[at] * (at + 1) ** -0.7
            )
            click(server, answer, *(one["id"] for one in looked))
        for _ in range(30):
            click(server, server.rank("blue bot", SHOWN, user={"id": "bot"}), "red-bag")
        for shopper in range(20):
            server.rank("blue mug", SHOWN, user={"id": f"u{shopper}"})
        server.rank("blue mug", SHOWN[:1], attributes={"category": "Bags"})
        for number in range(12):
            click(server, server.rank(f"red thing{number}", SHOWN), "red-bag")
        server.rank("secret query", SHOWN, private=True)
    return "--data", data


def test_clicks_are_corrected_for_position_and_need_evidence(run, vendor, log):
    set_up(vendor)
    judge(run, "--sample", 100, "--from-clicks", *log)
    grades = [0, 2, 3, 0, 1, 3]
    expected = {
        ("Red bag", one["id"]): (grade, "clicks") for one, grade in zip(SHOWN, grades, strict=True)
    }
    assert labels_in() == expected
    assert judge(run, "--from-clicks", *log, out="own.jsonl")["queries"] == 1

    summary = judge(run, *LLM, *log)
    assert (summary["labels"]["clicks"], summary["unlabelled"]) == (6, 0)
    assert "Red bag" not in {one.query for one in vendor.requests}


def test_a_sample_spans_the_log_and_is_topped_up(run, vendor, log):
    set_up(vendor)
    judge(run, "--sample", 4, *log)
    first = read_lines("labels.jsonl")
    assert (first[0]["query"], first[0]["frequency"]) == ("Red bag", 120)
    assert first[-1]["frequency"] == 1
    judge(run, "--sample", 4, "--seed", 5, *log)
    assert read_lines("labels.jsonl") == first
    assert "not 96" in judge(run, "--sample", 100, *log)["printed"]
    assert read_lines("labels.jsonl")[:4] == first
    assert [len(one["candidates"]) for one in read_lines("labels.jsonl")] == [len(SHOWN)] * 15
    assert not re.search("secret-context|secret query", Path("labels.jsonl").read_text())


def test_a_list_takes_candidates_from_the_source_and_else_from_captures(run, vendor, log):
    stock = PRODUCTS[-3:]
    with MockEngine(lambda call: b"?" if "mug" in call.path else hits(stock)) as engine:
        set_up(vendor, {"source": {"url": engine.url + "/?q={{query}}"}})
        Path("list.txt").write_text("red pen\nblue mug\n")
        assert "1 searches failed" in judge(run, "list.txt", *LLM, *log)["printed"]
        assert [len(one["candidates"]) for one in read_lines("labels.jsonl")] == [3, 6]

        stock[0] = stock[0] | {"title": "red pen"}
        assert judge(run, "list.txt", *LLM, *log)["graded"] == 0
        assert judge(run, *LLM, "--refresh", *log)["outdated"] == 1
    assert labels_in()["red pen", "blue-pen"] == (3, "model")


def test_with_no_candidates_it_says_where_they_come_from(run, vendor):
    set_up(vendor)
    Path("list.txt").write_text("red backpack\n")
    assert "add `source`" in judge(run, "list.txt", status=1)["printed"]
    assert "The log has no query" in judge(run, "--sample", 5, status=1)["printed"]
    assert "nothing was logged" in judge(run, "--sample", 5, "--data", "typo", status=1)["printed"]
    assert not Path("labels.jsonl").exists()
