import json

import pytest

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import Companions
from gateway.datasets.judgments import read_judgments
from policies.errors import ConfigError


def file(content):
    return DataFile(
        (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()
    )


def read(content, lowest_label=None, dates=(), **companions):
    others = Companions(**{name: file(one) for name, one in companions.items()})
    return read_judgments(file(content), companions=others, lowest_label=lowest_label, dates=dates)


def rows(query):
    """Each candidate's id, fields and label, which is None if it was not judged."""
    return [
        (item.id, item.fields, query.labels[item.index] if query.judged[item.index] else None)
        for item in query.request.candidates
    ]


BAG = [("b", {"title": "Blue case"}, 0), ("c", {"title": "Cap"}, None), ("a", {"title": "Bag"}, 2)]
QRELS = "7 0 a 2\n7 0 b 0\r\n\n7\tQ0\tz\t1.0\n"
RUN = "7 Q0 a 3 1.5 bm25\n7 Q0 b 1 9 bm25\n7 Q0 c 2 2e0 bm25\n8 Q0 a 1 1 bm25\n"
CATALOGUE = "Product ID,Title\na,Bag\nb,Blue case\nc,Cap\nd,Unused\n"
SNAPSHOT = (
    "Snapshot Name,Snapshot Time,Case ID,Query Text,Doc ID,Doc Position,title\n"
    "s,today,4,red bag,a,3,Bag\ns,today,4,red bag,b,1,Blue case\ns,today,4,red bag,c,2,Cap\n"
)


@pytest.mark.parametrize(
    "topics",
    [
        "7\tred bag\n8\tlamp, tall\n",
        "7 red bag\n",
        '"7";"red bag"\r\n;\r\n',
        "query_id,query,query_class\n7,red bag,Bags\n",
        '{"_id": "7", "text": "red bag"}\n',
        "<top>\n<num> Number: 7\n<title> red\n bag\n\n<desc> Description:\nBags.\n</top>\n",
    ],
)
@pytest.mark.parametrize(
    "catalogue",
    [
        CATALOGUE,
        "id,product_id,title\n1,a,Bag\n2,b,Blue case\n3,c,Cap\n",
        "".join(json.dumps({"_id": key, **fields}) + "\n" for key, fields, _ in BAG),
        [{"id": key, "fields": fields} for key, fields, _ in BAG],
    ],
)
def test_qrels_are_joined_with_topics_a_run_and_a_catalogue(topics, catalogue):
    [query] = read(QRELS, topics=topics, run=RUN, candidates=catalogue)
    assert (query.id, query.request.query, rows(query)) == ("7", "red bag", BAG)
    assert sorted(query.ideal_labels) == [0, 1, 2]
    assert [item.first_score for item in query.request.candidates] == [9, 2, 1.5]


def test_a_file_of_results_serves_as_topics_run_and_catalogue():
    listed = [{"id": key, **fields} for key, fields, _ in BAG]
    results = json.dumps({"id": 7, "query": "red bag", "candidates": listed})
    for qrels in (QRELS, "query-id\tcorpus-id\tscore\n7\ta\t2\n7\tb\t0\n"):
        [query] = read(qrels, candidates=results)
        assert (query.request.query, rows(query)) == ("red bag", BAG)


def test_qrels_of_relevant_items_alone_keep_their_scale():
    [query] = read("7 0 a 2\n7 0 b 1\n", topics="7\tbag", candidates="a\tA bag\nb\tA case\n")
    assert rows(query) == [("a", {"text": "A bag"}, 2), ("b", {"text": "A case"}, 1)]


def test_the_three_files_of_wands():
    labels = (
        "id\tquery_id\tproduct_id\tlabel\n0\t0\t25\tExact\n1\t0\t9\tPartial\n2\t0\t4\tIrrelevant"
    )
    products = "product_id\tproduct_name\n4\tLamp\n9\tStool\n25\tChair\n"
    [query] = read(labels, topics="query_id\tquery\n0\tchair\n", candidates=products)
    names = [{"name": name} for name in ("Chair", "Stool", "Lamp")]
    assert rows(query) == list(zip(["25", "9", "4"], names, [2, 1, 0], strict=True))


RATINGS = {"a": 2, "b": 0}
WORKBENCH = {
    "type": "IMPORT_JUDGMENT",
    "judgmentRatings": [
        {"query": "red bag", "ratings": [{"docId": key, "rating": f"{one}.000"}]}
        for key, one in RATINGS.items()
    ],
}


@pytest.mark.parametrize(
    "export",
    [
        "query,docid,rating\nred bag,a,2.0\nred bag,b,0.0\nunrated,,",
        {"queries": [{"query": "red bag", "ratings": RATINGS}, {"query": "unrated"}]},
        {
            "case_name": "Shop",
            "queries": [
                {
                    "query_text": "red bag",
                    "ratings": [{"doc_id": key, "rating": one} for key, one in RATINGS.items()],
                }
            ],
        },
        {
            "queries": [
                {
                    "placeholders": {"$query": "red bag"},
                    "relevant_documents": {key: {"gain": one} for key, one in RATINGS.items()},
                }
            ]
        },
        WORKBENCH,
        json.dumps({"took": 1, "hits": {"hits": [{"_id": "x", "_source": WORKBENCH}]}}),
    ],
)
def test_exports_of_bare_ratings_take_their_candidates_from_a_snapshot(export):
    [query] = read(export, candidates=SNAPSHOT)
    assert (query.request.query, rows(query)) == ("red bag", BAG)


def test_quepids_detailed_export_is_put_in_the_engines_order():
    [query] = read(
        "Team Name,Case Name,Case ID,Query Text,Doc ID,Doc Position,Title,Rating\r\n"
        "T,Shop,4,red bag,a,3,Bag,2\r\nT,Shop,4,red bag,b,1,Blue case,0\r\n"
        "T,Shop,4,red bag,c,2,Cap,\r\nT,Shop,4,no results\r\n"
    )
    assert rows(query) == BAG


def test_a_quepid_book_gives_the_mean_of_its_judges():
    def pair(key, position, fields, *judgements):
        named = {"query_text": "red bag", "doc_id": key, "position": position}
        return named | {"document_fields": fields, "judgements": judgements}

    pairs = [
        pair("a", None, {"title": "Bag"}, {"rating": 3}, {"rating": 1}, {"rating": None}),
        pair("b", 1, '{"title": "Blue case"}', {"rating": 0}),
        pair("c", 2, {"title": "Cap"}, {"rating": 1, "unrateable": True}),
    ]
    assert rows(read({"name": "Book", "query_doc_pairs": pairs})[0]) == BAG


@pytest.mark.parametrize(
    ("table", "ids", "fields"),
    [
        ("id,product_uid\n2,101\n9,102\n16,101\n17,103", ["101", "102"], []),
        ("id,product_id\n1,101\n2,102\n1,103\n2,101", ["101", "102"], []),
        ("id,sku\n1,A\n2,B\n3,A\n4,C", ["A", "B"], ["sku"]),
        ("id,sku\n51,A\n72,B\n13,C\n94,D", ["51", "72"], ["sku"]),
        ("id,product_id\n51,7\n72,7\n13,8\n94,9", ["51", "72"], ["product_id"]),
        ("id,product_id\n51,7\n72,8\n51,7\n94,9", ["51", "72"], ["product_id"]),
    ],
)
def test_a_row_number_is_neither_the_id_nor_a_field(table, ids, fields):
    rest = ["query,label", "bag,1", "bag,0", "lamp,0", "lamp,1"]
    items = read("\n".join(map(",".join, zip(table.split(), rest, strict=True))))[0]
    assert [(key, list(found)) for key, found, _ in rows(items)] == [(key, fields) for key in ids]


@pytest.mark.parametrize(
    ("written", "lowest", "labels"),
    [
        ("1 2.33 3", None, [0, 1.33, 2]),
        ("1 2 3", 0, [1, 2, 3]),
        ("2 3 5", 2, [0, 1, 3]),
        ("1 1", None, [1, 1]),
        ("1 2 -", None, [1, 2, 0]),
        ("0 1 2", None, [0, 1, 2]),
        ("C S E", None, [1, 2, 3]),
        ("Partial Exact", None, [1, 2]),
        ("Poor Good Perfect", None, [0, 2, 3]),
    ],
)
def test_where_a_scale_starts(written, lowest, labels):
    table = "".join(f"bag,{at},{label}\n" for at, label in enumerate(written.split()))
    assert read(f"query,id,label\n{table}", lowest)[0].labels == labels


@pytest.mark.parametrize(
    "text",
    [
        "query,id,label,source\nbag,a,1,model\nbag,a,3,Person\nbag,b,,\nbag,b,2,clicks\nbag,c,,model",
        '{"query": "bag", "candidates": [{"id": "a", "label": 3, "source": "person"},'
        '{"id": "a", "label": 1, "source": "model"}, {"id": "b", "label": 2, "source": "clicks"},'
        '{"id": "c", "label": null, "source": null}]}',
    ],
)
def test_a_label_keeps_its_source_and_a_persons_wins(text):
    [query] = read(text)
    assert rows(query) == [("a", {}, 3), ("b", {}, 2), ("c", {}, None)]
    assert query.sources == ["person", "clicks", None]


def test_an_items_own_source_stays_a_field():
    for text in (
        "query,label,source\nbag,1,outlet",
        {"query": "bag", "candidates": [{"label": 1, "source": "outlet"}]},
    ):
        assert rows(read(text)[0]) == [(0, {"source": "outlet"}, 1)]


def test_a_sheet_that_nobody_has_filled_in_can_be_read():
    [query] = read_judgments(file("query,id,label,source\nbag,a,,\n"), needs_labels=False)
    assert rows(query) == [("a", {}, None)]


@pytest.mark.parametrize(
    ("heading", "written", "read_as"),
    [
        ("addedAt", "46388 46389.5", ["2027-01-01", "2027-01-02T12:00:00"]),
        ("fresh", "46388 46389", ["2027-01-01", "2027-01-02"]),
        ("price", "46388 46389", [46388, 46389]),
        ("released", "1999 2027", [1999, 2027]),
        ("first", "01/02/2027 25/03/2027", ["2027-02-01", "2027-03-25"]),
        ("first", "01/02/2027 03/25/2027", ["2027-01-02", "2027-03-25"]),
        ("first", "01/02/2027 03/04/2027", ["01/02/2027", "03/04/2027"]),
        ("version", "1.2.10 13.1.11", ["1.2.10", "13.1.11"]),
    ],
)
def test_a_column_of_dates_is_read_as_a_whole(heading, written, read_as):
    table = f"query,label,{heading}\n" + "".join(f"bag,1,{one}\n" for one in written.split())
    assert [fields[heading] for _, fields, _ in rows(read(table, dates=["fresh"])[0])] == read_as


@pytest.mark.parametrize(
    ("content", "companions", "message"),
    [
        (QRELS, {}, "name the --topics file"),
        (QRELS, {"topics": "8\tlamp"}, 'query "7" has no text; --topics lacks it'),
        (QRELS + "7 0 a\n", {}, "a line of qrels is"),
        (QRELS, {"topics": "7\tbag", "run": QRELS}, "a line of a run is"),
        (QRELS, {"topics": "7\tbag", "candidates": "id,title\nq,Lamp"}, "none of the 3 items"),
        ({"queries": [{"ratings": {}}]}, {}, "'query' is missing"),
        ({"hits": {"hits": [{"_source": WORKBENCH}] * 2}}, {}, "2 judgment lists"),
        ("query,label\nbag,partial\nbag,substitute", {}, "of different scales"),
        ("query,label,source\nbag,1,model\nbag,0,persn", {}, "not person, model or clicks"),
    ],
)
def test_mistakes_name_their_cause(content, companions, message):
    with pytest.raises(ConfigError, match=message):
        read(content, **companions)


def test_results_are_matched_whatever_their_case_but_not_without_their_punctuation():
    judged = "query,id,label\n1/2 Inch  pipe,a,1\nc++,a,1\n"
    results = "query,id,title\n1/2 inch pipe,a,Half\n12 inch pipe,b,Twelve\nc#,a,Sharp\n"
    assert list(map(rows, read(judged, candidates=results))) == [[("a", {"title": "Half"}, 1)]]


@pytest.mark.parametrize(
    "candidates",
    [
        "query,locale,id,title\ngift,en_GB,a,Present\ngift,de,a,Poison\n",
        "product_id,product_locale,title\na,en,Present\na,de,Poison\n",
        [
            {"id": "a", "locale": "en-gb", "title": "Present"},
            {"id": "a", "locale": "de-DE", "title": "Poison"},
        ],
    ],
)
def test_each_locale_gets_its_own_results_and_texts(candidates):
    judged = "query,locale,id,label\ngift,en-GB,a,1\ngift,de,a,0\n"
    titles = [rows(query)[0][1]["title"] for query in read(judged, candidates=candidates)]
    assert titles == ["Present", "Poison"]


def test_an_id_that_comes_twice_counts_once_beside_results_too():
    judged = "query,id,label,source\nred bag,a,2,person\nred bag,a,1,model\nred bag,a,,\n"
    [query] = read(judged + "red bag,b,0,model\n", candidates=SNAPSHOT)
    assert (rows(query), sorted(query.ideal_labels)) == (BAG, [0, 2])
    with pytest.raises(ConfigError, match="labelled both 2 and 0"):
        read(judged + "red bag,a,0,person\n", candidates=SNAPSHOT)


def test_an_id_column_is_a_field_too_where_serving_reads_it():
    [query] = read("query,SKU,title,label\nab-12,0012,Bag,1\n")
    assert rows(query) == [("0012", {"title": "Bag", "sku": "0012"}, 1)]
    [query] = read("query,id,label\nab-12,0012,1\n", candidates="sku,title\n0012,Bag\n")
    assert rows(query) == [("0012", {"title": "Bag", "sku": "0012"}, 1)]
    [query] = read_judgments(file("query,Product ID,label\nbag,p1,1\n"), ["productId"])
    assert rows(query) == [("p1", {"productId": "p1"}, 1)]
