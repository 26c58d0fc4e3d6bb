import pytest

from tests.gateway.clicks.support import working
from tests.gateway.storage.conftest import database, patient, started, url  # noqa: F401


@pytest.fixture
async def worker(database):  # noqa: F811
    async with working(database) as one:
        await one.catch_up()
        yield one
