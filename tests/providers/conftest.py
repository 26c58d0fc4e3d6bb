import httpx
import pytest
import respx
from pydantic import TypeAdapter

from providers.http import transport
from providers.registry import AnyProvider
from providers.scheduling.inference import InferenceScheduler
from providers.settings import Resources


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
