from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from gateway.sources.candidates import find_candidates
from gateway.sources.pictures import picture_of
from gateway.sources.search import SourceError, fetch_by_ids, search_source
from policies.policy import Policy
from policies.source import Pictures, Source
from tests.engine_formats import FORMATS
from tests.mock_engine import MockEngine, hits
from tests.shop import mistakes_in

PRODUCTS = [{"id": "a", "title": "Red mug"}, {"id": "b", "title": "Blue mug"}]
NO_STAGES = {"pipelines": {"default": {"stages": []}}}


@pytest.fixture
def engine():
    with MockEngine(lambda _: hits(PRODUCTS)) as mock:
        yield mock


def sourced(engine, path="/?q={{query}}", **source):
    return Policy.model_construct(source=Source(url=engine.url + path, **source))


def ids(request):
    return [item.id for item in request.candidates]


@pytest.mark.parametrize(
    "query", ['12" pan', "a&size=1#b", "../x?y", "{{locale}}", "\\1 \n %41+", "чай 茶 🍵"]
)
async def test_the_query_stays_text(engine, query):
    body = {"size": 5, "q": ["{{ query }}", "{{query}} in {{locale}}"]}
    found = await search_source(
        sourced(engine, "/s/{{query}}?q={{query}}&n=2", body=body), query, locale="de"
    )
    [call] = engine.calls
    url = urlsplit(call.path)
    assert [unquote(part) for part in url.path.split("/")] == ["", "s", query]
    assert parse_qs(url.query) == {"q": [query], "n": ["2"]}
    assert (call.method, call.body) == ("POST", {"size": 5, "q": [query, f"{query} in de"]})
    assert (found.query, found.locale, ids(found)) == (query, "de", ["a", "b"])


async def test_dots_cannot_climb_the_path(engine):
    with pytest.raises(SourceError, match="dots"):
        await search_source(sourced(engine, "/s/{{query}}/all"), "..")
    assert not engine.calls


async def test_categories_and_ids_have_their_own_requests(engine):
    policy = sourced(
        engine,
        by_category={"url": engine.url + "/?c={{category}}"},
        by_ids={"url": engine.url + "/?ids={{ids}}", "body": {"ids": "{{ids}}"}},
    )
    found = await search_source(policy, "", category="Home & garden")
    await fetch_by_ids(policy, ["a", "b"])
    assert found.attributes == {"category": "Home & garden"}
    assert [(call.method, call.path, call.body) for call in engine.calls] == [
        ("GET", "/?c=Home%20%26%20garden", 0),
        ("POST", "/?ids=a%2Cb", {"ids": ["a", "b"]}),
    ]


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"status": 302, "headers": {"Location": "/elsewhere"}}, "redirect"),
        ({"status": 401}, "refused access"),
        ({"delay_s": 5}, "within 2000 ms"),
        ({"answer": lambda _: b" " * 20_000}, "more than 0.01 MB"),
        ({"answer": lambda _: b"<html>"}, "JSON object"),
        ({"answer": lambda _: {"products": []}}, "should be a whole response"),
        (
            {"status": 400, "answer": lambda _: {"error": {"reason": "no such key s3cret"}}},
            r"answered 400: no such key \[key\]",
        ),
    ],
)
async def test_failures_are_explained(engine, monkeypatch, behaviour, message):
    monkeypatch.setenv("AUTH", "ApiKey s3cret")
    vars(engine).update(behaviour)
    policy = sourced(engine, headers_env={"Authorization": "AUTH"}, timeout_ms=2000, max_mb=0.01)
    with pytest.raises(SourceError, match=message):
        await search_source(policy, "mug")
    assert [call.headers["authorization"] for call in engine.calls] == ["ApiKey s3cret"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"url": "http://{{query}}.example.com/"}, "host and port in full"),
        ({"url": "http://localhost:{{query}}/"}, "host and port in full"),
        ({"url": "http://me:pw@localhost/?q={{query}}"}, "credentials"),
        ({"url": "http://localhost/?q={{query}}&api_key=1"}, "credentials"),
        ({"url": "file:///{{query}}"}, "give an address"),
        ({"url": "http://localhost/?q={query}"}, 'put "{{query}}"'),
        ({"url": "http://localhost/?q={{query}}&l={{lang}}"}, "{{lang}} is no placeholder"),
        ({"url": "http://localhost/", "body": {"a": {"{{query}}": 1}}}, "not in a key"),
    ],
)
def test_mistakes_in_a_source(tmp_path, source, message):
    [mistake] = mistakes_in(tmp_path, {"source": source})
    assert message in mistake


def test_unset_keys_stay_out_of_the_version():
    assert {"source", "pictures"}.isdisjoint(Policy.model_construct(pipelines={}).model_dump())


async def test_the_source_then_a_capture_then_the_demo(open_shop, engine):
    source = {"url": engine.url + "/?q={{query}}"}
    shop = await open_shop(NO_STAGES | {"source": source, "log": {"capture": 1}})
    gateway = shop.gateway

    async def find(query, **rest):
        return await find_candidates(
            gateway.tenants.by_name["shop"], gateway.database, query, **rest
        )

    await shop.rank("mugs", [{"id": "old"}])
    await shop.rank("mugs", [{"id": "german"}], locale="de_DE")
    await shop.rank("Mugs ", [{"id": "new"}], user={"context": "private"}, top_n=1)
    await shop.rank("mugs", [{"id": "narrowed"}], attributes={"category": "Kitchen"})
    await shop.rank("", [{"id": "page"}], attributes={"category": "Kitchen"})
    await gateway.request_log.flush()

    assert (await find("mugs")).origin == "source"
    page = await find("", category="kitchen")
    assert (page.origin, ids(page.request)) == ("capture", ["page"])
    toys = await find("", category="toys")
    assert toys.origin == "demo"
    assert {item.fields["category"] for item in toys.request.candidates} == {"toys"}

    engine.status = 503
    found = await find("MUGS")
    assert (found.origin, ids(found.request), found.request.user.context) == (
        "capture",
        ["new"],
        "",
    )
    assert "503" in found.source_failure
    assert ids((await find("mugs", locale="de-de")).request) == ["german"]
    with pytest.raises(SourceError, match="503"):
        await find("never searched")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("https://cdn.shop.example/a.jpg", "https://cdn.shop.example/a.jpg"),
        ("/a.jpg", "https://cdn.shop.example/a.jpg"),
        ([{"url": "//eu.img.example/a"}], "https://eu.img.example/a"),
        ("http://cdn.shop.example/a.jpg", None),
        ("https://cdn.shop.example:8443/a.jpg", None),
        ("https://cdn.shop.example.other.example/a", None),
        ("https://other.example\\@cdn.shop.example/a", None),
        ("https://notimg.example/a", None),
        ("javascript:alert(1)", None),
        (7, None),
    ],
)
def test_pictures_come_only_from_listed_hosts(value, shown):
    pictures = Pictures(hosts=["CDN.shop.example", "*.img.example"])
    assert picture_of({"image": value}, pictures) == shown
    assert picture_of({"image": value}, None) is None


@pytest.mark.parametrize("write", FORMATS.values())
async def test_any_engine_can_be_the_source(write):
    with MockEngine(lambda _: write(PRODUCTS)) as engine:
        assert ids(await search_source(sourced(engine), "mug")) == ["a", "b"]
