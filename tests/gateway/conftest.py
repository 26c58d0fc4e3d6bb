from contextlib import AsyncExitStack
from itertools import count

import pytest

from tests.shop import opened


@pytest.fixture
async def open_shop(tmp_path):
    """`await open_shop(policy, providers)` gives a `Shop` that is closed after the test."""
    numbers = count()
    async with AsyncExitStack() as stack:
        yield lambda *args, **tenants: stack.enter_async_context(
            opened(tmp_path / f"shop-{next(numbers)}", *args, **tenants)
        )
