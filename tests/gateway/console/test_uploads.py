import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.console.uploads import read_upload
from gateway.tenants.config.loading import load_config
from policies.errors import BadRequest

POLICY = load_config(None).policies["default"]
BAG, MUG = {"title": "Sac à dos, red", "price": 1239.5}, {"title": "Mug", "price": 8}


def products(saved):
    read = read_upload(saved if isinstance(saved, bytes) else saved.encode(), POLICY)
    return [(one["id"], one["fields"]) for one in read["candidates"]]


@pytest.mark.parametrize(
    "saved",
    [
        'id,title,price\na,"Sac à dos, red",1239.5\nb,Mug,8\n',
        'id,title,price\n,,$\na,"Sac à dos, red",1239.5\nb,Mug,8\nChecked on Monday',
        "\ufeffStock\r\nSKU;Product Title;PRICE\r\na;Sac à dos, red;1.239,50\r\n;;\r\nb;Mug;8",
        "id\ttitle\tprice\na\tSac à dos, red\t€1,239.50\nb\tMug\t8\nTotal\t\t1247.5",
        'id,title,price,score\n,,$,-\na,"Sac à dos, red",1239.5,\nb,Mug,8,\n',
        'Name:,Spring range\nid,title,price\na,"Sac à dos, red",1239.5\nb,Mug,8\n',
        json.dumps([{"id": "a", **BAG}, {"id": "b", "fields": MUG}]),
        json.dumps({"query": "q", "candidates": [{"id": "a", **BAG}, {"id": "b", **MUG}]}),
        json.dumps(
            {"hits": {"hits": [{"_id": "a", "_source": BAG}, {"_id": "b", "_source": MUG}]}}
        ),
    ],
)
def test_every_form_gives_the_same_products(saved):
    assert products(saved) == [("a", BAG), ("b", MUG)]


def test_a_long_id_is_kept_from_rounding():
    assert products('[{"id": 9007199254740993}]') == [("9007199254740993", {})]


@pytest.mark.parametrize("header", ["", "Title\n"])
def test_a_title_a_line(header):
    assert products(header + "Bag, red\n\n Mug, blue \n") == [
        (0, {"title": "Bag, red"}),
        (1, {"title": "Mug, blue"}),
    ]


def test_two_headings_are_not_taken_for_one():
    assert products("product;name\n7;Mug\n") == [(0, {"name": "Mug", "product": 7})]


def test_a_catalogue_has_no_labels_to_leave_out():
    assert products("title,grade\nPhone,A\n") == [(0, {"title": "Phone", "grade": "A"})]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (" \n", "no products"),
        pytest.param("title\n" + "Mug\n" * 10_001, "at most 10,000", id="too many"),
        (
            "code,label\na,Bag\nb,Mug",
            'no header row was found; add one with these columns: "title"',
        ),
        ("id,title\na,Bag,red", "line 2: the row has more cells"),
        ('[{"title": "Bag"', "JSON"),
        ("title\nSac à dos".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_refusal_names_the_cause(saved, cause):
    with pytest.raises(BadRequest, match=cause):
        products(saved)


@given(st.lists(st.from_regex(r'x[a-z,;"\t é]{0,9}x', fullmatch=True), min_size=1, max_size=5))
def test_titles_survive_a_spreadsheet(titles):
    saved = io.StringIO()
    csv.writer(saved).writerows([("id", "title"), *enumerate(titles)])
    assert [fields["title"] for _, fields in products(saved.getvalue())] == titles
