import asyncio
import csv
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.datasets.spreadsheets import keep_apostrophes, unescape, write_csv
from gateway.storage.feedback import FeedbackEvent
from gateway.transfer import exporter
from tests.shop import opened

QUERIES = ["=1+1", "'=1", "a;-b", 'say "hi", ü', "null"]
POLICY = {"pipelines": {"default": {"stages": []}}, "log": {"capture": 1}}


@pytest.fixture
def served(shop):
    async def serve():
        async with opened(shop.folder, POLICY) as live:
            items = [{"id": id, "title": "@lamp"} for id in ("-a", "007", "c", "d")]
            for query in QUERIES:
                rest = {"user": {"id": "someone"}, "attributes": {"page": 2}, "locale": "de"}
                answer = await live.rank(query, items, offset=2 * (query == "null"), **rest)
                event = {"request_id": answer["request_id"], "id": "c"}
                events = [
                    FeedbackEvent(**event, type="click", dwell_ms=900),
                    FeedbackEvent(**event, type="purchase", value=1.125),
                ]
                await live.gateway.feedback.add("shop", events, 30)
            await live.rank("nothing", [])
            await live.rank("unseen", items, shown=0)

    asyncio.run(serve())
    return shop


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_export_imports_again_unchanged(served, name):
    def contents():
        return [
            (
                round(one.time, 3),
                one.locale,
                one.attributes,
                sorted(e[3:5] == (900, None) or e.value for e in one.events),
            )
            for one in served.log()[:6]
        ]

    pages, before = served.pages()[:6], contents()
    assert served.json("export", "--out", name)["searches"] == 6
    report = served.load(name)
    assert (report["imported"], report["already_logged"], report["events"]) == (0, 6, 0)

    (served.folder / "data").rename(served.folder / "old")
    assert served.load(name)["item_fields"] == ["title"]
    assert (served.pages(), contents()) == (pages, before)


def test_a_purchase_that_was_sent_twice_is_worth_what_experiments_count(shop):
    async def serve():
        async with opened(shop.folder, POLICY) as live:
            answer = await live.rank("lamp", [{"id": "a", "title": "lamp"}])
            event = FeedbackEvent(
                request_id=answer["request_id"], id="a", type="purchase", value=40
            )
            await live.gateway.feedback.add("shop", [event, event], 30)

    asyncio.run(serve())
    shop.run("export", "--out", "out.csv")
    [row] = csv.DictReader(StringIO((shop.folder / "out.csv").read_text(encoding="utf-8-sig")))
    assert (row["purchase"], row["value"]) == ("1", "40.0")


def test_csv_holds_no_formula_and_no_user_id(served):
    served.run("export", "--out", "out.csv")
    text = (served.folder / "out.csv").read_text(encoding="utf-8-sig")
    assert "someone" not in text
    assert not [
        cell for row in csv.reader(StringIO(text)) for cell in row if cell[:1] in set("=+-@")
    ]
    assert served.json("export", "--out", "out.csv", "--since", "2199-01-01")["rows"] == 0


def test_a_failed_export_leaves_the_old_file(served, monkeypatch):
    def full(_):
        raise OSError("no space left")

    monkeypatch.setattr(exporter, "_outcome", full)
    (served.folder / "out.csv").write_text("old")
    assert served.run("export", "--out", "out.csv") == "no space left"
    assert [one.read_text() for one in served.folder.glob("*out.csv*")] == ["old"]


@settings(derandomize=True, max_examples=300)
@given(st.text("'=-; \"\ta\n", min_size=1).map(str.strip))
def test_escaping_can_be_undone(text):
    stream = StringIO(newline="")
    write_csv(stream, [keep_apostrophes(text), "x"], [])
    assert unescape(next(csv.reader(StringIO(stream.getvalue(), newline="")))[0]) == text
