import bz2
import gzip
import io
import json
import lzma
import tarfile
from datetime import UTC, date, datetime, time
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from gateway.console.playground.uploads import read_upload
from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from gateway.tenants.config.loading import load_config
from gateway.training.expansion.events import events_in_sheet
from policies.errors import ConfigError

FIELDS = {"title": "Sac; à\ndos", "price": 1.234, "new": True}
ROWS = [["query", "id", "label", *FIELDS], ["café", "007", 2, *FIELDS.values()]]
CSV = 'query,id,label,title,price,new\ncafé,007,2,"Sac; à\ndos",1.234,true\n'
JSONL = json.dumps({"query": "café", "candidates": [{"id": "007", "label": 2, "fields": FIELDS}]})


def xlsx(**worksheets):
    workbook, saved = Workbook(), io.BytesIO()
    for title, rows in worksheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(saved)
    return saved.getvalue()


def zipped(members):
    saved = io.BytesIO()
    with ZipFile(saved, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def mac_zip(content):
    return zipped({"a/": "", "a/data": content, "__MACOSX/a/._data": "x", "README.md": "x"})


def judged(content, encoding="utf-8"):
    [query] = read_judgments(DataFile(content, Path("judged"), encoding))
    [item] = query.request.candidates
    return query.request.query, item.id, item.fields, query.labels


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, mac_zip])
@pytest.mark.parametrize(
    "content",
    [CSV.encode(), JSONL.encode("utf-8-sig"), xlsx(notes=[["By Jo"]], hidden=ROWS, data=ROWS)],
    ids=["csv", "jsonl", "xlsx"],
)
def test_every_format_gives_the_same_judgments(pack, content):
    assert judged(pack(content)) == ("café", "007", FIELDS, [2])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_other_text_is_read_once_its_encoding_is_given(encoding):
    with pytest.raises(ConfigError, match=r"not UTF-8 text.*--encoding"):
        judged(CSV.encode(encoding))
    assert judged(CSV.encode(encoding), encoding) == judged(CSV.encode())


def test_an_unknown_encoding_is_named():
    with pytest.raises(ConfigError, match='--encoding: "klingon"'):
        judged(CSV.encode(), "klingon")


REFUSED = {
    "a PDF": b"%PDF-1.7\n",
    "old Excel": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "HTML or XML": b"<html><table>",
    "a tar archive": gzip.compress(tarfile.TarInfo("a.csv").tobuf()),
    "OpenDocument": zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}),
    "a Word file": zipped({"[Content_Types].xml": "", "word/document.xml": ""}),
    "this has a.csv, b.csv": zipped({"a.csv": CSV, "b.csv": CSV}),
    "cannot be unpacked": gzip.compress(CSV.encode())[:-9],
    "workbook cannot be read": zipped({"xl/workbook.xml": "<"}),
    r"several worksheets .*\(may, june\)": xlsx(may=ROWS, june=ROWS),
    ':1: the header lacks these columns: "label"': xlsx(data=[["query", "id"]]),
    ':3: label: "great"': xlsx(data=[*ROWS, ["bag", "8", "great"]]),
    "two columns have this heading": xlsx(data=ROWS, more=[["query", "label", "a", "a"]]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_cause(cause):
    with pytest.raises(ConfigError, match=cause):
        judged(REFUSED[cause])


def test_a_workbooks_dates_and_times():
    rows = [
        ["user", "date", "time", "query", "product"],
        [1, date(2027, 3, 5), time(14, 30), "lamp", 5012345678901],
        [1, None, datetime(2027, 3, 5, 14, 30), "lamp", 5012345678901],
    ]
    at = datetime(2027, 3, 5, 14, 30, tzinfo=UTC).timestamp()
    events = list(events_in_sheet(DataFile(xlsx(log=rows)), None))
    assert events == [("1", "", at, "", "lamp", "5012345678901")] * 2


def test_uploads_are_unpacked_up_to_a_limit():
    policy = load_config(None).policies["default"]
    [product] = read_upload(xlsx(data=[["sku", "title"], ["a", "Mug"]]), policy).candidates
    assert (product["id"], product["fields"]) == ("a", {"title": "Mug"})
    for pack in (gzip.compress, mac_zip):
        assert "unpacks to more than" in read_upload(pack(b"a" * 33 * 2**20), policy).problem
