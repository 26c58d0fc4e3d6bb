import asyncio
from collections import Counter

import aiohttp
import pytest

from tests.server import Server
from tests.shop import policy

KEYS = {"NOISY": "noisy-key", "QUIET": "quiet-key", "CAPPED": "capped-key", "ADMIN": "admin-key"}
CLICK = {"request_id": "r", "id": 1, "type": "click"}


@pytest.fixture(scope="module")
def server():
    slow = "attributes.n.all(a, attributes.n.all(b, a + b >= 0))"
    rules = [{"action": "pin", "id": 1, "position": 1, "when": slow}] * 50
    tenants = {
        "noisy": policy(api_keys_env=["NOISY"], deadline_ms=100, rules=rules),
        "quiet": policy(api_keys_env=["QUIET"]),
        "capped": policy(api_keys_env=["CAPPED"], rate_limit="2/hour"),
    }
    with Server({"admin_key_env": "ADMIN"}, tenants, env=KEYS) as server:
        yield server


async def call(session, path, key="", body=None):
    method, headers = "POST" if body else "GET", {"authorization": key}
    async with session.request(method, path, json=body, headers=headers) as response:
        return response.status, response.headers, await response.json()


@pytest.mark.parametrize(
    ("path", "list_name", "keys"),
    [
        ("/v1/rank", "candidates", {"message"}),
        ("/v1/expand", None, {"message"}),
        ("/v2/rerank", "documents", {"message", "detail", "error", "error_type"}),
    ],
)
async def test_an_overloading_tenant_alone_is_refused(server, path, list_name, keys):
    heavy = {"query": "q", "candidates": ["a"], "attributes": {"n": list(range(90))}}
    body = {"query": "q"} | ({list_name: ["a"]} if list_name else {})
    before = server.metrics(KEYS["ADMIN"])
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(server.url, connector=connector) as session:
        flood = [
            asyncio.create_task(call(session, "/v1/rank", KEYS["NOISY"], heavy)) for _ in range(50)
        ]
        await asyncio.sleep(0.05)  # So that the others queue behind it.
        replies = await asyncio.gather(
            *flood,
            *(call(session, path, KEYS["NOISY"], body) for _ in range(10)),
            *(call(session, path, KEYS["QUIET"], body) for _ in range(100)),
            call(session, "/healthz"),
            call(session, "/v1/feedback", KEYS["NOISY"], {"events": [CLICK]}),
        )
    assert Counter(status for status, *_ in replies[60:]) == {200: 101, 202: 1}
    status, headers, refusal = max(replies[50:60], key=lambda reply: reply[0])
    assert (status, headers["retry-after"], set(refusal)) == (503, "1", keys)
    assert "engine's own order" in refusal["message"]
    after, shed = server.metrics(KEYS["ADMIN"]), sum(status == 503 for status, *_ in replies)
    assert after("shed_total", tenant="noisy") - before("shed_total") == shed
    assert after("shed_total", tenant="quiet") == 0


def test_each_kind_of_call_has_its_own_rate_limit(server):
    key = KEYS["CAPPED"]
    calls = [
        (202, lambda: server.post("/v1/feedback", {"events": [CLICK]}, key)),
        (200, lambda: server.post("/v1/users/erase", {"id": "u1"}, key)),
        (200, lambda: server.client.get("/v1/usage", headers={"authorization": key})),
        (200, lambda: server.post("/v1/rank", {"query": "q", "candidates": ["a"]}, key)),
    ]
    for success, send in calls:
        assert [send().status_code for _ in range(3)] == [success, success, 429]


def test_a_mistake_late_in_a_long_list_of_events_is_named(server):
    events = [*[CLICK] * 3000, CLICK | {"type": "like"}]
    response = server.post("/v1/feedback", {"events": events}, KEYS["QUIET"])
    assert response.json()["message"].startswith("events[3000].type")
