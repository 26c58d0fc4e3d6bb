import json
import random
from collections import Counter
from xml.etree import ElementTree

import pytest

from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from gateway.tuning.tuner import split
from tests.server import write_config
from tests.shop import policy

NO_MODELS = {
    name: {"type": "local", "enabled": False} for name in ("local", "local-fast", "embedding")
}
POLICY = """\
# The shop's policy.
pipelines:
  default:
    stages:
      - {type: score, providers: [lexical]}  # Words only.
rules:
  - {action: hide, where: 'item.id == "007"'}
"""
OWN = "tenants/shop.yaml"


def write_judgments(path, telling="brand", shuffled=False, count=40, items=14):
    """Only one field tells which items are relevant."""
    chance, lines = random.Random(0), []
    for number in range(count):
        word = "".join(chance.choices("bcdfgklmnpt", k=6))
        labels = chance.sample([1] * 3 + [0] * (items - 3), items)
        candidates = [
            {"id": at, "title": f"thing {at}", "brand": "acme", "note": f"secret {word}"}
            | ({telling: f"{word} {at}"} if label else {})
            for at, label in enumerate(labels)
        ]
        labels = chance.sample(labels, items) if shuffled else labels
        listed = [one | {"label": label} for one, label in zip(candidates, labels, strict=True)]
        locale = "de" if number % 4 == 0 else "en"
        lines.append(json.dumps({"query": word, "locale": locale, "candidates": listed}))
    path.write_text("\n".join(lines))


@pytest.fixture
def tune(run, tmp_path):
    def tune(*options, shop=POLICY, providers=None, out=OWN, **data):
        write_judgments(tmp_path / "judged.jsonl", **data)
        write_config(tmp_path, {"providers": NO_MODELS | (providers or {})}, shop=shop)
        code, printed = run("tune", "judged.jsonl", "--config", ".", "--out", out, *options)
        return code, json.JSONDecoder().raw_decode(printed)[0] if "--json" in options else printed

    return tune


@pytest.fixture
def paid(vendor):
    return {"cohere": vendor.settings("cohere") | {"price": {"per_1k_searches": 2}, "retries": 0}}


def scoring(*providers, **rest):
    return policy({"type": "score", "providers": list(providers)}, **rest)


def test_it_finds_the_field_that_tells_and_writes_a_policy_that_serves(tune, run, tmp_path):
    (tmp_path / "tenants").mkdir()
    (tmp_path / OWN).touch(0o640)
    code, printed = tune()
    assert (code, "tuned is better than the current pipeline" in printed) == (0, True)
    added = (
        "  tuned:\n    stages:\n      - {type: score, providers: [lexical], fields: [title, brand]}"
    )
    assert (tmp_path / OWN).read_text() == POLICY.replace("rules:", f"{added}\nrules:")
    assert (tmp_path / OWN).stat().st_mode & 0o777 == 0o640
    assert run("check", "--config", ".")[0] == 0
    gate = ("--pipeline", "tuned", "--fail-under", 1)
    assert run("eval", "judged.jsonl", "--config", ".", *gate)[0] == 0
    assert "title+brand" in "".join(
        ElementTree.parse(tmp_path / "tenants/shop.svg").getroot().itertext()
    )


def test_on_shuffled_labels_it_claims_no_gain(tune):
    code, printed = tune(shuffled=True)
    assert (code, "No gain" in printed, "is better" in printed) == (0, True, False)


def test_labels_of_held_out_queries_do_not_steer_the_search(tune, run, tmp_path):
    _, first = tune("--json", out="a.yaml")
    path = tmp_path / "judged.jsonl"
    held_out = {one.request.query for one in split(read_judgments(DataFile.read(path)), 1000)[1]}
    records = list(map(json.loads, path.read_text().splitlines()))
    for one in (one for each in records if each["query"] in held_out for one in each["candidates"]):
        one["label"] = 1
    path.write_text("\n".join(map(json.dumps, records)))
    _, printed = run("tune", path, "--config", ".", "--out", "b.yaml", "--json")
    second = json.JSONDecoder().raw_decode(printed)[0]
    chosen = [
        [one["ndcg"] for one in each["frontier"] if one["chosen"]] for each in (first, second)
    ]
    assert (first["tuned"], chosen[0]) == (second["tuned"], chosen[1])
    assert (len(held_out), first["verdict"], second["verdict"]) == (16, "better", "undecided")


def test_if_nothing_fits_nothing_is_written(tune, tmp_path):
    code, printed = tune("--max-latency-ms", 0.001)
    assert (code, "nothing was written" in printed) == (1, True)
    assert (tmp_path / OWN).read_text() == POLICY
    assert not list(tmp_path.rglob("*.svg"))


def test_of_two_that_rank_alike_the_cheaper_wins_and_no_pair_is_paid_twice(tune, paid, vendor):
    code, summary = tune(
        "--json", shop=scoring("cohere"), providers=paid, telling="title", items=30
    )
    assert (code, summary["tuned"]["stages"][0]["providers"]) == (0, ["lexical"])
    sent = [request.body for request in vendor.requests]
    assert set(Counter(body["query"] for body in sent).values()) == {1}
    assert summary["spent_usd"] == pytest.approx(40 * 0.002)
    assert "secret" not in str(sent)


def test_a_vendor_reads_another_field_only_if_it_is_named(tune, paid, vendor):
    options = ("--json", "--provider", "cohere", "--field", "brand")
    _, summary = tune(*options, providers=paid)
    assert summary["tuned"]["stages"] == [
        {"type": "score", "providers": ["cohere", "lexical"], "fields": ["title", "brand"]}
    ]
    assert "secret" not in str([request.body for request in vendor.requests])
    _, summary = tune(*options, "--max-cost-per-1k", 1, providers=paid)
    assert (summary["winner"], summary["verdict"]) == ("as it is", "undecided")


@pytest.mark.parametrize("kind", ["cohere", "llm"])
def test_the_forecast_covers_what_is_spent_and_max_cost_is_kept(tune, vendor, kind):
    price = {"per_1k_searches": 2} if kind == "cohere" else {"per_1m_tokens": 5}
    providers = {kind: vendor.settings(kind) | {"price": price}}
    options = ("--field", "brand", "--provider", kind, "--max-cost")
    code, printed = tune(*options, 0.01, providers=providers)
    assert (code, len(vendor.requests)) == (1, 0)
    forecast = float(printed.partition("about $")[2].split()[0])
    code, summary = tune(*options, forecast + 0.005, "--json", providers=providers)
    assert code == 0
    assert forecast / 3 < summary["spent_usd"] <= forecast


def test_the_tenants_budget_is_kept(tune, paid, vendor):
    shop = scoring("lexical", budget_usd={"day": 0.01})
    code, printed = tune(shop=shop, providers=paid)
    assert (code, "cohere could not be graded" in printed) == (0, True)
    assert 0 < len(vendor.requests) <= 5


def test_a_failing_provider_is_given_up_and_its_fallback_gets_no_credit(tune, paid, vendor):
    vendor.behave("status", status=401)
    code, summary = tune("--json", providers=paid, telling="title")
    assert (code, len(vendor.requests) <= 3) == (0, True)
    assert not any("cohere" in one["plan"] for one in summary["frontier"])
    assert "cohere: auth" in summary["notes"][0]


def test_another_tenants_provider_is_never_called(tune, paid, vendor):
    providers = {"cohere": paid["cohere"] | {"tenants": ["other"]}}
    assert tune(providers=providers)[0] == 0
    code, printed = tune("--provider", "cohere", providers=providers)
    assert (code, "cannot be tried" in printed, len(vendor.requests)) == (1, True, 0)


def test_queries_that_are_routed_elsewhere_are_left_out(tune):
    shop = scoring("lexical", routes=[{"when": 'locale == "de"', "pipeline": "german"}])
    shop["pipelines"]["german"] = {}
    _, summary = tune("--json", shop=shop)
    assert summary["search_queries"] + summary["held_out_queries"] == 30


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ((), {"count": 9}, "at least 10 different"),
        ((), {"out": "tenants/tuned.yaml"}, "would be a new tenant"),
        ((), {"out": "gateway.yaml"}, "another part of the configuration"),
        ((), {"out": "judged.jsonl"}, "is being read"),
        (("--provider", "lexicl"), {}, 'did you mean "lexical"'),
        (("--provider", "local"), {}, "it is disabled"),
        (("--field", "brnd"), {}, 'did you mean "brand"'),
    ],
)
def test_mistakes_name_their_cause(tune, options, settings, message):
    code, printed = tune(*options, **settings)
    assert (code, message in printed) == (1, True)


def test_another_policy_is_never_overwritten(tune, run, tmp_path):
    assert [tune(out="draft.yaml")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "draft.yaml").write_text(edited := f"{POLICY}deadline_ms: 90\n")
    code, printed = tune(out="draft.yaml")
    assert (code, "would be lost" in printed) == (1, True)
    assert (tmp_path / "draft.yaml").read_text() == edited

    code, printed = run("tune", "judged.jsonl", "--provider", "lexical", "--out", OWN)
    assert (code, "--config" in printed, (tmp_path / OWN).read_text()) == (1, True, POLICY)


@pytest.mark.parametrize(
    "use",
    [
        {"routes": [{"when": 'locale == "en"', "pipeline": "tuned"}]},
        {"experiments": [{"name": "trial", "mode": "split", "variant": "tuned"}]},
    ],
)
def test_a_tuned_that_serves_is_replaced_only_after_a_comparison_with_it(tune, use):
    shop = scoring("lexical", **use)
    shop["pipelines"]["tuned"] = shop["pipelines"]["default"]
    code, printed = tune(shop=shop)
    assert (code, "add --pipeline tuned" in printed) == (1, True)
    assert tune("--pipeline", "tuned", shop=shop)[0] == 0


def test_a_file_that_labels_only_what_is_relevant_can_show_a_gain(tune, run, tmp_path):
    tune()
    path = tmp_path / "judged.jsonl"
    path.write_text(path.read_text().replace(', "label": 0', ""))
    _, printed = run("tune", path, "--config", ".", "--out", OWN, "--unlabelled", "irrelevant")
    assert "tuned is better than the current pipeline" in printed


@pytest.mark.parametrize(("depth", "kept"), [(100, 100), (5, 14)])
def test_a_limit_on_depth_is_not_lifted_beyond_what_was_measured(tune, paid, depth, kept):
    shop = policy({"type": "score", "providers": ["cohere"], "depth": depth})
    _, summary = tune(
        "--json", "--provider", "cohere", "--field", "brand", shop=shop, providers=paid
    )
    assert summary["tuned"]["stages"] == [
        {"type": "score", "providers": ["cohere"], "fields": ["title", "brand"], "depth": kept}
    ]


def test_a_vendor_that_is_a_fallback_gets_no_new_field(tune, paid):
    _, summary = tune("--json", shop=scoring("lexical", "cohere"), providers=paid)
    assert not any("brand" in one["plan"] for one in summary["frontier"])
    assert "brand" not in str(summary["tuned"])


def test_a_vendor_gets_no_field_where_the_pipeline_reads_none_that_is_there(tune, paid, vendor):
    shop = policy({"type": "score", "providers": ["lexical"], "fields": ["headline"]})
    code, summary = tune("--json", shop=shop, providers=paid)
    assert (code, summary["tuned"]["stages"][0]["providers"]) == (0, ["lexical"])
    assert not vendor.requests


@pytest.mark.parametrize(("tolerance", "stays"), [(0.005, True), (0.5, False)])
def test_a_held_out_loss_that_is_not_significant_still_counts_against_the_tolerance(
    tune, run, tmp_path, tolerance, stays
):
    tune(out="a.yaml")
    path = tmp_path / "judged.jsonl"
    held_out = [one.request.query for one in split(read_judgments(DataFile.read(path)), 1000)[1]]
    records = list(map(json.loads, path.read_text().splitlines()))
    for record in (one for one in records if one["query"] in held_out):
        for item in record["candidates"]:  # The brand misleads on two, and tells nothing on others.
            misleads = record["query"] in held_out[:2] and item["id"] == 9
            item |= {
                "label": int(item["id"] == 0),
                "brand": record["query"] if misleads else "acme",
            }
    path.write_text("\n".join(map(json.dumps, records)))
    _, printed = run("tune", path, "--config", ".", "--out", OWN, "--tolerance", tolerance)
    assert ("brand" not in (tmp_path / OWN).read_text()) == stays
    assert ("but it lost 0.0461" if stays else "tuned scored lower") in printed


def test_escaping_a_rule_for_the_current_pipeline_is_no_gain(tune):
    rule = {"name": "recall", "action": "hide", "where": 'item.id in ["1", "2", "3", "4"]'}
    shop = scoring("lexical", rules=[rule | {"when": 'pipeline == "default"'}])
    _, printed = tune(shop=shop, telling="title")
    assert ("is better" in printed, 'Check rule "recall"' in printed) == (False, True)
