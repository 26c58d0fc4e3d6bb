import random
from pathlib import Path

import pytest
from openpyxl import load_workbook

from gateway.judging.agreement import weighted_kappa
from tests.gateway.experiments.support import scored_by
from tests.gateway.judging.support import (
    LLM,
    PRODUCTS,
    QUERIES,
    edit_sheet,
    json_in,
    judge,
    labels_in,
    read_lines,
    set_up,
    truth,
    write_lines,
)


def fill_in(row):
    if row["needs_label"]:
        row["label"] = truth(row["query"], row["title"])


def evaluate(run, name):
    code, printed = run("eval", name, "--config", "shop", "--json")
    assert code == 0, printed
    return [(row["ndcg"], row["judged"]) for row in json_in(printed)["pipelines"]]


def test_a_filled_sheet_is_read_by_eval_and_by_judge(run, vendor):
    set_up(vendor)
    code, printed = run("judge", "queries.jsonl", "--out", "sheet.csv", "--config", "shop")
    assert (code, "Fill in `label`" in printed) == (0, True)
    rows = edit_sheet("sheet.csv", fill_in, delimiter=";")
    needed = [bool(row["needs_label"]) for row in rows]
    assert needed == sorted(needed, reverse=True)

    judge(run, "queries.jsonl", *LLM, out="by-model.jsonl")
    assert evaluate(run, "sheet.csv") == evaluate(run, "by-model.jsonl")
    vendor.reset()
    summary = judge(run, "sheet.csv", *LLM)
    assert (summary["labels"]["person"], vendor.calls["llm"]) == (sum(needed), 0)
    assert summary["agreement"]["model"]["exact"] == 1
    assert read_lines("labels.jsonl")[0]["candidates"][0]["fields"].keys() == {"title", "margin"}


def test_a_correction_in_a_sheet_is_a_persons_and_beats_the_model(run, vendor):
    set_up(vendor)
    judge(run, "queries.jsonl", *LLM, out="sheet.csv")
    calls = vendor.calls["llm"]
    edit_sheet("sheet.csv", lambda row: row["id"] == "black-bag" and row.update(label=2))
    for arguments in [("queries.jsonl", *LLM), ()]:
        summary = judge(run, *arguments, out="sheet.csv")
        figures = summary["agreement"]["model"]
        assert (summary["labels"]["person"], figures["pairs"], figures["mean_difference"]) == (
            3,
            3,
            -2,
        )
    judge(run, "sheet.csv")
    assert (labels_in()["red pen", "black-bag"], vendor.calls["llm"]) == ((2, "person"), calls)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_untidy_items_survive_a_sheet(run, vendor, name):
    fields = ["title", "tags", "price", "maker.name"]
    set_up(
        vendor,
        {
            "pipelines": {
                "default": {
                    "stages": [{"type": "score", "providers": ["lexical"], "fields": fields}]
                }
            }
        },
    )
    own = {
        "tags": ["a, b", "c"],
        "price": 19.0,
        "maker": {"name": "Acme"},
        "source": "Acme",
        "product_id": "p",
    }
    items = [
        {"id": "00123", "score": -1.5, "fields": {"title": '=1+1; "größe"\n-x ', **own}},
        {"id": "4006381333931", "fields": {"title": "日本語", "label": "EMI", "product_id": "q"}},
    ]
    query = {
        "query": "+size red",
        "locale": "de",
        "attributes": {"category": "Hats"},
        "frequency": 7,
    }
    write_lines("queries.jsonl", [query | {"candidates": items}])
    assert "leaves out the field label" in judge(run, "queries.jsonl", *LLM, out=name)["printed"]
    if name == "sheet.csv":  # As a spreadsheet saves them.
        edit_sheet(name, lambda row: row.update(id=f"{int(row['id']):G}"))
    else:
        assert not [
            cell for row in load_workbook(name).active for cell in row if cell.data_type == "f"
        ]
    summary = judge(run, name, *LLM, "--data", "new")
    assert (summary["outdated"], vendor.calls["llm"]) == (0, 2)
    [back] = read_lines("labels.jsonl")
    assert query.items() <= back.items()
    assert [one["id"] for one in back["candidates"]] == ["00123", "4006381333931"]
    assert (back["candidates"][0]["score"], back["candidates"][0]["fields"]["source"]) == (
        -1.5,
        "Acme",
    )


def test_given_labels_are_kept_and_overlap_measures_agreement(run, vendor):
    set_up(vendor)
    given = [one | {"label": 3} for one in PRODUCTS[:6]]
    write_lines(
        "queries.jsonl",
        [{"query": "red pen", "ideal_labels": [3] * 7, "candidates": given + PRODUCTS[6:]}],
    )
    summary = judge(run, "queries.jsonl", *LLM)
    assert (summary["agreement"], vendor.calls["llm"]) == ({}, summary["pooled"] - 6)
    for _ in range(2):
        assert judge(run, "queries.jsonl", *LLM, "--overlap", 4)["agreement"]["model"]["pairs"] == 4
    assert vendor.calls["llm"] == summary["pooled"] - 2
    assert labels_in()["red pen", "blue-bag"] == (3, None)
    assert len(read_lines("labels.jsonl")[0]["ideal_labels"]) == len(labels_in()) + 1


def test_new_labels_take_the_scale_of_the_files_own(run, vendor):
    set_up(vendor)
    binary = [one | {"label": at % 2} for at, one in enumerate(PRODUCTS[:12])] + PRODUCTS[12:]
    write_lines("queries.jsonl", [{"query": one, "candidates": binary} for one in QUERIES])
    assert "go from 0 to 1" in judge(run, "queries.jsonl", *LLM)["printed"]
    assert labels_in()["red pen", "red-pen"] == (1, "model")
    assert labels_in()["red pen", "blue-pen"] == (0.67, "model")
    assert judge(run, *LLM)["labels"]["person"] == 0


def test_a_label_off_the_scale_is_refused(run, vendor):
    set_up(vendor)
    judge(run, "queries.jsonl", out="sheet.csv")
    edit_sheet("sheet.csv", lambda row: row["id"] == "red-bag" and row.update(label=33))
    assert "'red-bag' has the label 33" in judge(run, out="sheet.csv", status=1)["printed"]


def test_the_file_saved_last_counts_and_no_persons_label_is_lost(run, vendor):
    set_up(vendor)
    first, second = (one | {"label": 1, "source": "person"} for one in PRODUCTS[:2])
    write_lines("queries.jsonl", [{"query": "red pen", "candidates": [first, second]}])
    judge(run, "queries.jsonl")
    write_lines(
        "queries.jsonl", [{"query": "Red  Pen", "candidates": [PRODUCTS[2], second | {"label": 0}]}]
    )
    assert "disagree on 1 of the labels" in judge(run, "queries.jsonl")["printed"]
    [query] = read_lines("labels.jsonl")
    listed = [(one["id"], one["label"]) for one in query["candidates"]]
    assert listed == [("green-bag", None), ("blue-bag", 0), ("red-bag", 1)]


def test_a_file_of_only_the_labelled_rows_leaves_the_candidates_alone(run, vendor):
    set_up(vendor)
    judge(run, "queries.jsonl")
    Path("rated.csv").write_text("query,id,label\nred pen,red-pen,3\nred pen,red-hat,0\n")
    judge(run, "rated.csv")
    assert labels_in() == {("red pen", "red-pen"): (3, None), ("red pen", "red-hat"): (0, None)}
    titles = [one["fields"]["title"] for one in read_lines("labels.jsonl")[0]["candidates"]]
    assert titles == [one["title"] for one in PRODUCTS]


def test_an_output_that_holds_something_else_is_not_overwritten(run, vendor):
    set_up(vendor)
    Path("notes.csv").write_text("red pen\n")
    assert "notes.csv" in judge(run, "queries.jsonl", out="notes.csv", status=1)["printed"]
    assert Path("notes.csv").read_text() == "red pen\n"
    assert "end labels.parquet in" in judge(run, out="labels.parquet", status=1)["printed"]
    assert "--sample N" in judge(run, status=1)["printed"]


@pytest.mark.parametrize(
    "text",
    [
        "red pen\nblue hat",
        "\ufeffred pen\r\n\r\n  blue hat \r\nRED PEN\r\n",
        "Our top searches\n\nQuery\nred pen\nblue hat\n",
        '# from support\n"red pen"\n"blue hat"\n',
        "1. red pen\n2. blue hat\n",
        "17\tred pen\n18\tblue hat\n",
        "id,query,notes\n1,red pen,x\n2,blue hat,y\n",
        "Suchbegriff;Anzahl\nred pen;12\nblue hat;3\n",
        "Search term,Searches\nred pen,12\nblue hat,3\nTotal,15\n",
        '["red pen", "blue hat"]',
        '// exported\n{"query": "red pen"}\n{"query": "blue hat"}\n',
        "```csv\nid,query\n1,red pen\n2,blue hat\n```\n",
        "```csv\nquery,id\nred pen,1\nblue hat,2\n```\n",
        "q1,red pen\nq2,blue hat\n",
        "Here they are:\n\n```text\nred pen\nblue hat\n```\nAnything else?\n",
        "red pen\nblue hat\n```\n",
        '```json\n["red pen", "blue hat"]\n```\n',
        '```json\n{"query": "red pen"}\n{"query": "blue hat"}\n```\n',
        '[{"searchTerm": "red pen", "count": 12}, {"searchTerm": "blue hat", "count": 3}]',
        '{"query": "red pen"}\n{"query": "blue hat"}\n',
    ],
)
def test_a_list_as_people_type_it(run, vendor, text):
    set_up(vendor)
    Path("list.txt").write_bytes(text.encode())
    printed = judge(run, "list.txt", "--candidates", "queries.jsonl")["printed"]
    found = [(one["query"], one.get("frequency")) for one in read_lines("labels.jsonl")]
    assert found == [
        ("red pen", 12 if "12" in text else None),
        ("blue hat", 3 if "12" in text else None),
    ]
    assert "warning" not in printed


@pytest.mark.parametrize(
    "text",
    [
        "sku,title\nA1,red pen\nA2,blue hat\n",
        "title,price\nred pen,12\nblue hat,3\n",
        "phrase,item,verdict\nred pen,a,good\nblue hat,b,bad\n",
        "phrase\tteam\nred pen\toffice\nblue hat\tfashion\n",
        "Suchbegriff;Anzahl;Klicks\nred pen;12;4\nblue hat;3;1\n",
        '{"title": "red pen", "price": 12}\n{"title": "blue hat", "price": 3}\n',
    ],
)
def test_a_table_with_no_query_column_is_refused(run, vendor, text):
    set_up(vendor)
    Path("list.txt").write_text(text)
    printed = judge(run, "list.txt", "--candidates", "queries.jsonl", *LLM, status=1)["printed"]
    assert 'named "query"' in printed
    assert not vendor.calls.total()


def test_a_lists_commas_and_words_like_headings_stay_queries(run, vendor):
    set_up(vendor)
    queries = [
        "iphone 12 pro 256",
        "pen, red",
        "search",
        "search, rescue",
        '27" monitor',
        "cola 1,5 l",
        "1984",
        "#tag",
    ]
    write_lines("found.jsonl", [{"query": one, "candidates": PRODUCTS[:2]} for one in queries])
    Path("list.txt").write_text("\n".join([*queries, "unknown"]))
    printed = judge(run, "list.txt", "--candidates", "found.jsonl")["printed"]
    assert [one["query"] for one in read_lines("labels.jsonl")] == queries
    assert "1 of 9 queries, such as 'unknown'" in printed


def test_a_table_of_results_with_no_label_column(run, vendor):
    set_up(vendor)
    Path("results.csv").write_text(
        "query,sku,Product Title\nred pen,a,red pen\nred pen,b,red hat\n"
    )
    judge(run, "results.csv", *LLM)
    assert labels_in() == {("red pen", "a"): (3, "model"), ("red pen", "b"): (1, "model")}


def test_kappa_sets_disagreement_against_that_of_every_pairing():
    chance = random.Random(0)
    grades = [(one := chance.randrange(4), chance.choice([one, one, 0, 3])) for _ in range(50)]
    observed = sum((a - b) ** 2 for a, b in grades) / 50
    by_chance = sum((a - b) ** 2 for a, _ in grades for _, b in grades) / 50**2
    assert weighted_kappa(grades) == pytest.approx(1 - observed / by_chance)
    assert weighted_kappa([(2, 2)] * 3) is None


@pytest.mark.parametrize("state", ["visible", "hidden"])
def test_a_workbooks_other_worksheets_are_not_overwritten(run, vendor, state):
    set_up(vendor)
    judge(run, "queries.jsonl", out="sheet.xlsx")
    workbook = load_workbook("sheet.xlsx")
    notes = workbook.create_sheet("Notes")
    workbook.save("sheet.xlsx")
    judge(run, out="sheet.xlsx")  # An empty one is no loss.
    notes["A1"], notes.sheet_state = "A refill is never exact", state
    workbook.save("sheet.xlsx")
    before = Path("sheet.xlsx").read_bytes()
    assert "(Labels, Notes)" in judge(run, out="sheet.xlsx", status=1)["printed"]
    assert Path("sheet.xlsx").read_bytes() == before
    assert judge(run, "sheet.xlsx")["queries"] == 3


def test_another_tools_export_is_not_overwritten(run, vendor):
    set_up(vendor)
    case = {"case_name": "Pens", "queries": [{"query": "red pen", "ratings": {"a": 3, "b": 0}}]}
    write_lines("case.json", [case])
    assert "another tool's" in judge(run, out="case.json", status=1)["printed"]
    assert read_lines("case.json") == [case]


def test_labels_are_not_lowered_in_place(run, vendor):
    set_up(vendor)
    Path("own.csv").write_text(text := "query,id,title,label\npen,a,Pen,4\npen,b,Mug,2\n")
    judge(run, "own.csv", "--lowest-label", "1", out="own.csv", status=1)
    assert Path("own.csv").read_text() == text


def test_an_output_that_a_spreadsheet_saved_in_its_own_encoding(run, vendor):
    set_up(vendor)
    Path("own.csv").write_text("query,id,title,label\ncafé,a,Café,3\ncafé,b,Thé,0\n", "cp1252")
    assert "--encoding" in judge(run, out="own.csv", status=1)["printed"]
    for _ in range(2):  # The second run finds UTF-8.
        judge(run, "--encoding", "cp1252", out="own.csv")
        assert "café,0,Thé" in Path("own.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n"red pen",\n"blue hat",\n]', "no JSON list"),
        ('// ours\n{"query": "red pen", "candidates": [{"id": "a", "label": 3}]}', "comments"),
    ],
)
def test_broken_json_is_no_list_of_lines(run, vendor, text, cause):
    set_up(vendor)
    Path("list.txt").write_text(text)
    assert cause in judge(run, "list.txt", "--candidates", "queries.jsonl", status=1)["printed"]


def test_a_json_list_of_texts_under_its_usual_name(run, vendor):
    set_up(vendor)
    Path("list.json").write_text('[\n  "red pen",\n  "blue hat"\n]')
    assert judge(run, "list.json", "--candidates", "queries.jsonl")["queries"] == 2


def test_empty_guidelines_are_refused(run, vendor):
    set_up(vendor)
    Path("rules.txt").write_text("\n")
    printed = judge(run, "queries.jsonl", *LLM, "--guidelines", "rules.txt", status=1)["printed"]
    assert "rules.txt is empty" in printed


@pytest.mark.parametrize("out", ["sheet.csv", "sheet.xlsx"])
def test_resuming_from_a_sheet_pays_for_nothing_again(run, vendor, out):
    titles = ["'=red pen", "-red pen", "red \x07 pen", "007", *(one["title"] for one in PRODUCTS)]
    rest = {"Price": 2.0, "brand": {"name": "Acme"}, "tags": ["a", "b"], "note": "", "new": True}
    items = [{"id": at, "title": title, **rest} for at, title in enumerate(titles)]
    queries = ["red pen", "'=blue hat"]
    write_lines("queries.jsonl", [{"query": one, "candidates": items} for one in queries])
    paid = {"pipelines": {"default": scored_by("cohere")}}
    set_up(vendor, paid, {"cohere": vendor.settings("cohere")})
    judge(run, "queries.jsonl", *LLM, out=out)
    calls = dict(vendor.calls)
    for files in ([], ["queries.jsonl"]):
        summary = judge(run, *files, *LLM, out=out)
        assert (summary["queries"], summary["outdated"], dict(vendor.calls)) == (2, 0, calls)


@pytest.mark.parametrize(
    ("column", "written", "saved"),
    [
        ("query", "3/4", "04-Mar"),
        ("query", "0012345", "12345"),
        ("query", "4006381333931", "4.00638E+12"),
        ("query", "May 5", "05-May"),
        ("query", "1 1/2", "1.5"),
        ("query", "$50", "$50.00"),
        ("id", "MAR-10", "Mar-10"),
        ("id", "10%", "0.1"),
        ("attributes.category", "3-4", "04. Mrz"),
    ],
)
def test_what_a_spreadsheet_saves_as_a_date_or_a_number_keeps_its_label(
    run, vendor, column, written, saved
):
    set_up(vendor)
    own = {"query": "pen", "id": "a", "attributes.category": "pens", column: written}
    items = [{"id": own["id"], "title": "Pen"}]
    search = {"query": own["query"], "attributes": {"category": own["attributes.category"]}}
    write_lines("queries.jsonl", [search | {"candidates": items}])
    judge(run, "queries.jsonl", out="sheet.csv")
    edit_sheet("sheet.csv", lambda row: row.update({column: saved, "label": 2}))
    assert judge(run, "queries.jsonl", "sheet.csv")["queries"] == 1
    assert labels_in() == {(own["query"], own["id"]): (2, "person")}
