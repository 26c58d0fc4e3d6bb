import json

import pytest

from tests.server import write_config
from tests.shop import policy

FILES = {
    "qrels.txt": "1 0 a 1\n1 0 b 0\n1 0 z 2\n",
    "topics.tsv": "1\tred bag\n",
    "old/default.run": "1 Q0 b 1 2 x\n1 Q0 a 2 1 x\n",
    "items.csv": "id,title\na,red bag\nb,blue case\n",
}


@pytest.fixture
def evaluate(run, tmp_path):
    write_config(tmp_path, {}, shop=policy({"type": "score", "providers": ["lexical"]}))
    (tmp_path / "old").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return lambda *options: run("eval", *options, "--config", ".")


@pytest.mark.parametrize(
    "output", [("--runs", "."), ("--runs", "old"), ("--by-query", "items.csv")]
)
def test_no_output_replaces_a_file_that_is_read(evaluate, tmp_path, output):
    others = ("--topics", "topics.tsv", "--run", "old/default.run", "--candidates", "items.csv")
    code, printed = evaluate("qrels.txt", *others, *output)
    assert (code, "is being read" in printed) == (1, True)
    assert {name: (tmp_path / name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize(
    ("labels", "candidates"),
    [
        ("query,id,label,rater\nred bag,b,0,Ann\nred bag,a,1,Bo\n", FILES["items.csv"]),
        (
            "query,id,label,title\nred bag,b,0,blue case\nred bag,a,1,red bag\n",
            "query,id,price\nred bag,b,5\nred bag,a,7\n",
        ),
        (
            '{"query": "red bag", "candidates": [{"id": "b", "label": 0, "rater": "Ann"}, '
            '{"id": "a", "label": 1, "rater": "Bo"}]}',
            FILES["items.csv"],
        ),
    ],
)
def test_an_item_has_the_fields_of_both_files(evaluate, tmp_path, labels, candidates):
    (tmp_path / "labels").write_text(labels)
    (tmp_path / "items.csv").write_text(candidates)
    _, printed = evaluate("labels", "--candidates", "items.csv", "--json")
    rows = json.JSONDecoder().raw_decode(printed)[0]["pipelines"]
    assert [row["mrr"] for row in rows] == [0.5, 1]
