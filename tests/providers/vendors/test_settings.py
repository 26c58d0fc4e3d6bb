import subprocess
import sys

import pytest
from pydantic import ValidationError

from providers.errors import ProviderAuthError
from tests.mock_vendor import BASE_PATHS, MODELS, ROUTES
from tests.providers.vendors.jobs import job_of

CUSTOMARY = {
    "cohere": "COHERE_API_KEY",
    "jina": "JINA_API_KEY",
    "voyage": "VOYAGE_API_KEY",
    "llm": "OPENAI_API_KEY",
}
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


@pytest.mark.parametrize("kind", BASE_PATHS)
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
    ],
)
def test_bad_addresses_are_refused(parse, url):
    with pytest.raises(ValidationError, match="address"):
        parse({"type": "tei", "base_url": url})


@pytest.mark.parametrize("kind", BASE_PATHS)
async def test_the_address_may_be_the_whole_endpoint(vendor, start, kind):
    url = vendor.base_url(kind) + ROUTES.get(kind, "/rerank") + "/"
    await (await start(vendor.settings(kind, base_url=url))).score(JOB)
    assert vendor.calls == {kind: 1}


@pytest.mark.parametrize("kind", BASE_PATHS)
def test_prices(parse, vendor, kind):
    unknown = parse(vendor.settings(kind, model="unheard-of")).known_price()
    listed = parse(vendor.settings(kind)).known_price()
    assert (unknown is None and not listed.free) if kind in CUSTOMARY else unknown.free
    own = parse(vendor.settings(kind, price={"per_1k_searches": 9})).known_price()
    assert own.per_1k_searches == 9


def test_importing_the_providers_loads_no_client():
    modules = ", ".join(f"providers.vendors.{kind}" for kind in BASE_PATHS)
    heavy = {"aiohttp", "cohere", "httpx", "jinja2", "openai"}
    code = f"import sys, {modules}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
