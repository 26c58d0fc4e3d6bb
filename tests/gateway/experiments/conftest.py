import pytest

from gateway.experiments import background
from gateway.storage import feedback, ledger


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not look like overload or an outage."""
    monkeypatch.setattr(background, "LONGEST_WAIT_S", 60)
    monkeypatch.setattr(ledger, "LEASE_WAIT_S", 20)
    monkeypatch.setattr(feedback, "WAIT_S", 20)
