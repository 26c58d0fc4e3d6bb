import json

import pytest

from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from policies.errors import ConfigError

CLEAN = """\
query,id,label,title,price,inStock,tags
red bag,007,3,1917,1299.5,true,"[""a"",""b""]"
red bag,7,0,Blue bag,20,false,
lamp,9,2,Lamp,,true,c
"""
EXPECTED = [
    (
        "red bag",
        [
            ("007", {"title": "1917", "price": 1299.5, "inStock": True, "tags": ["a", "b"]}),
            ("7", {"title": "Blue bag", "price": 20, "inStock": False}),
        ],
        [3, 0],
    ),
    ("lamp", [("9", {"title": "Lamp", "inStock": True, "tags": "c"})], [2]),
]


def read(tmp_path, text, name="judged.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    return read_judgments(DataFile.read(tmp_path / name), {"inStock"})


def line(*candidates, **rest):
    return json.dumps({"query": "bag", "candidates": candidates, **rest}) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "red bag,7,0,Blue bag,20,false,\n",
        CLEAN + "Exported on Monday\nTotal,,5,,1319.5,,\n",
        "Spring judgments\r\n\r\n"
        "Search Term;SKU;ESCI label;Product Title;PRICE;In Stock;Tags;Position;Relevance\r\n"
        "red bag;7;I;Blue bag;20,00;FALSE;;2;0\r\n"
        ";;;\r\n"
        "lamp;9;Substitute;Lamp;N/A;TRUE;c;1;2\r\n"
        'red bag;007;3,0;1917;1.299,50 €;TRUE;"[""a"",""b""]";1;3\r\n',
    ],
)
def test_a_spreadsheet_gives_typed_fields_and_text_ids(tmp_path, text):
    queries = read(tmp_path, text)
    for item in (item for one in queries for item in one.request.candidates if "SKU" in text):
        assert item.fields.pop("sku") == item.id
    assert [
        (one.request.query, [(it.id, it.fields) for it in one.request.candidates], one.labels)
        for one in queries
    ] == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "qid,query,label,price\n,,-,$\n1,bag,2,5\n",
        "qid,query,label,price\n1,bag,2,5\nTotal,,2,5\nExported on Monday\n",
        "id,query,label,price\n0,bag,2,5\nGrand Total,,2,5\n",
    ],
)
def test_units_totals_and_notes_are_passed_over_whichever_column_is_first(tmp_path, text):
    [query] = read(tmp_path, text)
    assert (query.labels, query.request.candidates[0].fields) == ([2], {"price": 5})


def test_a_search_for_total_is_no_total(tmp_path):
    queries = read(tmp_path, "query,label,title\nbag,1,Bag\ntotal,2,Total Gym\n")
    assert [query.request.query for query in queries] == ["bag", "total"]


def test_no_label_reaches_a_ranker(tmp_path):
    flat = {"id": 1, "title": "Bag", "label": "E", "judged": True}
    [query] = read(tmp_path, line(flat, {"id": 2, "label": -1}, "Unjudged"), "judged.jsonl")
    assert query.labels == [3, 0, 0]
    fields = [item.fields for item in query.request.candidates]
    assert fields == [{"title": "Bag"}, {}, {"text": "Unjudged"}]


def test_a_rating_is_the_label_only_where_there_is_no_other(tmp_path):
    [query] = read(tmp_path, "query,rating,label\nbag,4.5,1\n")
    assert (query.labels, query.request.candidates[0].fields) == ([1], {"rating": 4.5})
    [query] = read(tmp_path, "query,rating\nbag,2\n")
    assert (query.labels, query.request.candidates[0].fields) == ([2], {})


def test_one_stray_cell_leaves_the_others_numbers(tmp_path):
    [query] = read(tmp_path, "query,label,price\nq,1,#DIV/0!\nq,0,2\nq,0,3\nq,0,4.5\n")
    assert [item.fields["price"] for item in query.request.candidates] == ["#DIV/0!", 2, 3, 4.5]


def test_a_file_sorted_by_label_is_called_out(tmp_path, capsys):
    read(tmp_path, "query,label\n" + "".join(f"q{n},1\nq{n},0\n" for n in range(15)))
    assert "by label" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query,label\nbag,1\nbag,great\n", ':3: label: "great" is not a number'),
        ("query,label\nbag,1\n,0\n", ":3: query: the cell is empty"),
        ("query,id,label\nbag,a,1\nbag,a,2\n", '"a" is labelled both 1 and 2'),
        ("qid,query,label\n1,bag,1\n1,lamp,0\n", ":3: qid: line 2 gives this id"),
        ("query,label\nbag,0\n", "nothing in the file is judged relevant"),
        ("query;label\nbag;1.5\nbag;0,5\n", "both decimal points and commas"),
        (line({"label": 1}) + '{"query"\n', ":2: The line is not valid JSON"),
        (line({"label": 1}, id=1) * 2, ':2: id: "1" is on line 1 too'),
        (line({"label": "nan"}), r"candidates\[0\].label: should be a number"),
        (line({"label": 3}, ideal_labels=[1]), "should include the candidates' own"),
        ('{"query": "bag"}', ":1: candidates: is required"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, text)
