import os

import pytest
import structlog
from hypothesis import settings

from tests import clouds
from tests.mock_vendor import MockVendor

pytest_plugins = ["tests.services"]
pytest.register_assert_rewrite("tests.browser")

os.environ.update(clouds.NO_METADATA)  # google-auth reads it once, on import.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def vendor(monkeypatch, tmp_path_factory):
    with MockVendor() as mock:
        for name in clouds.real_variables():
            monkeypatch.delenv(name)
        folder = tmp_path_factory.mktemp("clouds")
        for name, value in clouds.fake_environment(mock.url, folder).items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture(scope="module")
def browser():
    from tests.browser import CHROMIUM, chromium  # Playwright is slow to import.

    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with chromium() as running:
        yield running


@pytest.fixture(autouse=True)
def _default_logs():
    """A command that runs in the test's process sets the level of logs for all of it."""
    yield
    structlog.reset_defaults()
