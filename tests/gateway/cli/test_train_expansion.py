import json
import math

import msgspec
import pytest

from gateway.storage.database import Database
from policies.expansion.model import ExpansionModel
from tests.search_sessions import small_shop, trained, write_sessions
from tests.server import Server, eventually, write_config
from tests.shop import policy

WITH_MODEL = policy(expansion={"model": "../model"})
JUDGED = """query,expansion,label
tekkies,Sneakers,3
tekkies,plimsolls,1
bicycle,pushbike,2
sofa,couch,1
umbrella,brolly,3
"""


@pytest.fixture
def configured(run, tmp_path):
    write_sessions(tmp_path / "sessions.csv", small_shop())
    assert run("train", "expansion", "sessions.csv", "--out", "model")[0] == 0
    write_config(tmp_path, shop=WITH_MODEL)
    return lambda *arguments: run(*arguments, "--config", ".")


def test_from_the_log_to_a_served_model(run, tmp_path):
    tenants = {name: policy(api_keys_env=[name.upper()]) for name in ("shop", "other")}
    with Server({}, tenants, env={"SHOP": "shop", "OTHER": "other"}) as server:

        def expand(query, key="shop", **rest):
            return server.post("/v1/expand", {"query": query, **rest}, key)

        def search(user, query, item, key="shop", **rest):
            candidates = ["shoe", "lamp"] if item is not None else []
            answer = server.rank(query, candidates, key, user={"id": user}, **rest)
            click = {"request_id": answer["request_id"], "id": item or 0, "type": "click"}
            server.post("/v1/feedback", {"events": [click]}, key)

        for user in range(3):
            search(f"a{user}", "tekkies", None)
            search(f"a{user}", "sneakers", 0)
            search(f"b{user}", "lamp", 1)
            search(f"c{user}", "unshown", 0, shown=0)
            search(f"d{user}", "secret", 0, private=True)
            search(f"e{user}", "theirs", 0, key="other")
        search("f", "last", 1)
        assert expand("tekkies").json() == {"expansions": []}

        out = tmp_path / "model"
        options = "--config", server.config, "--data", server.data, "--tenant", "shop", "--json"
        eventually(lambda: '"events": 10' in run("train", "expansion", "--out", out, *options)[1])
        tenants["shop"]["expansion"] = {"model": str(out)}
        write_config(server.config, {}, **tenants)
        (found,) = eventually(lambda: expand("tekkies").json()["expansions"])
        assert found["query"] == "sneakers" and 0.6 < found["score"] <= 1
        assert expand("tekkies", "other").json() == {"expansions": []}
        assert expand("tekkies", None).status_code == 401
        assert "top_n" in expand("tekkies", top_n=0).json()["message"]

        version = server.rank("a", [], "shop")["meta"]["policy_version"]
        out.write_bytes(trained(small_shop()))
        eventually(lambda: len(expand("fiets", locale="nl", top_n=2).json()["expansions"]) == 2)
        assert server.rank("a", [], "shop")["meta"]["policy_version"] != version


def test_expanding_counts_against_the_rate_limit():
    with Server({}, {"shop": policy(rate_limit="2/day")}) as server:
        server.rank("lamp", [])
        first, second = (server.post("/v1/expand", {"query": "lamp"}) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 429)
    assert int(second.headers["retry-after"]) > 0


def test_a_policy_may_name_its_model_before_it_is_trained(run, tmp_path):
    write_config(tmp_path, shop=WITH_MODEL)
    Database(tmp_path / "data").read_sync(lambda _: None)
    code, printed = run("train", "expansion", "--out", "model", "--config", ".")
    assert code == 1 and "nothing to learn from" in printed


def test_a_model_is_not_replaced_by_an_empty_one(configured, tmp_path):
    write_sessions(tmp_path / "few.csv", [one for one in small_shop() if one.query == "sofa"])
    code, printed = configured("train", "expansion", "few.csv", "--out", "model")
    assert code == 1 and "left as it is" in printed
    assert ExpansionModel((tmp_path / "model").read_bytes()).expand("tekkies")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda saved: saved[:-9], "damaged"),
        (lambda saved: saved.replace(b"sneakers", b"snickers"), "damaged"),
        (lambda _: b"", "damaged"),
        (lambda _: b'{"format": 1}', "is no model"),
        (lambda _: msgspec.msgpack.encode({"format": 2}), "upgrade"),
    ],
)
def test_check_reports_a_spoilt_model(configured, tmp_path, spoil, message):
    assert configured("check")[0] == 0
    (tmp_path / "model").write_bytes(spoil((tmp_path / "model").read_bytes()))
    code, printed = configured("check")
    assert code == 1 and message in printed and "expansion.model" in printed


def test_eval_grades_by_segment(configured, tmp_path):
    (tmp_path / "judged.csv").write_text(JUDGED + "bicycle,fahrrad,1\n")
    summary = json.loads(configured("eval", "judged.csv", "--expansions", "-k", 2, "--json")[1])
    # Searched for 60, 12, 12 and 6 times. The commoner "fahrrad" comes before "pushbike".
    dcg = {name: part["dcg"] for name, part in summary["segments"].items()}
    assert dcg == pytest.approx({"head": 1 + 2 / math.log2(3), "tail": (3 + 1 + 0) / 3})
    assert summary["expanded"] == 0.75
    assert summary["unjudged"] == [{"query": "tekkies", "expansion": "running shoes"}]
    code, printed = configured("eval", "judged.csv", "--expansions", "--fail-under", 0.9)
    assert code == 1 and "DCG@10" in printed and "under 0.9" in printed


def test_eval_prefers_the_files_frequencies(configured, tmp_path):
    rows = "sofa,couch,1,10\ntekkies,sneakers,2,9\numbrella,brolly,1,8"
    (tmp_path / "judged.csv").write_text(f"Query,Expansion,Label,Frequency\n{rows}")
    segments = json.loads(configured("eval", "judged.csv", "--expansions", "--json")[1])["segments"]
    assert [segments[name]["dcg"] for name in ("head", "middle", "tail")] == [1, 2, 0]


def test_report_lists_the_clusters(configured, tmp_path):
    Database(tmp_path / "data").read_sync(lambda _: None)
    assert "78  'sneakers', 'running shoes', 'tekkies'" in configured("report")[1]
    clusters = json.loads(configured("report", "--json")[1])["query_map"]["clusters"]
    assert {"name": "bicycle", "size": 4, "frequency": 78} in clusters
