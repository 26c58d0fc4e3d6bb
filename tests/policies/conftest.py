from contextlib import AsyncExitStack
from itertools import count

import pytest

from tests.policies.support import opened


@pytest.fixture
async def open_shop(tmp_path):
    """`await open_shop(policy, providers)` gives a `Shop` with no gateway behind it."""
    numbers = count()
    async with AsyncExitStack() as stack:
        yield lambda *args: stack.enter_async_context(
            opened(tmp_path / f"shop-{next(numbers)}", *args)
        )
