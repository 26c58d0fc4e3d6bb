import json
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.engine_formats import algolia
from tests.mock_vendor import MockVendor
from tests.server import Server, eventually
from tests.shop import ids, outcomes, policy

KEYS = {"A_KEY": "key-of-acme", "B_KEY": "key-of-bolt", "ADMIN": "admin-key", "COHERE": "paid-key"}
ACME = KEYS["A_KEY"]


@pytest.fixture(scope="module")
def cohere():
    with MockVendor() as mock:
        yield mock


@pytest.fixture(scope="module")
def server(cohere):
    acme = policy(
        api_keys_env=["A_KEY"],
        routes=[{"when": 'user.attributes.tier == "gold"', "pipeline": "hosted"}],
        pipelines={
            "default": {"stages": [{"type": "score", "providers": ["local"]}]},
            "hosted": {"stages": [{"type": "score", "providers": ["cohere", "local"]}]},
        },
    )
    tenants = {"acme": acme, "bolt": policy(api_keys_env=["B_KEY"], rate_limit="3/hour")}
    providers = {"cohere": cohere.settings("cohere", api_key_env="COHERE")}
    with Server({"providers": providers, "admin_key_env": "ADMIN"}, tenants, env=KEYS) as server:
        yield server
        assert not any(key in server.log for key in KEYS.values())


@pytest.fixture(autouse=True)
def _healthy(cohere):
    cohere.reset()


def send(server, content, **headers):
    headers["authorization"] = f"Bearer {ACME}"
    return server.client.post("/v1/rank", content=content, headers=headers)


def test_awkward_candidates_are_ordinary_input(server):
    candidates = [
        *(
            "",
            "  ",
            None,
            {},
            {"title": None},
            "<b>Blue</b> suitcase",
            "🎒",
            "красный",
            "赤いリュック",
        ),
        *({"id": "same", "text": "Red backpack"}, {"id": "same", "text": "Red backpack"}),
        {"id": 2**70, "fields": {"title": ["nul \0", 3, {"a": True}]}, "score": None},
    ]
    answer = server.rank("red backpack", candidates, ACME, user=None, top_n=None, explain=None)
    results = answer["results"]
    assert sorted(result["index"] for result in results) == list(range(len(candidates)))
    assert ids(answer)[:2] == ["same", "same"]
    assert 2**70 in ids(answer)
    assert ids(answer)[-5:] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"query": None}, "query: is required"),
        ({"query": 5}, "query: should be a valid string"),
        ({"candidates": "a"}, "candidates: should be a list"),
        ({"candidates": ["a", 5]}, "candidates[1]: should be a string or an object"),
        ({"candidates": [{"id": [1]}]}, "candidates[0].id"),
        ({"candidates": [{"fields": "a"}]}, "candidates[0].fields"),
        ({"candidates": [{"score": "high"}]}, "candidates[0].score"),
        ({"candidates": [{"score": 10**400}]}, "candidates[0].score"),
        ({"candidates": [{"ranks": {"bm25": 0}}]}, "from 1 up"),
        ({"candidates": [{"ranks": dict.fromkeys(range(51), 1)}]}, "at most 50 places"),
        ({"candidates": [{"embedding": ["a"]}]}, "candidates[0].embedding"),
        ({"candidates": [{"embedding": [0] * 65_537}]}, "at most 65,536 numbers"),
        ({"user": {"attributes": dict.fromkeys(range(100_001))}}, "more than 100,000 keys"),
        ({"candidates": [{"sku": "a"}]}, "`fields`"),
        ({"candidates": ["a"] * 10_001}, "10,000"),
        ({"top_n": -1}, "top_n: should be greater"),
        ({"topn": 1}, 'did you mean "top_n"'),
        ({"user": "u1"}, "user: should be an object"),
        ({"user": {"sessionid": 1}}, 'did you mean "session_id"'),
        ({"private": "no"}, "private: should be a valid boolean"),
        ({"pipeline": "hostd"}, 'did you mean "hosted"'),
        ({"attributes": json.loads('{"a":' * 32 + "1" + "}" * 32)}, "32 levels"),
    ],
)
def test_a_wrong_field_is_named(server, change, advice):
    response = server.post("/v1/rank", {"query": "q", "candidates": ["a"]} | change, ACME)
    assert response.status_code == 400
    assert advice in response.json()["message"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"query": "\xff"}', b'{"a": NaN}', b'{"a": 1e999}', b"[" * 10**6]
)
def test_malformed_json_is_refused(server, body):
    response = send(server, body)
    assert response.status_code == 400
    assert response.json()["message"].startswith("The body")


@pytest.mark.parametrize("chunked", [False, True])
def test_too_large_a_body_is_refused(server, chunked):
    parts = [b'{"query": "', *[b"a" * 2**20] * 40, b'"}']
    response = send(server, iter(parts) if chunked else b"".join(parts))
    assert response.status_code == 413
    assert "32 MB" in response.json()["message"]


def test_one_tenants_large_bodies_leave_room_for_anothers(server):
    def is_full_after_another_upload(key):
        upload = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        head = f"Host: localhost\r\nAuthorization: {key}\r\nContent-Length: {32 * 2**20}"
        with suppress(ConnectionError):
            upload.sendall(f"POST /v1/feedback HTTP/1.1\r\n{head}\r\n\r\n".encode() + b" " * 2**20)
        return status(key) == 503

    def status(key):
        return server.post("/v1/users/erase", {"padding": "a" * 600_000}, key).status_code

    bolt = KEYS["B_KEY"]
    with ExitStack() as stack:
        eventually(lambda: is_full_after_another_upload(ACME))
        assert status(bolt) == 400
        eventually(lambda: is_full_after_another_upload(bolt))
    eventually(lambda: status(ACME) == 400)


@pytest.mark.parametrize("key", [None, "wrong", KEYS["ADMIN"], "é"])
def test_ranking_needs_a_tenants_key(server, key):
    headers = {"authorization": f"Bearer {key}".encode()} if key else {}
    response = server.client.post("/v1/rank", json={}, headers=headers)
    assert response.status_code == 401
    assert "Bearer" in response.json()["message"]


@pytest.mark.parametrize("path", ["/v1/rank", "/v2/rerank", "/nowhere"])
@pytest.mark.parametrize("size", [10, 100_000, 2_000_000])
def test_a_refusal_does_not_fail_the_next_request(server, path, size):
    for _ in range(30):
        response = server.client.post(path, content=b" " * size)
        assert response.status_code in (401, 404)
        assert server.client.get("/healthz").status_code == 200
    assert size < 2_000_000 or response.headers["connection"] == "close"


def test_routes_choose_the_pipeline_unless_the_request_does(server):
    gold = {"attributes": {"tier": "gold"}}
    chosen = [
        server.rank("q", ["a"], ACME, **request)["meta"]["pipeline"]
        for request in ({}, {"user": gold}, {"user": gold, "pipeline": "default"})
    ]
    assert chosen == ["default", "hosted", "default"]


@pytest.mark.parametrize(("mode", "outcome"), [("hang", "timeout"), ("status", "error")])
def test_the_local_model_answers_when_cohere_does_not(server, cohere, mode, outcome):
    cohere.behave(mode)
    texts = ["Blue suitcase", f"Red backpack {mode}"]
    answer = server.rank("red backpack", texts, ACME, pipeline="hosted", deadline_ms=3000)
    assert outcomes(answer) == [("cohere", outcome), ("local", "ok")]
    assert (ids(answer), answer["meta"]["degraded"]) == ([1, 0], True)
    eventually(lambda: f'"outcome": "{outcome}"' in server.log)


def test_a_client_that_leaves_frees_its_upstream_call(server, cohere):
    cohere.behave("hang")
    body = json.dumps({"query": "leaving", "candidates": ["a"], "pipeline": "hosted"})
    head = f"Host: localhost\r\nAuthorization: {ACME}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(f"POST /v1/rank HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: cohere.calls["cohere"])
    eventually(lambda: cohere.open_connections == 0, seconds=10)


def test_tenants_have_their_own_pipelines_rate_limits_and_usage(server):
    bolt, body = KEYS["B_KEY"], {"query": "q", "candidates": ["a"]}
    refused = server.post("/v1/rank", body | {"pipeline": "hosted"}, bolt)
    assert refused.json()["message"].endswith("choose from default")
    responses = [server.post("/v1/rank", body, bolt) for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert int(responses[-1].headers["retry-after"]) > 0
    server.rank("q", ["a"], ACME)

    def usage(key, query="group_by=tenant"):
        return server.client.get(f"/v1/usage?{query}", headers={"authorization": f"Bearer {key}"})

    assert [(one["tenant"], one["requests"]) for one in usage(bolt).json()["groups"]] == [
        ("bolt", 2)
    ]
    assert len(usage(KEYS["ADMIN"]).json()["groups"]) == 2
    assert usage(bolt, "from=2020-01-01&to=2020-01-31").json()["requests"] == 0
    empty = ("from=2020-01-02&to=2020-01-01", "from=9000-01-01", "to=2020-01-01")
    for wrong in (*empty, "from=yesterday", "group_by=colour", "start=2020-01-01"):
        assert usage(bolt, wrong).status_code == 400


def test_feedback_is_accepted_and_a_user_can_be_erased(server):
    answer = server.rank("q", [{"id": 7, "title": "a"}], ACME, user={"id": 42})
    event = {"request_id": answer["request_id"], "id": 7, "type": "click"}
    assert server.post("/v1/feedback", {"events": [event]}, ACME).status_code == 202
    wrong = server.post("/v1/feedback", {"events": [event | {"type": "like"}]}, ACME)
    assert wrong.json()["message"].startswith("events[0].type")
    assert server.post("/v1/users/erase", {"id": "42"}, KEYS["B_KEY"]).json() == {"requests": 0}
    assert server.post("/v1/users/erase", {"id": "42"}, ACME).status_code == 200


def test_a_large_search_response_is_ranked_or_refused_like_a_small_one(server):
    products = [{"id": f"sku-{at}", "title": "Mug", "notes": "x" * 100_000} for at in range(9)]
    answer = server.rank("", None, ACME, search_response=algolia(products) | {"timeoutHits": True})
    assert ids(answer) == [product["id"] for product in products]
    assert [warning["code"] for warning in answer["meta"]["warnings"]] == ["partial_search"]
    body = {"query": "", "search_response": {"results": [algolia(products)] * 2}}
    assert "holds 2 searches" in server.post("/v1/rank", body, ACME).json()["message"]
