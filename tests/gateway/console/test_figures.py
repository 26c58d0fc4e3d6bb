import pytest

from gateway.console import quality
from gateway.storage.feedback import FeedbackEvent
from tests.gateway.console.support import AS_ADMIN, MARKUP, SEARCH
from tests.shop import ids, policy


def call(server, name, body=None, **parameters):
    method, parameters = "POST" if body else "GET", {"tenant": "shop"} | parameters
    path = f"/console/api/{name}"
    return server.client.request(method, path, params=parameters, json=body, headers=AS_ADMIN)


def test_a_playground_run_spends_and_leaves_no_other_trace(locked):
    def traces():
        experiment = locked.client.get("/v1/experiments/try?tenant=shop", headers=AS_ADMIN).json()
        traffic, weeks = call(locked, "traffic").json(), call(locked, "quality").json()["report"]
        return traffic["budgets"][0]["spent_usd"], traffic["usage"]["requests"], weeks, experiment

    spent, *before = traces()
    search = SEARCH | {"pipeline": "default", "user": {"id": "u1"}}
    assert call(locked, "rank", search).status_code == 402
    answer = call(locked, "rank", search, spend="true").json()
    assert (ids(answer), answer["meta"]["cost_usd"]) == ([1, 0], 0.002)
    assert traces() == (pytest.approx(spent + 0.002), *before)


def test_input_order_has_no_stages_and_no_rules(locked):
    search = SEARCH | {"candidates": [{"title": "mug", "brand": MARKUP}, "red bag"]}
    ruled = call(locked, "rank", search | {"pipeline": "words"}).json()
    assert (ids(ruled), ruled["hidden"][0]["rule"]) == ([1], MARKUP)
    assert ids(call(locked, "rank", search).json()) == [0, 1]


def test_bad_calls_name_their_cause(locked):
    for response, status, cause in [
        (call(locked, "traffic", tenant="shp"), 404, "shop"),
        (call(locked, "traffic", days="0"), 400, ""),
        (call(locked, "rank", SEARCH | {"pipeline": "word"}), 400, "words"),
        (call(locked, "csv", {"header": []}), 400, "rows: is required"),
        (call(locked, "upload", ["x" * 5 * 2**20]), 413, ""),
    ]:
        assert response.status_code == status
        assert cause in response.json()["message"]


async def test_quality_includes_what_was_just_served(open_shop):
    shop = await open_shop(policy())
    gateway, answer = shop.gateway, await shop.rank(**SEARCH, locale="nl")
    await gateway.feedback.add(
        "shop", [FeedbackEvent(request_id=answer["request_id"], id=1, type="click")], 1
    )
    figures = await quality.quality_figures(
        gateway.reports, gateway.tenants.by_name["shop"], "locale"
    )
    assert figures["report"].groups[0].weeks[0].ndcg == 0.6309
