from contextlib import AsyncExitStack

import httpx
import pytest
import respx
from pydantic import TypeAdapter

from providers.http import transport
from providers.registry import AnyProvider
from providers.scheduling.inference import InferenceScheduler
from providers.settings import Resources
from tests.providers.chain import Chain
from tests.support_providers import started_providers


@pytest.fixture
def router(monkeypatch):
    """Takes the place of the network: with it, no provider has a way to open a socket."""
    routes = respx.Router()
    mock = httpx.MockTransport(routes.async_handler)
    monkeypatch.setattr(transport, "open_transport", lambda url, **options: mock)
    return routes


@pytest.fixture(scope="session")
def parse():
    return TypeAdapter(AnyProvider).validate_python


@pytest.fixture
async def start(parse):
    """`await start(entry)` gives the started provider for an entry of gateway.yaml."""
    started, cores = [], InferenceScheduler()

    async def start(entry):
        started.append(parse(entry).build(Resources(cores)))
        await started[-1].start()
        return started[-1]

    yield start
    for provider in started:
        await provider.close()
    cores.close()


@pytest.fixture
async def open_chain(parse):
    """`await open_chain({name: entry})` gives a `Chain` with that fallback order."""
    async with AsyncExitStack() as stack:

        async def open_chain(entries, cache_ttl_s=60):
            settings = {name: parse(entry) for name, entry in entries.items()}
            return Chain(await stack.enter_async_context(started_providers(settings)), cache_ttl_s)

        yield open_chain


@pytest.fixture
def chain_on(open_chain, vendor):
    """`await chain_on(jina={...}, tei={})` gives a `Chain` of those mock vendors."""

    def chain_on(cache_ttl_s=60, **order):
        entries = {kind: vendor.settings(kind, **changes) for kind, changes in order.items()}
        return open_chain(entries, cache_ttl_s)

    return chain_on
