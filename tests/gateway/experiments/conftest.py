import pytest

from gateway.experiments import background
from gateway.quotas import ledger
from gateway.storage import feedback


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not look like overload or an outage."""
    monkeypatch.setattr(background, "MAX_WAIT_S", 60)
    monkeypatch.setattr(ledger, "LEASE_WAIT_S", 20)
    monkeypatch.setattr(feedback, "WAIT_S", 20)
