import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from gateway.console.playground.uploads import Choices, read_upload
from gateway.tenants.config.loading import load_config
from tests.engine_formats import FORMATS

POLICY = load_config(None).policies["default"]
BAG, MUG = {"title": "Sac à dos, red", "price": 1239.5}, {"title": "Mug", "price": 8}


def read(saved, **choices):
    content = saved if isinstance(saved, bytes) else saved.encode()
    return read_upload(content, POLICY, Choices(**choices))


def products(saved, **choices):
    upload = read(saved, **choices)
    assert upload.problem is None
    return [(one["id"], one["fields"]) for one in upload.candidates]


def shown(saved, **choices):
    return [(one["id"], one["title"]) for one in read(saved, **choices).preview]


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
        "```json\n// Products\n" + json.dumps([{"id": "a", **BAG}, {"id": "b", **MUG}]) + "\n```",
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
        (None, {"title": "Bag, red"}),
        (None, {"title": "Mug, blue"}),
    ]


def test_two_headings_are_not_taken_for_one():
    assert products("product;name\n7;Mug\n") == [("7", {"name": "Mug"})]


def test_a_catalogue_has_no_labels_to_leave_out():
    assert products("title,grade\nPhone,A\n") == [(None, {"title": "Phone", "grade": "A"})]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (" \n", "no products"),
        pytest.param("title\n" + "Mug\n" * 10_001, "at most 10,000", id="too many"),
        ("id,title\na,Bag,red", "line 2: the row has more cells"),
        ('[{"title": "Bag"', "JSON"),
        ("title\nSac à dos".encode("cp1252"), "Choose its encoding"),
    ],
)
def test_a_refusal_names_the_cause(saved, cause):
    assert cause in read(saved).problem


@pytest.mark.parametrize(
    "saved",
    [
        "Artikelnummer;Bezeichnung;Beschreibung;Preis\nA-1;Roter Rucksack;Für die Schule;39,90\n"
        "A-2;Tasse;Aus Ton;8,00",
        "Sortiment 2027;;\n\nNr;Preis;Bezeichnung\nA-1;39,90;Roter Rucksack\nA-2;8,00;Tasse",
        "SKU, Product, Description\nA-1, Roter Rucksack, Für die Schule\nA-2, Tasse, Aus Ton",
        "A-1,Roter Rucksack,39.9\nA-2,Tasse,8",
        "A-1\tRoter Rucksack\nA-2\tTasse",
        '{"id": "A-1", "title": "Roter Rucksack"}\n{"id": "A-2", "title": "Tasse"}\n',
        '[{"sku": "A-1", "naam": "Roter Rucksack"}, {"sku": "A-2", "naam": "Tasse"}]',
    ],
)
def test_foreign_or_missing_headings(saved):
    assert shown(saved) == [("A-1", "Roter Rucksack"), ("A-2", "Tasse")]
    assert [fields["title"] for _, fields in products(saved)] == ["Roter Rucksack", "Tasse"]


@pytest.mark.parametrize(
    "titles",
    [
        ["Cola 1,5 l", "Fanta 0,5 l"],
        ["[Sale] Mug", "Cup"],
        ["{New} Mug", "Cup"],
        ["Mug", "Cup", "Name", "Bag"],
        ['"Best" mug', '12" pan'],
    ],
)
def test_every_line_of_a_list_is_a_title(titles):
    assert [fields["title"] for _, fields in products("\n".join(titles))] == titles


@pytest.mark.parametrize(
    "hit",
    [
        {"fields": {"sku": ["A-1"], "title": ["Red bag"]}},
        {"_source": {"sku": "A-1", "product_name": "Red bag"}},
        {"_source": {"sku": "A-1", "title": {"en": "Red bag", "de": "Rote Tasche"}}},
        {"_source": {"sku": "A-1", "details": {"label": "Red bag", "size": 3}}},
    ],
)
def test_an_engines_title_is_its_text(hit):
    response = json.dumps({"hits": {"hits": [{"_id": "a"} | hit]}})
    assert shown(response) == [("a", "Red bag")]
    assert read(response).chosen.retrieve is False


def test_each_guess_can_be_corrected():
    saved = "code;title;Größe\nx;Mug;Très grand\n".encode("cp1252")
    assert products(saved, encoding="cp1252", title="Größe", id="code") == [
        ("x", {"title": "Très grand", "other_title": "Mug"})
    ]
    assert shown("Mug;red\nCup;blue", header=0) == [("0", "Mug"), ("1", "Cup")]
    assert shown("Mug;red\nCup;blue", separator="") == [("0", "Mug;red"), ("1", "Cup;blue")]
    assert shown("Ware\nMug", header=1) == [("0", "Mug")]


def test_a_workbook_offers_its_worksheets():
    book, saved = Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for name, titles in {"Mugs": ["Tasse"], "Bags": ["Tasche", "Beutel"]}.items():
        sheet = book.create_sheet(name)
        for row in [("Nr", "Bezeichnung"), *enumerate(titles, 1)]:
            sheet.append(row)
    book.save(saved)
    assert shown(saved.getvalue()) == [("1", "Tasche"), ("2", "Beutel")]
    assert shown(saved.getvalue(), worksheet="Mugs") == [("1", "Tasse")]


def test_lines_that_are_left_out_are_named():
    assert read("Stock\n\nid,title,price\n,,$\na,Mug,8\nTotal,,8").left_out == [1, 4, 6]


@given(st.text('ab1,;"\t\n\r [{', max_size=30), st.sampled_from([None, 0, 1, 2, 500]))
def test_any_text_gives_products_or_a_problem(text, header):
    upload = read(text, header=header)
    assert bool(upload.candidates) != bool(upload.problem)


@given(st.lists(st.from_regex(r'x[a-z,;"\t é]{0,9}x', fullmatch=True), min_size=1, max_size=5))
def test_titles_survive_a_spreadsheet(titles):
    saved = io.StringIO()
    csv.writer(saved).writerows([("id", "title"), *enumerate(titles)])
    assert [fields["title"] for _, fields in products(saved.getvalue())] == titles


@pytest.mark.parametrize("write", FORMATS.values())
def test_any_engines_response_can_be_pasted(write):
    response = write([{"id": "a", "title": "Red mug"}, {"id": "b", "title": "Blue mug"}])
    upload = read_upload(json.dumps(response).encode(), POLICY)
    shown = [(product["id"], product["title"]) for product in upload.preview]
    assert shown == [("a", "Red mug"), ("b", "Blue mug")]


def test_a_heading_takes_the_name_that_a_published_rule_reads():
    upload = read_upload(b"Title,In Stock\nMug,3\n", POLICY, named={"inStock"})
    assert upload.candidates[0]["fields"] == {"title": "Mug", "inStock": 3}
