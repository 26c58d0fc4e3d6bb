import cohere
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine

from gateway.http.compat.response import rounded_scores
from gateway.storage.database import FILE_NAME
from gateway.storage.log_reader import read_requests
from tests.mock_vendor import MockVendor
from tests.server import Server, eventually, write_config
from tests.shop import ids, outcomes, policy

QUERY = "red school backpack"
TEXTS = ["Blue suitcase", "Red school backpack", "Red wine glass", "Red backpack"]
ORDER = [1, 3, 2, 0]
PRODUCTS = [
    {"id": f"sku-{index}", "title": text, "stock": 0 if index == 3 else 5}
    for index, text in enumerate(TEXTS)
]
ROUTES = ["/v2/rerank", "/v1/rerank", "/rerank"]
KINDS = {"cohere": "", "jina": "/v1", "tei": ""}
KEYS = {name.upper(): f"{name}-key" for name in ("shop", "lenient", "front", "rationed")}


def scoring(*providers, **settings):
    return {"stages": [{"type": "score", "providers": providers, **settings}]}


@pytest.fixture(scope="module")
def vendor():
    with MockVendor() as mock:
        yield mock


@pytest.fixture(scope="module")
def server(vendor):
    rules = [
        {"action": "hide", "where": "has(item.stock) && item.stock == 0"},
        {"action": "bury", "where": "has(item.score) && item.score == 'poor'"},
        {"action": "hide", "where": "has(item.text) && item.text == 'Recalled toy'"},
        {"action": "pin", "id": "gift", "position": 1, "when": 'query.endsWith("gift")'},
    ]
    pipelines = {
        "default": scoring("tei", fields=["title", "brand"]),
        "paid": scoring("cohere"),
        "unpriced": scoring("unpriced"),
        "llm": scoring("llm"),
        "fallback": scoring("flaky", "tei"),
        "cascade": {
            "stages": [*scoring("tei", name="first")["stages"], *scoring("flaky")["stages"]]
        },
        "down": scoring("flaky"),
        "für VIPs": scoring("検索 1"),
    }
    shop = policy(pipelines=pipelines, rules=rules, cache={"ttl_s": 0})
    routes = [
        {"when": 'user.id == "zoë"', "pipeline": "für VIPs"},
        {"when": 'locale.startsWith("de")', "pipeline": "llm"},
    ]
    chained = {kind: scoring(f"own-{kind}") for kind in KINDS}
    tenants = {
        "shop": shop | {"api_keys_env": ["SHOP"], "routes": routes},
        "läden": shop | {"api_keys_env": ["LENIENT"], "compat": {"on_failure": "input_order"}},
        "front": policy(api_keys_env=["FRONT"], pipelines={"default": {}, **chained}),
        "rationed": policy(api_keys_env=["RATIONED"], rate_limit="1/hour"),
    }
    server = Server({}, tenants, env=KEYS | {"VENDOR": "vendor-key"})
    providers = {
        **{kind: vendor.settings(kind, api_key_env="VENDOR") for kind in ("tei", "cohere", "llm")},
        "unpriced": vendor.settings("cohere", api_key_env="VENDOR", model="rerank-next"),
        "flaky": vendor.settings("compatible"),
        "検索 1": vendor.settings("tei"),
    }
    for kind, path in KINDS.items():
        own = {"type": kind, "base_url": f"{server.url}{path}?hidden=last", "api_key_env": "SHOP"}
        providers[f"own-{kind}"] = own
    write_config(server.config, {"providers": providers})
    with server:
        yield server


@pytest.fixture(autouse=True)
def _only_flaky_fails(vendor):
    vendor.reset()
    vendor.behave("status", only="compatible")


@pytest.fixture
def send(server):
    def post(path="/v2/rerank", key="shop-key", headers=(), **body):
        headers = {"Authorization": f"Bearer {key}", **dict(headers)}
        return server.client.post(path, json={"query": QUERY, **body}, headers=headers)

    return post


def indices(response):
    assert response.status_code == 200, response.text
    body = response.json()
    return [result["index"] for result in (body if isinstance(body, list) else body["results"])]


def scores(response):
    return [result["relevance_score"] for result in response.json()["results"]]


def logged(server, response):
    engine = create_engine(f"sqlite:///{server.data / FILE_NAME}")

    def find():
        with engine.connect() as connection:
            wanted = response.headers["X-Rerank-Request-Id"]
            return [row for row in read_requests(connection, "shop") if row.request_id == wanted]

    try:
        return eventually(find)[0]
    finally:
        engine.dispose()


def test_cohere_client_v2(server):
    client = cohere.ClientV2(api_key="shop-key", base_url=server.url)
    answer = client.rerank(
        model="rerank-v3.5", query=QUERY, documents=TEXTS, top_n=None, max_tokens_per_doc=None
    )
    assert [result.index for result in answer.results] == ORDER
    assert [result.relevance_score for result in answer.results] == [0.875, 0.625, 0.375, 0.125]
    assert answer.id


def test_cohere_client_v1(server):
    client = cohere.Client(api_key="shop-key", base_url=server.url)
    documents = [TEXTS[0], {"text": TEXTS[1]}, PRODUCTS[2]]
    answer = client.rerank(query=QUERY, documents=documents, top_n=2, return_documents=True)
    assert [result.index for result in answer.results] == [1, 2]
    assert answer.results[0].document.text == TEXTS[1]
    assert answer.results[1].document.title == TEXTS[2]


def test_cohere_client_raises_its_own_errors(server):
    client = cohere.ClientV2(api_key="wrong", base_url=server.url)
    with pytest.raises(cohere.UnauthorizedError, match="no tenant's"):
        client.rerank(model="any", query=QUERY, documents=TEXTS)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gateway_is_its_own_upstream(server, kind):
    # More than one TEI batch, and a text that the upstream hides.
    texts = [*TEXTS, *(f"Sock {number}" for number in range(40)), "Recalled toy"]
    answer = server.rank(QUERY, texts, "front-key", pipeline=kind, top_n=4)
    assert ids(answer) == ORDER
    assert {outcome for _, outcome in outcomes(answer)} == {"ok"}
    assert [result["relevance"] for result in answer["results"]] == [0.875, 0.625, 0.375, 0.125]


@pytest.mark.parametrize("path", ROUTES)
def test_every_route_speaks_both_formats(send, path):
    nulls = dict.fromkeys(("model", "top_n", "return_documents", "rank_fields", "texts"))
    response = send(path, documents=TEXTS, priority=3, **nulls)
    assert indices(response) == ORDER
    assert response.text.startswith('{"results":[{"index":1,"relevance_score":0.875},')
    assert {"model", "usage"} <= response.json().keys()
    tei = send(path, texts=TEXTS[:2], truncate=True, truncation_direction="Right")
    assert tei.json() == [{"index": 1, "score": 0.875}, {"index": 0, "score": 0.125}]


def test_teis_info_and_health(server):
    info = server.client.get("/info", headers={"Authorization": "Bearer shop-key"}).json()
    assert (list(info["model_type"]), info["max_client_batch_size"]) == (["reranker"], 10_000)
    assert [server.client.get(path).status_code for path in ("/info", "/health")] == [401, 200]


@pytest.mark.parametrize(
    ("asked", "count"),
    [({"top_n": 0}, 4), ({"top_k": 2}, 2), ({"top_k": -1}, 4), ({"top_n": 1, "top_k": 3}, 1)],
)
def test_vllms_and_voyages_counts(send, asked, count):
    assert indices(send("/v1/rerank", documents=TEXTS, **asked)) == ORDER[:count]


def test_only_voyages_clients_get_data(send):
    body = send("/v1/rerank", documents=TEXTS, top_k=None, truncation=True).json()
    assert [result["index"] for result in body["data"]] == ORDER
    assert "data" not in send("/v1/rerank", documents=TEXTS, top_n=2).json()


@pytest.mark.parametrize(
    ("path", "asked", "echoed"),
    [
        ("/v1/rerank", {"model": "jina-reranker-v3"}, True),
        ("/v1/rerank", {"model": "jina-reranker-v3", "return_documents": False}, False),
        ("/v2/rerank", {"model": "jina-reranker-v3"}, False),
        ("/v1/rerank", {"model": "rerank-v3.5"}, False),
        ("/v1/rerank", {}, False),
    ],
)
def test_documents_are_echoed_by_default_only_for_jinas_models(send, path, asked, echoed):
    best = send(path, documents=TEXTS, **asked).json()["results"][0]
    assert best.get("document") == ({"text": TEXTS[1]} if echoed else None)


def test_images_draw_a_warning_and_never_leave(send, vendor):
    response = send(documents=[{"image": "aGk="}, {"text": TEXTS[1]}])
    assert indices(response) == [1, 0]
    assert "image_unsupported" in response.headers["X-Rerank-Warnings"]
    assert vendor.requests[-1].documents == [TEXTS[1]]
    pictured = send(documents=[PRODUCTS[0] | {"brand": "Acme", "image": "a.png"}])
    assert "X-Rerank-Warnings" not in pictured.headers
    assert "no images" in send(documents=TEXTS, query={"image": "aGk="}).json()["message"]


def test_tei_options(send):
    response = send("/rerank", texts=TEXTS[:2], raw_scores=True, return_text=True)
    assert response.json()[0] == {"index": 1, "score": pytest.approx(np.log(7)), "text": TEXTS[1]}


def test_blanks_and_repeats_all_come_back(send):
    documents = ["", TEXTS[1], None, TEXTS[1], {}, {"image": "a.png"}]
    response = send(documents=documents, top_n=10**30, return_documents=True)
    assert indices(response) == [1, 3, 0, 2, 4, 5]
    assert scores(response)[0] == scores(response)[1]
    assert response.json()["results"][3]["document"] == {"text": ""}


def test_an_empty_list_costs_nothing(send, vendor):
    assert indices(send(documents=[], model="paid", top_n=10)) == indices(send(texts=[])) == []
    assert not vendor.calls


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("top_n", [None, 3, 4, 10])
def test_hidden_documents_are_never_returned(send, path, top_n):
    response = send(path, documents=PRODUCTS, top_n=top_n)
    assert (indices(response), response.headers["X-Rerank-Hidden"]) == ([1, 2, 0], "1")


@pytest.mark.parametrize("top_n", [None, 4, 5])
def test_hidden_documents_come_last_on_request(send, server, top_n):
    response = send("/v2/rerank?hidden=last", documents=PRODUCTS, top_n=top_n)
    assert indices(response) == [1, 2, 0, 3]
    assert '{"index":3,"relevance_score":0.0}' in response.text
    if top_n is None:
        entry = logged(server, response)
        assert (entry.ids, entry.shown) == (["sku-1", "sku-2", "sku-0"], 3)


def test_hidden_documents_never_fill_a_shorter_list(send):
    response = send("/v2/rerank?hidden=last", documents=[*PRODUCTS, PRODUCTS[3]], top_n=4)
    assert indices(response) == [1, 2, 0]


def test_teis_format_keeps_hidden_documents_last(send):
    assert send("/rerank", texts=PRODUCTS).json()[-1] == {"index": 3, "score": 0}


def test_unread_text_draws_a_warning(send):
    whole = send(documents=TEXTS)
    assert not whole.json()["meta"]["warnings"] and "X-Rerank-Warnings" not in whole.headers
    documents = ["backpack " * 300, "Sock"]
    cut, tei = (send(**{key: documents}, max_tokens_per_doc=10) for key in ("documents", "texts"))
    assert "1 of the documents had to be truncated" in cut.json()["meta"]["warnings"][0]
    for headers in (cut.headers, tei.headers):
        assert (headers["X-Rerank-Warnings"], headers["X-Rerank-Truncated"]) == ("truncated", "1")


def test_the_model_is_the_one_that_answered(send):
    assert send(documents=TEXTS, model="rerank-v3.5").json()["model"] == "mock"
    assert send(documents=TEXTS, model="paid").json()["model"] == "rerank-v3.5"
    assert send(documents=TEXTS, model="x", key="front-key").json()["model"] == "default"


def test_a_header_or_the_address_gives_the_locale(send):
    by_header = send("/rerank?locale=fr", texts=TEXTS, headers={"X-Rerank-Locale": "de-AT"})
    for response in (by_header, send("/v1/rerank?locale=de-AT", documents=TEXTS)):
        assert response.headers["X-Rerank-Pipeline"] == "llm"


def test_only_the_policys_fields_leave(send, vendor):
    secrets = {"text": "private notes", "cost": 12}
    response = send(documents=[TEXTS[0], PRODUCTS[1] | secrets, {"text": TEXTS[2]}])
    assert indices(response) == [1, 2, 0]
    assert vendor.requests[-1].documents == TEXTS[:3]


def test_plain_texts_leave_once_and_as_they_are(send, vendor):
    send(documents=TEXTS, model="paid", rank_fields=["body"])
    assert vendor.requests[-1].documents == TEXTS


def test_rank_fields_choose_the_text(send, vendor):
    documents = [{"title": TEXTS[1], "body": TEXTS[0]}, {"body": TEXTS[2]}, TEXTS[3]]
    assert indices(send(documents=documents, rank_fields=["body"])) == [2, 1, 0]
    assert vendor.requests[-1].documents == [TEXTS[0], *TEXTS[2:]]


def test_too_many_rank_fields_are_refused(send):
    response = send(documents=PRODUCTS, rank_fields=[f"field{n}" for n in range(101)])
    assert (response.status_code, response.json()["message"][:12]) == (400, "rank_fields:")


@pytest.mark.parametrize("key", ["max_tokens_per_doc", "max_doc_length"])
def test_documents_are_cut_for_the_provider_and_echoed_whole(send, vendor, key):
    long = "backpack " * 300
    response = send(documents=[long], return_documents=True, **{key: 10})
    assert len(vendor.requests[-1].documents[0]) < 100
    assert response.json()["results"][0]["document"] == {"text": long}


def test_keys_that_mean_something_elsewhere_are_ordinary_fields(send):
    documents = [
        {"title": TEXTS[1], "score": "poor", "fields": ["a"], "id": {"odd": True}},
        {"title": TEXTS[2], "embedding": "none", "ranks": 0},
        {"title": TEXTS[0], "id": "gift"},
    ]
    response = send(query=f"{QUERY} gift", documents=documents, return_documents=True)
    assert indices(response) == [2, 1, 0]
    assert [result["document"] for result in response.json()["results"]] == documents[::-1]
    assert scores(response) == sorted(set(scores(response)), reverse=True)


def test_an_llms_order_gets_falling_scores(send):
    response = send(documents=TEXTS, model="llm")
    assert indices(response) == ORDER
    assert scores(response) == [0.8, 0.6, 0.4, 0.2]


def test_headers_say_what_happened(send):
    paid = send(documents=TEXTS, model="paid")
    told = {name[9:]: value for name, value in paid.headers.items() if name.startswith("x-rerank-")}
    assert float(told.pop("latency-ms")) > 0
    assert told == {
        "request-id": paid.json()["id"],
        "tenant": "shop",
        "pipeline": "paid",
        "provider": "cohere",
        "model": "rerank-v3.5",
        "truncated": "0",
        "degraded": "false",
        "hidden": "0",
        "cost-usd": "0.002",
    }
    assert "X-Rerank-Cost-Usd" not in send(documents=TEXTS, model="unpriced").headers


@pytest.mark.parametrize("header", ["X-Rerank-User-Id", "X-OpenWebUI-User-Id"])
def test_a_header_names_the_user(send, server, header):
    response = send(documents=TEXTS, model="rerank-v3.5", headers={header: "zoë".encode()})
    assert response.headers["X-Rerank-Pipeline"] == "f%C3%BCr%20VIPs"
    assert response.headers["X-Rerank-Provider"] == "%E6%A4%9C%E7%B4%A2%201"
    assert logged(server, response).ids == list(map(str, ORDER))
    assert server.post("/v1/users/erase", {"id": "zoë"}, "shop-key").json() == {"requests": 1}


@pytest.mark.parametrize("pipeline", ["fallback", "cascade"])
def test_some_scoring_is_enough(send, pipeline):
    response = send(documents=TEXTS, model=pipeline)
    assert indices(response) == ORDER
    assert response.headers["X-Rerank-Degraded"] == "true"


def test_no_scoring_is_a_503_that_was_not_shown(send, server):
    response = send(documents=TEXTS, model="down")
    assert response.status_code == 503
    assert "flaky: " in response.json()["message"]
    assert "X-Rerank-Provider" not in response.headers
    assert logged(server, response).shown == 0


def test_a_tenant_may_prefer_input_order(send):
    response = send(documents=PRODUCTS, model="down", key="lenient-key", top_n=3)
    assert indices(response) == [0, 1, 2]
    assert response.headers["X-Rerank-Degraded"] == "true"
    assert response.headers["X-Rerank-Tenant"] == "l%C3%A4den"


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({}, 400, "documents: is required"),
        ({"documents": TEXTS, "texts": TEXTS}, 400, "not both"),
        ({"documents": "text"}, 400, "documents: should be a list"),
        ({"texts": ["a", 7]}, 400, "texts: the one at index 1"),
        ({"documents": TEXTS, "top_n": -1}, 400, "top_n"),
        ({"documents": TEXTS, "query": None}, 400, "query: is required"),
        ({"documents": [{"body": "a", "size": 1}]}, 400, "`fields`"),
        ({"documents": ["a"] * 10_001}, 400, "10,000"),
        ({"documents": TEXTS, "path": "/rerank?hidden=no"}, 400, "hidden=last"),
        ({"documents": TEXTS, "key": "wrong"}, 401, "key"),
    ],
)
def test_errors_take_every_clients_shape(send, body, status, named):
    response = send(**body)
    error = response.json()
    assert (response.status_code, error["error_type"]) == (status, "Validation")
    assert named in error["message"] == error["detail"] == error["error"]


def test_the_rate_limit_holds(send):
    refused = [send(texts=TEXTS, key="rationed-key") for _ in range(3)][-1]
    assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
    assert int(refused.headers["Retry-After"]) > 0


CROWDED = st.floats(0, 1) | st.floats(0, 1e-5) | st.floats(1 - 1e-5, 1) | st.just(0.5)


@given(st.lists(CROWDED), st.integers(0, 50))
def test_rounding_keeps_the_order_even_in_elasticsearch(raw, top_n):
    raw.sort(reverse=True)
    rounded = rounded_scores(raw, len(raw))
    assert all(0 < score <= 1 for score in rounded)
    assert rounded == pytest.approx(raw, abs=(len(raw) + 1) * 1e-6)
    assert rounded_scores(raw[:top_n], len(raw)) == rounded[:top_n]
    rescaled = np.array(rounded, np.float32) + np.float32(1)
    assert np.array_equal(np.sign(np.diff(rescaled)), np.sign(np.diff(raw)))


def test_text_that_no_model_reads_keeps_its_order_and_is_no_error():
    with Server(tenants={"shop": policy(*scoring("local-fast")["stages"])}) as english:
        body = {"query": "跑步鞋", "documents": ["电饭煲", "台式电风扇", "男士轻便跑步鞋"]}
        response = english.post("/v2/rerank", body)
    assert [result["index"] for result in response.json()["results"]] == [0, 1, 2]
    assert response.headers["x-rerank-degraded"] == "true"
    assert response.headers["x-rerank-warnings"] == "language_unsupported"
