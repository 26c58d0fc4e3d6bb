from contextlib import contextmanager

import pytest
from litestar.testing import TestClient

from gateway.server.app import ServeOptions, create_app
from gateway.tenants.config.loading import load_config
from tests.gateway.console.support import ADMIN_KEY, AS_ADMIN, SEARCH, SHOP_KEY
from tests.server import write_config

CALLS = [
    *(("GET", name) for name in ("overview", "captured-queries", "traffic", "quality")),
    *(("POST", name) for name in ("rank", "upload", "search", "csv")),
]
OTHER_SITES = [
    {"Origin": "https://other.example"},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Host": "rebound.example:8080", "Origin": "http://rebound.example:8080"},
    {"Host": "localhost.rebound.example", "Accept-Language": "en"},
]


def statuses(server, headers):
    return {
        server.client.request(
            method, f"/console/api/{name}?tenant=shop", headers=headers
        ).status_code
        for method, name in CALLS
    }


@pytest.mark.parametrize("key", [None, "wrong", SHOP_KEY])
def test_only_the_admin_key_opens_it(locked, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    page = locked.client.get("/console", headers=headers, params={"key": ADMIN_KEY})
    assert page.status_code == 401
    assert 'method="post" >' in page.text
    assert statuses(locked, headers) == {401}


def test_the_page_has_a_strict_policy_and_is_no_part_of_the_api(locked):
    page = locked.client.get("/console", headers=AS_ADMIN)
    assert page.status_code == 200
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert not [
        path for path in locked.client.get("/openapi.json").json()["paths"] if "console" in path
    ]
    assert locked.client.get("/console/assets/routes.py").status_code == 404


@contextmanager
def served(folder, gateway, policy, host):
    config = load_config(
        write_config(folder, gateway, shop={"pipelines": {"default": {}}} | policy)
    )
    with TestClient(
        create_app(config, ServeOptions(None, folder, host)), "http://127.0.0.1"
    ) as client:
        yield client


@pytest.mark.parametrize(
    ("gateway", "policy", "host", "advice"),
    [
        ({}, {"api_keys_env": "SET"}, "127.0.0.1", "Add `admin_key_env: ADMIN_API_KEY`"),
        ({}, {}, "0.0.0.0", "Add `admin_key_env: ADMIN_API_KEY`"),
        ({"admin_key_env": "NEVER_SET"}, {}, "127.0.0.1", "Set the environment variable"),
        ({"admin_key_env": "SET"}, {}, "127.0.0.1", "Enter the admin key"),
    ],
)
def test_any_key_or_an_open_address_locks_it(tmp_path, monkeypatch, gateway, policy, host, advice):
    monkeypatch.setenv("SET", "secret")
    with served(tmp_path, gateway, policy, host) as client:
        for path in ("/console", "/console/api/overview"):
            response = client.get(path)
            assert response.status_code == 401
            assert advice in response.text


@pytest.mark.parametrize("headers", OTHER_SITES)
def test_other_sites_cannot_use_a_keyless_gateway(keyless, headers):
    assert statuses(keyless, headers) == {403}
    for path in ("/v1/usage", "/metrics"):
        assert keyless.client.get(path, headers=headers).status_code == 403
    for path in ("/v1/rank", "/v2/rerank", "/v1/feedback", "/v1/users/erase"):
        assert keyless.client.post(path, json=SEARCH, headers=headers).status_code == 403


def test_a_link_opens_the_keyless_page_and_a_rebound_name_does_not(keyless):
    assert keyless.client.get("/console", headers={"Sec-Fetch-Site": "cross-site"}).is_success
    assert keyless.client.get("/console", headers={"Host": "rebound.example"}).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "gateway.internal"},
        {"Host": "gateway.internal", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"},  # Node.
        {"Host": "[::1]:80", "Origin": "http://[::1]:80", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost", "Sec-Fetch-Site": "none"},
    ],
)
def test_backends_and_its_own_pages_are_served(keyless, headers):
    assert keyless.client.post("/v1/rank", json=SEARCH, headers=headers).status_code == 200
