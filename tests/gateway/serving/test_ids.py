"""The policy's `id_field`, and user ids that stand for nobody."""

import json
import subprocess

import pytest

from gateway.storage.erasure import erase
from gateway.storage.log_reader import read_requests
from policies.errors import BadRequest
from tests.gateway.storage.support import entry
from tests.server import COMMAND, Server
from tests.shop import ids, policy, warning_codes

PINNING = policy(id_field="objectID", rules=[{"action": "pin", "id": "b", "position": 1}])
HITS = [{"objectID": "a", "title": "Mug"}, {"objectID": "b", "title": "Cup"}]


def test_id_field_names_items_on_every_route_and_in_commands():
    solr = {"response": {"docs": HITS}}
    bodies = [
        {"candidates": HITS},
        {"search_response": solr},
        {"search_responses": {"bm25": solr, "knn": solr}},
    ]
    with Server(None, {"shop": PINNING}) as server:
        for body in bodies:
            assert ids(server.post("/v1/rank", {"query": "q", **body}).json()) == ["b", "a"]
        answer = server.post("/v2/rerank", {"query": "q", "documents": HITS}).json()
        assert [result["index"] for result in answer["results"]] == [1, 0]
        command = [*COMMAND, "rank", "-", "--config", server.config, "--data", server.data]
        sent = json.dumps({"query": "q", **bodies[-1]}).encode()
        printed = subprocess.run(command, input=sent, capture_output=True, check=True).stdout
        assert ids(json.loads(printed)) == ["b", "a"]


async def test_id_field_on_untidy_candidates(open_shop):
    shop = await open_shop(policy(id_field="meta.sku"))
    sent = [{"id": "own", "meta": {"sku": "x"}}, {"meta": {"sku": [7]}}, {"meta": {"sku": ""}}, "t"]
    answer = await shop.rank("q", sent)
    assert (ids(answer), warning_codes(answer)) == (["own", 7, 2, 3], [])
    assert warning_codes(await shop.rank("q", HITS)) == ["missing_field"]
    with pytest.raises(BadRequest, match=r"candidates\[0\].meta.sku: is the policy's `id_field`"):
        await shop.rank("q", [{"meta": {"sku": 1.5}}])


async def logged(shop):
    await shop.gateway.request_log.flush()
    return await shop.gateway.database.report(lambda c: list(read_requests(c, "shop")))


@pytest.mark.parametrize(
    "stand_in", ["undefined", "null", " Guest ", 0, "None", "00000000-0000-0000-0000-000000000000"]
)
async def test_the_session_decides_for_a_placeholder_user(open_shop, stand_in):
    written = policy(experiments=[{"name": "e", "mode": "split", "variant": "v"}])
    written["pipelines"]["v"] = {}
    shop, arms = await open_shop(written), set()
    for number in range(20):
        answer = await shop.rank("q", ["a"], user={"id": stand_in, "session_id": f"s{number}"})
        assert warning_codes(answer) == ["placeholder_user"]
        arms.add(answer["meta"]["experiment"]["arm"])
    assert arms == {"control", "variant"}
    rows = await logged(shop)
    assert {row.user_hash for row in rows} == {None}
    assert len({row.session_hash for row in rows}) == 20


async def test_real_ids_are_kept_and_a_placeholder_session_is_not(open_shop):
    shop = await open_shop(policy())
    for user_id in ("guest-41", 10, "007", "nancy", None):
        assert warning_codes(await shop.rank("q", ["a"], user={"id": user_id})) == []
    answer = await shop.rank("q", ["a"], user={"session_id": "undefined"})
    assert warning_codes(answer) == ["placeholder_user"]
    rows = await logged(shop)
    assert [bool(row.user_hash or row.session_hash) for row in rows] == [True] * 4 + [False] * 2


async def test_erasing_a_placeholder_erases_nobody(open_shop):
    shop = await open_shop(policy())
    shop.gateway.request_log.add(entry("older", tenant="shop", user_id="guest"))
    assert len(await logged(shop)) == 1
    assert await erase(shop.gateway.database, "shop", "guest") == 0
    assert len(await logged(shop)) == 1
