import pytest

from tests.shop import policy


@pytest.fixture
def shop_on(open_shop, vendor):
    """`await shop_on(jina={...}, tei={})`: a shop with that fallback order of mock vendors."""

    async def shop_on(tenant=None, stage=None, **order):
        providers = {kind: vendor.settings(kind, **changes) for kind, changes in order.items()}
        written = policy({"type": "score", "providers": list(order), **(stage or {})})
        written |= tenant or {}
        return await open_shop(written, providers, other=written)

    return shop_on
