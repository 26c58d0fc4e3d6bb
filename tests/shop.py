"""A gateway in the test's own process and event loop, reached without HTTP."""

import copy
from contextlib import asynccontextmanager

import msgspec

from gateway.runtime import Gateway
from gateway.tenants.config.loading import load_config
from policies.ranker import RankCall
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from policies.run.context import RunOptions
from tests.policies.support import ids, outcomes, policy, warning_codes
from tests.server import write_config

__all__ = ["Shop", "ids", "mistakes_in", "opened", "outcomes", "policy", "warning_codes"]


def mistakes_in(folder, tenant_policy, gateway=None):
    config = load_config(write_config(folder, gateway, shop=tenant_policy))
    return [str(mistake).removeprefix(f"{folder}/") for mistake in config.all_mistakes()]


class Shop:
    def __init__(self, gateway):
        self.gateway = gateway

    async def rank(self, query, candidates, *, tenant="shop", options=None, **rest):
        """The response, as JSON would give it."""
        body = copy.deepcopy({"query": query, "candidates": candidates, **rest})
        owner, request = self.gateway.tenants.by_name[tenant], validate(RankRequest, body)
        call = RankCall(owner, request, options or RunOptions(pageable=True))
        served = await self.gateway.service.rank(call)
        return msgspec.json.decode(msgspec.json.encode(served.response))


@asynccontextmanager
async def opened(folder, tenant_policy, providers=None, *, settings=None, **other_tenants):
    settings = {"providers": providers or {}, **(settings or {})}
    config = load_config(
        write_config(folder / "config", settings, shop=tenant_policy, **other_tenants)
    )
    assert not config.mistakes, "\n".join(map(str, config.all_mistakes()))
    async with Gateway(config, folder / "data") as gateway:
        await gateway.registry.start()
        yield Shop(gateway)
