import subprocess
import sys

import pytest
from pydantic import ValidationError

from providers.errors import ProviderAuthError
from tests.mock_vendor import BASE_PATHS, MODELS, ROUTES
from tests.providers.jobs import job_of

CUSTOMARY = {
    "cohere": "COHERE_API_KEY",
    "jina": "JINA_API_KEY",
    "voyage": "VOYAGE_API_KEY",
    "llm": "OPENAI_API_KEY",
    "nvidia": "NVIDIA_API_KEY",
    "pinecone": "PINECONE_API_KEY",
}
CLOUDS = ("bedrock", "vertex")
"""These take credentials from their cloud's library, whatever the address."""
JOB = job_of("bag", ["bag", "hat"])


@pytest.mark.parametrize("kind", CUSTOMARY)
@pytest.mark.parametrize("key", [None, " ", "sécret", "two\nlines"])
async def test_an_unusable_key_is_named_and_makes_no_call(router, start, monkeypatch, kind, key):
    monkeypatch.delenv(CUSTOMARY[kind], raising=False)
    if key:
        monkeypatch.setenv(CUSTOMARY[kind], key)
    provider = await start({"type": kind, "model": MODELS[kind]})
    with pytest.raises(ProviderAuthError, match=CUSTOMARY[kind]):
        await provider.score(JOB)
    assert not router.calls


@pytest.mark.parametrize("kind", [kind for kind in BASE_PATHS if kind not in CLOUDS])
async def test_nothing_from_the_environment_reaches_another_server(
    vendor, start, monkeypatch, kind
):
    for name in ("CO_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    for name in CUSTOMARY.values():
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.url}/ambient")
    await (await start(vendor.settings(kind))).score(JOB)
    assert "authorization" not in vendor.requests[0].headers
    assert "ambient" not in str(vendor.requests[0])


@pytest.mark.parametrize(
    "url", ["http://api.jina.ai/v1", "https://api.jina.ai.example/v1", "https://api.jina.ai:444/v1"]
)
def test_the_customary_key_is_only_for_the_vendors_own_address(parse, url):
    assert (
        parse({"type": "jina", "base_url": "https://api.jina.ai/v1/"}).key_env() == "JINA_API_KEY"
    )
    assert parse({"type": "jina", "base_url": url}).key_env() is None


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:80",
        "ftp://h",
        "http://",
        "http://h:x",
        "http://u:p@h",
        "http://h?key=1",
        "http://a b",
        "http://h?api-version=1&key=1",
    ],
)
def test_bad_addresses_are_refused(parse, url):
    with pytest.raises(ValidationError, match="address"):
        parse({"type": "tei", "base_url": url})


@pytest.mark.parametrize("kind", BASE_PATHS)
async def test_the_address_may_be_the_whole_endpoint(vendor, start, kind):
    url = vendor.base_url(kind) + ROUTES.get(kind, "/rerank") + "/" * (kind != "http")
    await (await start(vendor.settings(kind, base_url=url))).score(JOB)
    assert vendor.calls == {kind: 1}


@pytest.mark.parametrize("kind", BASE_PATHS)
def test_prices(parse, vendor, kind):
    unknown = parse(vendor.settings(kind, model="unheard-of")).known_price()
    listed = parse(vendor.settings(kind)).known_price()
    paid = kind not in ("tei", "compatible", "nvidia", "http")
    assert (unknown is None and not listed.free) if paid else unknown.free
    own = parse(vendor.settings(kind, price={"per_1k_searches": 9})).known_price()
    assert own.per_1k_searches == 9


@pytest.mark.parametrize("kind", ["tei", "compatible", "nvidia"])
@pytest.mark.parametrize("secret", [{"api_key_env": "KEY"}, {"headers_env": {"X-Key": "KEY"}}])
def test_a_server_that_takes_a_key_is_not_taken_for_free(parse, vendor, kind, secret):
    assert parse(vendor.settings(kind, **secret)).known_price() is None
    assert parse(vendor.settings(kind, **secret, price={"per_1m_tokens": 0})).known_price().free


@pytest.mark.parametrize(
    ("entry", "unit", "rate"),
    [
        ({"type": "cohere", "model": "Cohere-rerank-v4.0-pro"}, "per_1k_searches", 2.5),
        ({"type": "cohere", "model": "cohere-rerank-v5-fast"}, "per_1m_tokens", 0.02),
        ({"type": "voyage", "model": "rerank-2-lite"}, "per_1m_tokens", 0.02),
        ({"type": "llm", "model": "gpt-5.4-mini-2026-03-17"}, "per_1m_output_tokens", 4.5),
        (
            {"type": "llm", "model": "gpt-6-luna", "base_url": "https://eu.api.openai.com/v1"},
            "per_1m_output_tokens",
            0.55,
        ),
    ],
)
def test_other_names_and_regions_have_prices(parse, entry, unit, rate):
    assert getattr(parse(entry).known_price(), unit) == pytest.approx(rate)


def test_ollama_is_taken_to_have_its_small_window(parse):
    entry = {"type": "llm", "model": "qwen3", "base_url": "http://ollama:11434/v1"}
    assert parse(entry).window() == 4096
    assert parse(entry | {"context_tokens": 16_000}).window() == 16_000


@pytest.mark.parametrize("kind", BASE_PATHS)
async def test_headers_come_from_the_environment(vendor, start, monkeypatch, kind):
    entry = vendor.settings(kind, headers_env={"X-Team": "TEAM", "Authorization": "TOKEN"})
    entry |= {"project": "shop"} if kind == "vertex" else {}
    monkeypatch.setenv("TEAM", "search")
    with pytest.raises(ProviderAuthError, match="TOKEN is not set"):
        await (await start(entry)).score(JOB)
    monkeypatch.setenv("TOKEN", "Basic abc")
    await (await start(entry)).score(JOB)
    (sent,) = vendor.requests
    assert (sent.headers["x-team"], sent.headers["authorization"]) == ("search", "Basic abc")


@pytest.mark.parametrize("headers", [{"Host": "A"}, {"a: b": "A"}, {"api-key": "a secret"}])
def test_bad_headers_are_refused(parse, headers):
    with pytest.raises(ValidationError, match="headers_env"):
        parse({"type": "jina", "headers_env": headers})


FOUNDRY = "https://r.services.ai.azure.com"
DEPLOYMENT = "https://r.openai.azure.com/openai/deployments/d"


@pytest.mark.parametrize(
    ("kind", "given", "called"),
    [
        ("cohere", "https://r.inference.ai.azure.com/v1/rerank", None),
        ("cohere", "https://r.services.ai.azure.com/providers/cohere/v2/rerank", None),
        ("cohere", "https://r.models.ai.azure.com/v1", "https://r.models.ai.azure.com/v2/rerank"),
        ("cohere", f"{FOUNDRY}/", f"{FOUNDRY}/providers/cohere/v2/rerank"),
        ("llm", FOUNDRY, f"{FOUNDRY}/openai/v1/chat/completions"),
        ("llm", f"{FOUNDRY}/openai/v1/", f"{FOUNDRY}/openai/v1/chat/completions"),
        ("llm", f"{DEPLOYMENT}/chat/completions?api-version=2025-01-01-preview", None),
        ("llm", f"{DEPLOYMENT}/?api-version=1", f"{DEPLOYMENT}/chat/completions?api-version=1"),
    ],
)
async def test_azures_addresses(router, start, monkeypatch, kind, given, called):
    monkeypatch.setenv("AZURE_KEY", "key")
    results = [{"index": index, "relevance_score": 0.5} for index in (0, 1)]
    router.post().respond(json={"results": results, "choices": [{"message": {"content": "1, 2"}}]})
    entry = {"type": kind, "model": MODELS[kind], "base_url": given, "api_key_env": "AZURE_KEY"}
    await (await start(entry)).score(JOB)
    request = router.calls.last.request
    assert str(request.url) == (called or given)
    assert (request.headers["api-key"], request.headers["authorization"]) == ("key", "Bearer key")
    assert (b"max_tokens_per_doc" in request.content) == ("/v2/" in str(request.url))
    assert (b"max_completion_tokens" in request.content) == (kind == "llm")


def test_importing_the_providers_loads_no_client():
    heavy = {"aiohttp", "cohere", "httpx", "jinja2", "openai", "botocore", "google.auth", "azure"}
    code = f"import sys, providers.registry; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
