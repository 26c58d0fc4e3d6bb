import bz2
import gzip
import random
import time
from datetime import UTC, datetime
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet
import pytest
from openpyxl import Workbook
from sqlalchemy import func, select

from gateway.storage.captures import latest_captures, read_capture, volume
from gateway.storage.erasure import erase
from gateway.storage.errors import StorageUnavailable
from gateway.storage.tables import usage
from gateway.transfer import importer, writer

AT = "2025-03-04 10:00:00"
SECONDS = datetime(2025, 3, 4, 10, tzinfo=UTC).timestamp()
LAMP = [f"1,{AT},lamp,a,1,0", f"1,{AT},lamp,b,2,1"]
LAMP_PAGE = ("lamp", 0, ["a", "b"], [("b", "click")])


def searches(count):
    return [
        f"{n},{SECONDS + n},q{n % 3},{item},{place},{int(place == 1 + n % 5)}"
        for n in range(count)
        for place, item in enumerate("abc", 1)
    ]


def causes(report):
    return {one["cause"]: (one["rows"], one["line"]) for one in report["unused"]}


def test_a_search_keeps_its_time_and_expires_from_the_import(any_shop):
    rows = [
        f"{row},{extra},u1,guest,de-DE" for row, extra in zip(LAMP, (",", "yes,12.5"), strict=True)
    ]
    report = any_shop.load(any_shop.table(*rows, more=",purchase,value,user_id,session_id,locale"))
    assert (report["imported"], report["skipped"], report["events"]) == (1, 0, 2)
    [search] = any_shop.log()
    assert (search.time, search.locale, search.imported) == (SECONDS, "de-DE", True)
    assert search.expires == pytest.approx(time.time() + 30 * 86_400, abs=600)
    assert len(search.user_hash) == 32 and search.session_hash is None
    assert {one.type: one.value for one in search.events} == {"click": None, "purchase": 12.5}
    assert any_shop.read(lambda c: c.scalar(select(func.count()).select_from(usage))) == 0


def test_a_repeat_adds_nothing_and_a_later_file_adds_events(any_shop):
    any_shop.load(any_shop.table(*LAMP))
    assert "1 were already in the log" in any_shop.run("import", "log.csv", "log.csv")
    later = any_shop.table("1,2025-03-06,lamp,b,2,1,1", more=",purchase", name="later.csv")
    assert [any_shop.load(later)["events"] for _ in range(2)] == [1, 0]
    assert any_shop.pages() == [("lamp", 0, ["a", "b"], [("b", "click"), ("b", "purchase")])]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("old", "new"), [("lamp", "desk"), ("03-04", "03-05"), ("10:00", "10:05"), (",a,", ",c,")]
)
def test_files_that_both_count_from_1(shop, together, old, new):
    files = shop.table(*LAMP), shop.table(*(row.replace(old, new) for row in LAMP), name="2.csv")
    report = shop.load(*files) if together else [shop.load(one) for one in files][-1]
    assert report["reused_ids"] == 1
    assert shop.load(*reversed(files))["already_logged"] == 2
    assert [len(events) for *_, events in shop.pages()] == [1, 1]


def test_rows_may_come_in_any_order_and_file(shop):
    rows = searches(60)
    random.Random(0).shuffle(rows)
    shop.load(shop.table(*rows[:90]), shop.table(*rows[90:], name="2.csv"))
    assert shop.pages() == [
        (f"q{n % 3}", 0, list("abc"), [(item, "click") for item in "abc"[n % 5 : n % 5 + 1]])
        for n in range(60)
    ]


def test_an_interrupted_import_resumes(shop, monkeypatch):
    monkeypatch.setattr(importer, "BATCH_ROWS", 10)
    write, calls = writer.LogWriter.write, iter(range(100))

    def failing(self, connection, batch):
        written = write(self, connection, batch)
        if next(calls) == 2:
            raise StorageUnavailable("down")
        return written

    monkeypatch.setattr(writer.LogWriter, "write", failing)
    assert "run this again" in shop.run("import", shop.table(*searches(40)))
    report = shop.load("log.csv")
    assert 0 < report["already_logged"] == 40 - report["imported"] < 40
    assert sum(len(events) for *_, events in shop.pages()) == 24


@pytest.mark.parametrize(
    ("last", "error"),
    [
        ('2,2025-03-04,"lamp,a,1,0', "bad.csv:4"),
        (f"2,{AT},lamp,4.03387E+12,1,0", "lost its last digits"),
        (f"2,{AT},lamp,1.2345678901234568e+17,1,0", "lost its last digits"),
        (f"2,{AT},lamp,1.2345678E7,1,0", "saved as a float"),
        ("2,01/02/2025,lamp,a,1,0", "--date-order"),
    ],
)
def test_a_file_that_cannot_be_read_changes_nothing(shop, last, error):
    assert error in shop.run("import", shop.table(*LAMP), shop.table(*LAMP, last, name="bad.csv"))
    assert not (shop.folder / "data").exists()


def test_an_archive_that_is_cut_short_changes_nothing(shop):
    whole = gzip.compress((shop.folder / shop.table(*searches(5000))).read_bytes())
    (shop.folder / "cut.gz").write_bytes(whole[:-50])
    assert "cannot be unpacked" in shop.run("import", "cut.gz")
    assert not (shop.folder / "data").exists()


@pytest.mark.parametrize("kind", ["gz", "bz2", "zip", "xlsx", "parquet"])
def test_other_containers(shop, kind):
    text, path = (shop.folder / shop.table(*LAMP)).read_bytes(), shop.folder / "log"
    header = text.decode().split()[0].split(",")
    at = datetime(2025, 3, 4, 10)
    rows = [[1.0, at, "lamp", "a", 1, False], [1.0, at, "lamp", "b", 2, True]]
    if kind == "zip":
        with ZipFile(path, "w") as archive:
            archive.writestr("log.csv", text)
    elif kind == "xlsx":
        workbook = Workbook()
        for row in [header, *rows]:
            workbook.active.append(row)
        workbook.save(path)
    elif kind == "parquet":
        table = pa.table(list(zip(*rows, strict=True)), header)
        zoned = table["time"].cast(pa.timestamp("ns", "Asia/Tokyo"))
        pyarrow.parquet.write_table(table.set_column(1, "time", zoned), path)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2}[kind].compress(text))
    assert [shop.load(one)["imported"] for one in (path, "log.csv")] == [1, 0]
    assert shop.pages() == [LAMP_PAGE] and shop.log()[0].time == SECONDS


@pytest.mark.parametrize(
    ("positions", "offset", "ids"),
    [
        ((0, 1), 0, ["a", "b"]),
        (("2.0", "1.0"), 0, ["b", "a"]),
        ((1, 4), 0, ["a", "", "", "b"]),
        ((2, 3), 0, ["", "a", "b"]),
        ((21, 22), 20, ["a", "b"]),
    ],
)
def test_positions(shop, positions, offset, ids):
    shop.load(
        shop.table(*(f"1,{AT},q,{id},{at},0" for id, at in zip("ab", positions, strict=True)))
    )
    assert shop.pages() == [("q", offset, ids, [])]


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-04T11:00:00+01:00",
        "1741082400000",
        "04.03.2025 10:00",
        "4 Mar 2025 10:00 AM",
        "45720.4166667",
        "Tue Mar 04 2025 11:00:00 GMT+0100 (Central European Standard Time)",
        "Tue Mar 04 2025 11:00:00 GMT+0100",
        "Tue Mar 04 11:00:00 CET 2025",
        "2025-03-04 02:00:00 PST",
        "2025-03-04 05:00 UTC-5",
        "2025. 03. 04. 10:00",
        "2025.03.04 10:00:00",
        "4.3.2025 10.00",
        "04-MAR-25 10:00",
        "4 Mar 25 10:00",
        "202503041000",
    ],
)
def test_times(shop, written):
    shop.load(shop.table(f"1,{written},q,a,1,0"))
    assert shop.log()[0].time == SECONDS


def test_a_dot_between_hours_and_minutes(shop):
    shop.load(shop.table("1,2025-03-04 10.30,q,a,1,0"))
    assert shop.log()[0].time == SECONDS + 1800


def test_a_later_row_tells_the_day_from_the_month(shop):
    shop.load(shop.table("1,03/04/2025 10:00,q,a,1,0", "2,03/25/2025 10:00,q,a,1,0"))
    assert shop.log()[0].time == SECONDS


def test_unusable_rows_are_counted_by_cause(shop):
    clicks = ["yes", "TRUE", "3", "no", "", "0.0", "maybe", "0.4"]
    rows = [f"1,{AT},q,i{at},{at},{click}" for at, click in enumerate(clicks, 1)]
    bad = ["2,2199-01-01,q,a,1,0", "3,soon,q,a,1,0", f",{AT},q,a,1,0", f"4,{AT},q,,1,0"]
    report = shop.load(shop.table(*rows, *bad, f"5,{AT},nothing,,,"))
    assert (report["imported"], report["skipped"], report["events"]) == (2, 3, 3)
    assert sorted(causes(report).values()) == [(1, 10), (1, 11), (1, 12), (1, 13), (2, 8)]
    assert shop.pages()[1] == ("nothing", 0, [], [])


def test_clicks_alone_are_refused(shop):
    report = shop.load(shop.table(*(f"{n},{AT},lamp,a,3,1" for n in range(5))))
    assert (report["imported"], report["skipped"], shop.status) == (0, 5, 1)
    assert causes(report) == {writer.NO_PAGE: (5, 2)}


def test_among_clicks_alone_a_search_without_one_is_not_taken_to_have_found_nothing(shop):
    joined = shop.table(f"1,{AT},lamp,a,1,1", f"2,{AT},lamp,,,", f"3,{AT},desk,,,", name="j.csv")
    report = shop.load(joined)
    assert (report["imported"], report["skipped"], shop.status) == (0, 3, 1)
    assert causes(report) == {writer.NO_PAGE: (3, 2)}
    shop.load(joined, shop.table(*LAMP, f"2,{AT},lamp,a,1,0"))
    assert [(ids, len(events)) for *_, ids, events in shop.pages()] == [(["a", "b"], 2), (["a"], 0)]


def test_id_names_the_item_unless_it_numbers_the_rows(shop):
    shop.load(shop.table(*(f"{row},x" for row in LAMP), more=",sku"))
    assert shop.pages() == [LAMP_PAGE]
    numbered = shop.table(*(f"{n},{AT},q,{n},1,0,x" for n in range(9)), more=",product_id")
    assert "seems to number the rows" in shop.run("import", numbered)


def test_retention_0_is_refused(shop):
    shop.configure({"log": {"retention_days": 0}})
    assert "log.retention_days: 0" in shop.run("import", shop.table(*LAMP))


def test_an_erased_user_does_not_come_back(any_shop):
    people = ["u1,s1", ",s1", "u2,s2"]
    rows = [f"{n},{AT},q{n},a,1,0,{who}" for n, who in enumerate(people)]
    any_shop.load(any_shop.table(*rows, more=",user_id,session_id"))
    any_shop.run("export", "--out", "out.csv")
    assert any_shop.with_database(lambda database: erase(database, "shop", "u1")) == 2
    for file in ("log.csv", "out.csv"):
        assert causes(any_shop.load(file))[writer.ERASED][0] == 2
    assert [one.query for one in any_shop.log()] == ["q2"]


def test_item_fields_are_captured_but_are_no_live_traffic(shop):
    more = ",Product Title,price,dwell_time,customer_email,attributes.category"
    shop.load(shop.table(*(f'{row},Lamp,"1,299.50",9,a@b.example,home' for row in LAMP), more=more))
    request, _ = read_capture(shop.log(captured=True)[0].capture)
    assert request.attributes == {"category": "home"}
    assert [one.fields for one in request.candidates] == [{"title": "Lamp", "price": 1299.5}] * 2
    assert shop.read(lambda c: (latest_captures(c, "shop", 0, 9), volume(c, "shop", 0)[0])) == (
        [],
        0,
    )


def test_columns_about_a_person_are_not_stored(shop):
    personal = [
        *("anonymous_id", "distinct_id", "device_id", "shopper_id", "account_id", "uid", "phone"),
        *("first_name", "Last Name", "phone_number", "zip_code", "IPADDRESS", "CUSTOMEREMAIL"),
        *("useragent", "review_user_id", "order_id", "Transaction ID", "order_number"),
    ]
    own = ["title", "customer_rating", "phone_model", "device_type", "zip_length", "brand_id"]
    own += ["border_id"]
    cells = ",secret" * len(personal) + ",fine" * len(own)
    more = "".join(f",{one}" for one in (*personal, *own))
    report = shop.load(shop.table(*(row + cells for row in LAMP), more=more))
    assert (list(report["columns_left_out"]), report["item_fields"]) == (personal, own)
    assert b"secret" not in shop.log(captured=True)[0].capture


def test_attributes_about_a_person_are_not_stored_unless_clicks_are_counted_by_them(shop):
    stage = {"type": "clicks", "scope": ["attributes.customer"]}
    shop.configure({"pipelines": {"default": {"stages": [stage]}}})
    as_json = '"{""ip"": ""secret"", ""buyers"": [{""email"": ""secret"", ""tier"": 1}]}"'
    more = ",attributes.user_id,attributes.customer,request_attributes"
    report = shop.load(shop.table(*(f"{row},secret,acme,{as_json}" for row in LAMP), more=more))
    assert sorted(report["columns_left_out"]) == ["buyers.email", "ip", "user_id"]
    assert shop.log()[0].attributes == {"buyers": [{"tier": 1}], "customer": "acme"}


@pytest.mark.parametrize("null", ["NULL", r"\N", r"\\N", "(not set)", "<NA>"])
def test_a_warehouses_null_is_a_blank(shop, null):
    rows = [f"1,{AT},{null},a,1,0,{null},{null},{null}", f"2,{AT},none,a,1,0,home,,"]
    more = ",attributes.category,request_attributes,item_fields"
    assert shop.load(shop.table(*rows, more=more))["unused"] == []
    found = sorted((one.query, one.attributes) for one in shop.log())
    assert found == [("", {}), ("none", {"category": "home"})]


def test_positions_that_start_again_on_each_page_are_refused(shop):
    rows = [f"{row},1" for row in LAMP]
    restarted = shop.table(*rows, f"2,{AT},lamp,c,1,0,2", more=",Page Number")
    assert "log.csv:4" in shop.run("import", restarted) and not (shop.folder / "data").exists()
    report = shop.load(shop.table(*rows, f"2,{AT},lamp,c,3,0,2", more=",Page Number"))
    assert (report["item_fields"], [one.page_offset for one in shop.log()]) == ([], [0, 2])


@pytest.mark.parametrize("null", ["NULL", r"\N", r"\\N", "(not set)", "<NA>"])
def test_a_warehouses_null_is_no_field_and_no_user(shop, null):
    rows = f"{LAMP[0]},{null},{null},{null},{null}", f"{LAMP[1]},{null},Lamp,12.5,true"
    shop.load(shop.table(*rows, more=",user_id,title,price,in_stock"))
    [search] = shop.log(captured=True)
    fields = [one.fields for one in read_capture(search.capture)[0].candidates]
    assert fields == [{}, {"title": "Lamp", "price": 12.5, "in_stock": True}]
    assert search.user_hash is None


@pytest.mark.parametrize("yes", ["VERDADERO", "VERDADEIRO", "VERO"])
def test_each_language_whose_no_is_known_has_its_yes(shop, yes):
    shop.load(shop.table(f"1,{AT},lamp,a,1,FALSO", f"1,{AT},lamp,b,2,{yes}"))
    assert shop.pages() == [LAMP_PAGE]
