import pytest

from gateway.reports.search_quality.hours import Hour, days_of_outage, weeks_of

MONDAY = 4


@pytest.mark.parametrize(
    ("days", "measured", "rate"),
    [
        ([(100, 50), (100, 0), (100, 50)], 200, 0.5),
        ([(2, 2), (2, 0), (2, 1)], 6, 0.5),  # A small shop's day without a click is no outage.
        ([(100, 0), (100, 0)], 0, None),
    ],
)
def test_only_outages_are_left_out_of_the_share_with_a_click(days, measured, rate):
    hours = [
        Hour(24 * day, n, clicked, clicked, 0) for day, (n, clicked) in enumerate(days, MONDAY)
    ]
    rows = [(one.day, one.searches, one.clicked, one.ndcg) for one in hours]
    [week] = weeks_of(rows, days_of_outage(hours), 0)
    assert (week.measured, week.click_rate) == (measured, rate)
