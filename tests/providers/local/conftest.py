import asyncio
from contextlib import closing

import pytest

from providers.local.artifact_cache import CACHE_ENV
from providers.local.cross_encoder import LocalSettings
from providers.local.embedding import EmbeddingSettings
from providers.scheduling.inference import InferenceScheduler
from providers.settings import Resources


@pytest.fixture(scope="module")
def resources():
    with closing(InferenceScheduler()) as cores:
        yield Resources(cores)


@pytest.fixture(scope="module")
def default_model(resources):
    provider = LocalSettings(type="local", model=LocalSettings.english_model).build(resources)
    asyncio.run(provider.start())
    return provider


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_ENV, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, cache):
    """For a model of the test's own, whose graph stays out of the user's cache."""
    return tmp_path / "model"


@pytest.fixture
def start(resources):
    async def start(model=None, type="local", **settings):
        kind = LocalSettings if type == "local" else EmbeddingSettings
        provider = kind(type=type, model=str(model or kind.english_model), **settings).build(
            resources
        )
        await provider.start()
        return provider

    return start
