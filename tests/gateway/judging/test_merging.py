"""Every label stays with its own search and item, and keeps its meaning."""

import json
from pathlib import Path

import pytest

from tests.gateway.judging.support import LLM, edit_sheet, judge, read_lines, set_up, write_lines

PEN, MUG = {"id": "pen", "title": "red pen"}, {"id": "mug", "title": "blue mug"}


def labels_by_search(name="labels.jsonl"):
    return {
        one["id"]: [(item["id"], item["label"]) for item in one["candidates"]]
        for one in read_lines(name)
    }


def test_searches_with_one_query_keep_their_own_labels_through_a_sheet(run, vendor):
    set_up(vendor)
    write_lines(
        "queries.jsonl",
        [
            {"id": "north", "query": "red pen", "candidates": [PEN | {"label": 3}]},
            {"id": "south", "query": "Red pen", "candidates": [PEN | {"label": 0}, MUG]},
        ],
    )
    judge(run, "queries.jsonl", out="sheet.csv")
    edit_sheet("sheet.csv", lambda row: row["needs_label"] and row.update(label=1))
    judge(run, "queries.jsonl", out="sheet.csv")
    judge(run, "sheet.csv")
    assert labels_by_search() == {"north": [("pen", 3)], "south": [("pen", 0), ("mug", 1)]}


def test_a_file_of_some_searches_with_one_query_leaves_the_others_alone(run, vendor):
    set_up(vendor)
    north = {"id": "north", "query": "red pen", "candidates": [PEN | {"label": 3}]}
    south = {"id": "south", "query": "red pen", "candidates": [PEN | {"label": 0}]}
    for searches in ([north, south], [south]):
        write_lines("queries.jsonl", searches)
        judge(run, "queries.jsonl")
        assert labels_by_search() == {"north": [("pen", 3)], "south": [("pen", 0)]}


@pytest.mark.parametrize("out", ["labels.jsonl", "labels.csv"])
def test_items_with_one_title_and_no_id_keep_their_own_labels(run, vendor, out):
    set_up(vendor)
    Path("own.csv").write_text(
        "query,title,colour,label\nred pen,pen,red,3\nred pen,pen,blue,0\n"
        "red pen,mug,red,\nred pen,mug,blue,\n"
    )
    for _ in range(2):
        summary = judge(run, "own.csv", *LLM, "--field", "title", "--field", "colour", out=out)
        assert summary["outdated"] == 0
    judge(run, out, out="back.jsonl")
    assert [one["label"] for one in read_lines("back.jsonl")[0]["candidates"]] == [3, 0, 1, 0]


def test_an_output_whose_labels_start_at_one_keeps_their_meaning(run, vendor):
    set_up(vendor)
    Path("own.csv").write_text(text := "query,id,title,label\npen,a,Pen,3\npen,b,Mug,1\n")
    assert "--lowest-label 0" in judge(run, *LLM, out="own.csv", status=1)["printed"]
    judge(run, "--lowest-label", 1, out="own.csv", status=1)
    assert Path("own.csv").read_text() == text
    judge(run, "--lowest-label", 0, out="own.csv")
    judge(run, out="own.csv")
    assert [row["label"] for row in edit_sheet("own.csv", id)] == ["3", "1"]
    assert '"lowest_label": 0.0' in run("eval", "own.csv", "--config", "shop", "--json")[1]


def test_another_tools_model_labels_tell_the_scale(run, vendor):
    set_up(vendor)
    ratings = [{"docId": str(at), "rating": at % 2} for at in range(30)]
    export = {"type": "LLM_JUDGMENT", "judgmentRatings": [{"query": "red pen", "ratings": ratings}]}
    Path("list.json").write_text(json.dumps(export))
    items = [PEN, *({"id": str(at), "title": "pen"} for at in range(30))]
    write_lines("results.jsonl", [{"query": "red pen", "candidates": items}])
    judge(run, "list.json", "--candidates", "results.jsonl", *LLM)
    assert labels_by_search()["1"][:3] == [("pen", 1), ("0", 0), ("1", 1)]


def test_a_later_file_on_a_shorter_scale_is_not_mixed_in(run, vendor):
    set_up(vendor)
    judge(run, "queries.jsonl", *LLM)
    before = Path("labels.jsonl").read_text()
    items = [{"id": at, "title": "red mug", "label": at % 2} for at in range(30)]
    write_lines("own.jsonl", [{"query": "red mug", "candidates": items}])
    assert "--highest-label" in judge(run, "own.jsonl", status=1)["printed"]
    assert Path("labels.jsonl").read_text() == before
    for options in (["--highest-label", 3], []):
        assert judge(run, "own.jsonl", *options)["highest_label"] == 3
