import csv

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.datasets.files import DataFile
from gateway.datasets.spreadsheets import open_sheet, save_csv
from policies.errors import ConfigError

WANTED = {"query": ["search term"], "id": ["sku"]}
CLEAN = 'query,id,Title\nred bag,007,"Bag, red"\ncafé,8,Cup\n'
ROWS = [
    {"query": "red bag", "id": "007", "Title": "Bag, red"},
    {"query": "café", "id": "8", "Title": "Cup"},
]


def read(tmp_path, saved):
    path = tmp_path / "sheet.csv"
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    sheet = open_sheet(DataFile.read(path), WANTED, {})
    return sheet, list(sheet)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "query\tid\tTitle\nred bag\t007\tBag, red\ncafé\t8\tCup",
        "sep=;\nSearch_Term;SKU;Title\nred bag;007;Bag, red\n;;\n\ncafé;8;Cup\n",
        'Judgments, "spring\n,,\n' + CLEAN,
        'query , id, Title\nred bag , 007, "Bag, red"\nquery,id,Title\ncafé,8,Cup,,\n',
    ],
)
def test_saved_variants_give_the_same_rows(tmp_path, saved):
    assert [row.cells for row in read(tmp_path, saved)[1]] == ROWS


def test_lines_are_counted_as_an_editor_does(tmp_path):
    _, rows = read(tmp_path, 'Title\n\nquery,id\n"two\nlines",1\n\nb,2\n')
    assert [row.line for row in rows] == [4, 7]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "no header row"),
        ("Title\nquery,product\n", r':2: the header lacks these columns: "id" \(or sku\)'),
        ("query,id\na,1\nb, c,2\n", ":3: the row has more cells"),
        ('query,id\na,1\n"b,2\nc,3\n', ":3: .* must end with one"),
        ("query,id,Size,size\n", "two columns have this heading"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, saved, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, saved)


@pytest.mark.parametrize(
    ("separator", "texts", "values"),
    [
        (";", ["1,5", "1.234", "2 000,25 €"], [1.5, 1234, 2000.25]),
        (";", ["1.5", "1.234", "-3"], [1.5, 1.234, -3]),
        (",", ["1,234", "$5", "1.5E+3"], [1234, 5, 1500]),
        (",", ["１２９９．５", "−3"], [1299.5, -3]),
        (",", ["007", "8"], None),
        (",", ["1", "nan"], None),
        (",", ["1e+999"], None),
    ],
)
def test_a_column_settles_its_decimal_mark(tmp_path, separator, texts, values):
    sheet, _ = read(tmp_path, f"query{separator}id\n")
    found = sheet.numbers("price", dict.fromkeys(texts, 2))
    assert (found and list(found.values())) == values


def test_an_ambiguous_number_is_refused(tmp_path):
    sheet, _ = read(tmp_path, "query;id\n")
    with pytest.raises(ConfigError, match=r':7: price: "1.234" could mean 1.234 or 1234'):
        sheet.numbers("price", {"5": 2, "1.234": 7})


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text(' =+-@;,"\t\r\na1', min_size=1))
@example("a\n=1+1")
def test_no_exported_text_is_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "export.csv"
    save_csv(path, ["first", "later", "change"], [[text, text, -0.5]])
    lines = path.read_bytes().decode("utf-8-sig").splitlines(keepends=True)[1:]
    [[*texts, number]] = csv.reader(lines)
    assert ([cell.replace("'", "") for cell in texts], number) == ([text, text], "-0.5")
    for separator in ",;\t":
        cells = {cell for row in csv.reader(lines, delimiter=separator) for cell in row} - {number}
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
