from datetime import UTC, datetime

import pytest

from gateway.datasets.files import DataFile
from gateway.training.expansion.events import events_in_sheet
from policies.errors import ConfigError

MOMENTS = [datetime(2027, 3, day, 14, 30, tzinfo=UTC).timestamp() for day in (5, 25)]


@pytest.fixture
def read(tmp_path):
    def read(text, order=None):
        (tmp_path / "events.csv").write_text(text)
        return list(events_in_sheet(DataFile.read(tmp_path / "events.csv"), order))

    return read


def sheet(*times):
    return "user;time;query;product\n" + "".join(f"u;{time};lamp;p\n" for time in times)


@pytest.mark.parametrize(
    "times",
    [
        ("2027-03-05T14:30:00Z", "2027-03-25 15:30:00.000+01:00"),
        ("2027-03-05 14:30:00 UTC", "2027/03/25 09:30 -0500"),
        ("05/03/2027 14:30", "25/03/2027 14:30"),
        ("3/5/27 2:30 PM", "3/25/27 2:30:00 pm"),
        ("5.3.2027 14:30", "25.03.2027, 14:30"),
        ("Mar 5, 2027 2:30 PM", "Thu, 25 Mar 2027 14:30:00 GMT"),
        ("5-Mar-27 14:30", "25-Mar-27 14:30"),
        ("2027/03/05 14:30", "25/03/2027 14:30"),
        ("2027-03-05T20:00+05:30", "20270325T200000+05:30"),
        ("20270305143000", "20270325T143000Z"),
        (int(MOMENTS[0]), int(MOMENTS[1]) * 1000),
        (MOMENTS[0], MOMENTS[1]),
        ("46451,6041666667", "46471,6041666667"),
    ],
)
def test_times_as_people_save_them(read, times):
    assert [event.time for event in read(sheet(*times))] == MOMENTS


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["05/03/2027 14:30"], ":2: .*--date-order"),
        (["25/03/2027 14:30", "03/25/2027 14:30"], ":3: .*another order"),
        (["1.80426E+09"], "lost its last digits"),
        (["soon"], '"soon" is no date'),
        (["2027-03-05 25:61"], "is no date"),
        (["14:30"], "is no date"),
        ([""], "is no date"),
        (["143000"], "is no date"),
        (["0,6042"], "is no date"),
    ],
)
def test_a_time_in_doubt_is_not_guessed(read, times, message):
    with pytest.raises(ConfigError, match=message):
        read(sheet(*times))


@pytest.mark.parametrize(
    ("order", "day"), [("dmy", "05/03/27"), ("mdy", "03/05/27"), ("ymd", "27/03/05")]
)
def test_the_date_order_can_be_given(read, order, day):
    assert read(sheet(f"{day} 14:30"), order)[0].time == MOMENTS[0]


@pytest.mark.parametrize(("order", "day"), [("dmy", "03/25/27"), ("ymd", "05/03/2027")])
def test_a_date_order_that_does_not_fit_is_refused(read, order, day):
    with pytest.raises(ConfigError, match="another order than --date-order"):
        read(sheet(f"{day} 14:30"), order)


def test_an_export_with_its_own_headings_and_blanks(read):
    events = read(
        "Searches in March\n\nCustomer ID\tDate\tTime\tSearch Term\tSKU\n"
        "NULL\t2027-03-05\t14:30\tlamp\tN/A\n\t\t\t\t\nu\t2027-03-25\t14:30\t\tp\n"
    )
    assert events == [("", "", MOMENTS[0], "", "lamp", ""), ("u", "", MOMENTS[1], "", "", "p")]


def test_session_ids_do_not_pass_for_users(read):
    assert read("session_id,time,query,product\ns,2027-03-05,lamp,p")[0][:2] == ("", "s")


@pytest.mark.parametrize(("user", "blank"), [("0", "NULL"), ("-1", r"\N"), ("Guest", "(not set)")])
def test_what_exports_write_for_nothing_is_no_user_and_no_query(read, user, blank):
    text = f"user,time,locale,query,product\n{user},2027-03-05 14:30,{blank},{blank},0"
    assert read(text) == [("", "", MOMENTS[0], "", "", "0")]


@pytest.mark.parametrize("row", ["u,2027-03-05,lamp,5.01235E+12", "1.2E+15,2027-03-05,lamp,p"])
def test_ids_that_a_spreadsheet_has_rounded_are_refused(read, row):
    with pytest.raises(ConfigError, match=r":2: .*lost its last digits"):
        read(f"user,time,query,product\n{row}")
