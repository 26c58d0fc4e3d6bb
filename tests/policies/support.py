"""One tenant's policy, run on real providers with no gateway and no database."""

import copy
from contextlib import asynccontextmanager

import msgspec

from gateway.datasets.curation_sheets import index_sheet
from policies.config.references import Scope
from policies.errors import ConfigError
from policies.loading.loader import load_policy
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from policies.run.context import RunOptions, Services
from policies.run.state import RunState
from providers.resilience.fallback import FallbackChain
from providers.resilience.store import BoundedMemory, Store
from tests.server import write_config
from tests.support_providers import provider_settings, started_providers


def ids(answer):
    return [result["id"] for result in answer["results"]]


def outcomes(answer):
    return [(attempt["provider"], attempt["outcome"]) for attempt in answer["meta"]["attempts"]]


def warning_codes(answer):
    return [warning["code"] for warning in answer["meta"]["warnings"]]


def policy(*stages, **rest):
    """A policy whose default pipeline has these stages, and time to spare on a busy machine."""
    return {"deadline_ms": 30_000, "pipelines": {"default": {"stages": list(stages)}}, **rest}


def loaded(folder, written, providers=None):
    """The policy that tenants/shop.yaml holds once this text, dict or bytes is saved there."""
    is_bytes = isinstance(written, bytes)
    tenants = write_config(folder, shop="" if is_bytes else written) / "tenants"
    if is_bytes:
        (tenants / "shop.yaml").write_bytes(written)
    scope = Scope(provider_settings(providers), tenants)
    return load_policy(scope.file("shop.yaml"), scope, index_sheet)


def mistakes_in(folder, written, providers=None):
    try:
        loaded(folder, written, providers)
    except ConfigError as error:
        return [str(mistake).removeprefix(f"{folder}/") for mistake in error.mistakes]
    return []


class Shop:
    def __init__(self, tenant):
        self.tenant = tenant

    async def rank(self, query, candidates, *, options=None, **rest):
        """The response, as JSON would give it."""
        body = copy.deepcopy({"query": query, "candidates": candidates, **rest})
        request, state = validate(RankRequest, body), RunState()
        call = RankCall(self.tenant, request, options or RunOptions())
        pipeline = self.tenant.policy.route(request, request.pipeline, state)
        run = await run_pipeline(call, pipeline, state)
        return msgspec.json.decode(msgspec.json.encode(run.response()))


@asynccontextmanager
async def opened(folder, written, providers=None):
    tenant_policy, settings = (
        loaded(folder / "config", written, providers),
        provider_settings(providers),
    )
    used = {name: settings[name] for name in tenant_policy.providers_used()}
    async with started_providers(used) as managed:
        services = Services(managed, FallbackChain(Store(BoundedMemory(2**24))))
        yield Shop(Tenant("shop", tenant_policy, services))
