from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.items.values import to_number, to_timestamp


@pytest.mark.parametrize(
    ("sent", "number"),
    [
        (4.5, 4.5),
        (" 4.5 ", 4.5),
        ([4.5], 4.5),
        (True, 1),
        ("-3", -3),
        ("1e3", 1000),
        ("12%", 12),
        ("1,234", 1234),
        ("0,125", 0.125),
        ("$1,299.50", 1299.5),
        ("1.299,50 €", 1299.5),
        ("1\xa0299,50 SEK", 1299.5),
        ("12,99", 12.99),
        ("USD 12.99", 12.99),
        ("ABC1234", None),
        *((junk, None) for junk in (None, "", "n/a", "nan", "1e999", 10**400, [1, 2], {}, "1,2,3")),
    ],
)
def test_numbers(sent, number):
    assert to_number(sent) == number


@pytest.mark.parametrize(
    "sent",
    [
        "2026-12-05",
        "2026-12-05T00:00:00.000Z",
        "2026-12-05 01:00:00+01:00",
        "2026-12-05 00:00:00 UTC",
        "2026/12/05",
        "05.12.2026",
        "5 Dec 2026",
        "December 5th, 2026",
        "Sat, 05 Dec 2026 00:00:00 GMT",
        "Sat Dec 05 2026 01:00:00 GMT+0100",
        "Dec 4, 2026 7:00 PM UTC-5",
        "Sat Dec 05 01:00:00 CET 2026",
        "2026-12-04 16:00:00 PST",
        20261205,
        20261205000000,
        1796428800,
        1796428800.0,
        "1796428800000",
        1796428800000000,
        ["2026-12-05"],
    ],
)
def test_spellings_of_one_day(sent):
    assert to_timestamp(sent) == datetime(2026, 12, 5, tzinfo=UTC).timestamp()


def test_partial_and_slashed_dates():
    assert to_timestamp(1997) == to_timestamp("1997-01") == to_timestamp("1997-01-01")
    assert to_timestamp("25/12/2026") == to_timestamp("12/25/2026") == to_timestamp("2026-12-25")


@pytest.mark.parametrize(
    "sent",
    ["05/12/2026", "5-12-2026", "0000-00-00", "soon", "May", "5 Dec 2026 10:00 +9900", 0, True],
)
def test_what_is_no_certain_date(sent):
    assert to_timestamp(sent) is None


@given(st.text() | st.text("0123456789-/.:, TZ+") | st.floats() | st.integers())
def test_nothing_raises(sent):
    assert isinstance(to_number(sent), float | None)
    assert isinstance(to_timestamp(sent), float | None)
