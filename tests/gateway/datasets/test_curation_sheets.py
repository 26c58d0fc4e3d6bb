from datetime import date
from io import BytesIO, StringIO

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from openpyxl import Workbook

from gateway.datasets import curation_sheets
from gateway.datasets.curation_sheets import read_curations, sheet_rows
from gateway.datasets.files import DataFile
from gateway.datasets.spreadsheets import write_csv
from policies.curations.validation import KEYS, parse_curations
from policies.errors import ConfigError


def read(content):
    sheet = read_curations(DataFile(content.encode() if isinstance(content, str) else content))
    return [row.as_json() for row in sheet.curations]


def mistakes(content):
    with pytest.raises(ConfigError) as raised:
        read(content)
    return [(one.line, one.message) for one in raised.value.mistakes]


def workbook(rows, edit=lambda sheet: None):
    book, saved = Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(saved)
    return saved.getvalue()


def test_a_sheet_as_a_person_keeps_it():
    text = (
        "\ufeffWinter campaign\r\n\r\n"
        "Search term;Product ID;Product name;Type;Slot;Factor;Start date;End date;Notes\r\n"
        "Boots ;007;Chelsea boot;Pinned;#1;;1/12/2027;26/12/2027;ask Kim\r\n"
        ";;;;;;;;\r\n# Later\r\n"
        "boots;b;;BOOST;-;1,5x;1 Dec 2027;26.12.2027 6:00 pm;\r\n"
    )
    both = {"from": "2027-12-01"}
    assert read(text) == [
        both
        | {"query": "Boots", "id": "007", "action": "pin", "position": 1, "until": "2027-12-26"},
        both
        | {"query": "boots", "id": "b", "action": "boost", "by": 1.5}
        | {"until": "2027-12-26T18:00:00"},
    ]


def test_a_workbooks_numbers_and_dates_are_read_as_shown():
    def pad(sheet):
        sheet["B3"].number_format = "00000"

    rows = [["query", "id", "until"], ["a", 123456789012, date(2027, 2, 1)], [501, 123, 46419]]
    assert [(one["query"], one["id"], one["until"]) for one in read(workbook(rows, pad))] == [
        ("a", "123456789012", "2027-02-01"),
        ("501", "00123", "2027-02-01"),
    ]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("id", "1.23E+11", "rounded"),
        ("id", "1,23457E+11", "rounded"),
        ("id", "1234567890123450000", "15 digits"),
        ("id", "123.0", "number"),
        ("id", "1,234,567", "number"),
        ("id", "3-Mar", "date"),
        ("id", "a, b", "several ids"),
        ("id", "#N/A", "no value"),
        ("id", "", "give the item's id"),
        ("query", "", "on every row"),
        ("query", "ditto", "on every row"),
        ("query", "# boots", "commented out"),
        ("query", "boot*", "wildcard"),
        ("query", "cafÃ©", "lost letters"),
        ("query", "????", "lost letters"),
        ("until", "01/02/2027", "either number could be the month"),
        ("until", "26 Dec", "a year"),
        ("until", "December 2027", "a day"),
        ("until", "31/02/2027", "no such date"),
        ("until", "2027-12-26 00:00:00", "start or the end"),
        ("position", "1.5", "whole number"),
        ("by", "50%", "plain number"),
        ("by", "1,500", "could mean"),
        ("untill", "2027-12-26", 'did you mean "until"'),
        ("status", "off", "not understood"),
        ("sku", "b", "not understood"),
    ],
)
def test_what_could_be_misread_is_refused_at_its_row(column, cell, cause):
    good = {column: "", "query": "boots", "id": "a"}
    text = StringIO()
    write_csv(text, list(good), [good.values(), (good | {column: cell}).values()])
    [(line, message)] = mistakes(text.getvalue())
    assert line == 3
    assert cause in message


def test_merged_cells_are_refused():
    rows = [["query", "id", "action"], ["boots", "a", "hide"], ["boots", "b"]]
    [(line, message)] = mistakes(workbook(rows, lambda sheet: sheet.merge_cells("C2:C3")))
    assert (line, "C2:C3" in message) == (2, True)


def test_names_are_no_ids():
    assert "seems to be a name" in mistakes("query,product\nboots,Chelsea boot")[0][1]


def test_a_workbook_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(curation_sheets, "MAX_CURATIONS", 5)
    monkeypatch.delattr(DataFile, "worksheets")
    [(_, message)] = mistakes(workbook([["query", "id"], *[["boots", "a"]] * 110]))
    assert "more than" in message


TEXTS = st.text("a1 ,;.'\"=+-#é0", min_size=1, max_size=5)


@given(
    st.fixed_dictionaries(
        {
            "query": st.sampled_from(["-q", "a;=b", "#1, x"]),
            "id": TEXTS,
            "action": st.just("boost"),
        },
        optional={
            "category": st.sampled_from(["n/a", "-", "'-", "#REF!", "ditto", "none", "'90s"]),
            "by": st.sampled_from([1.125, 0.5, 3, 1000, 1e-5]),
            "until": st.sampled_from(["2027-02-01", "2027-02-01T00:00:00", "2027-02-01T09:00Z"]),
        },
    )
)
def test_an_export_reads_back(row):
    curations, wrong = parse_curations([row])
    assume(not wrong)
    text = StringIO()
    write_csv(text, KEYS, sheet_rows(curations))
    assert read(text.getvalue()) == [curations[0].as_json()]
