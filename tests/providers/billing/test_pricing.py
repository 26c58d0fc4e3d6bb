import pytest

from providers.billing.pricing import in_dollars


@pytest.mark.parametrize(
    ("cost", "written"),
    [(0, "$0.00"), (2e-7, "$0.00"), (1.2e-5, "$0.000012"), (0.048, "$0.048"), (1200, "$1,200.00")],
)
def test_small_amounts_are_written_out(cost, written):
    assert in_dollars(cost) == written
