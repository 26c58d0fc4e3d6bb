import csv
import json
import random

import ir_measures
import pytest

from tests.server import write_config
from tests.shop import policy

WORDS = ["red", "blue", "bag", "shoe", "lamp"]
LEXICAL = {"words": {"type": "lexical"}}
SOLD_OUT = {"action": "hide", "where": "item.stock == 0"}


def score(*providers):
    return {"type": "score", "providers": list(providers)}


def write_judgments(path, count=12, **rest):
    """Many scores tie, ids repeat and hold spaces, and some queries have nothing relevant."""
    chance, lines = random.Random(1), []
    for number in range(count):
        query = chance.sample(WORDS, 2)
        candidates = []
        for place in range(chance.randint(2, 14)):
            title = chance.sample(WORDS, 2)
            label = (len({*title} & {*query}) + chance.randint(0, 1)) * bool(number % 6)
            fields = {"title": " ".join(title), "stock": chance.randint(0, 4)}
            candidates.append({"id": f"sku {place}", "fields": fields, "label": label})
        record = {"id": f"q {number}", "query": " ".join(query), "frequency": 60 // (number + 1)}
        if number % 2:
            record["ideal_labels"] = [3, 1, *(one["label"] for one in candidates)]
        lines.append(json.dumps(record | {"candidates": [*candidates, candidates[0]], **rest}))
    path.write_text("\n".join(lines))


@pytest.fixture
def evaluate(run, tmp_path):
    write_judgments(tmp_path / "judged.jsonl")

    def evaluate(*options, providers=LEXICAL, shop=None):
        shop = shop or policy(score(*providers))
        write_config(tmp_path, {"providers": providers}, shop=shop)
        return run("eval", "judged.jsonl", "--config", ".", *options)

    return evaluate


def summary_in(printed):
    return json.JSONDecoder().raw_decode(printed)[0]


@pytest.mark.parametrize(("k", "least"), [(10, 1), (3, 2)])
def test_every_measure_agrees_with_trec_eval(evaluate, tmp_path, k, least):
    shop = policy(score("words"), rules=[SOLD_OUT])
    options = ("--k", k, "--relevant-from", least, "--runs", "runs", "--json")
    code, printed = evaluate(*options, shop=shop)
    assert code == 0
    names = {"ndcg": "nDCG", "precision": f"P(rel={least})", "recall": f"R(rel={least})"}
    names["mrr"] = f"RR(rel={least})"
    qrels = list(ir_measures.read_trec_qrels(str(tmp_path / "runs/qrels.txt")))
    for pipeline in summary_in(printed)["pipelines"]:
        ranked = list(ir_measures.read_trec_run(str(tmp_path / f"runs/{pipeline['name']}.run")))
        for ours, theirs in names.items():
            expected = ir_measures.parse_measure(f"{theirs}@{k}").calc_aggregate(qrels, ranked)
            assert pipeline[ours] == pytest.approx(expected) != 0


def test_hidden_items_count_as_not_returned(evaluate):
    _, printed = evaluate("--json", shop=policy(rules=[{"action": "hide", "where": "true"}]))
    before, after = summary_in(printed)["pipelines"]
    assert before["recall"] > 0 == after["recall"] == after["ndcg"]


def test_the_table_compares_pipelines_and_segments(evaluate):
    shop = policy()
    shop["pipelines"]["words"] = {"stages": [score("words")]}
    code, printed = evaluate("--pipeline", "default", "--pipeline", "words", shop=shop)
    assert code == 0
    assert "default is not clearly different from input" in printed
    assert "words is better than default" in printed
    assert all(segment in printed for segment in ("head (2)", "middle (2)", "tail (8)"))
    assert 'did you mean "words"' in evaluate("--pipeline", "word", shop=shop)[1]


def test_the_gate(evaluate):
    reached = summary_in(evaluate("--json")[1])["pipelines"][1]["ndcg"]
    assert evaluate("--fail-under", reached - 0.001)[0] == 0
    code, printed = evaluate("--fail-under", reached + 0.001)
    assert code == 1
    assert "under" in printed


def test_degraded_queries_count_and_fail_the_gate(evaluate, vendor):
    providers = {"jina": vendor.settings("jina") | {"retries": 0}, **LEXICAL}
    vendor.behave("status", times=2)
    code, printed = evaluate("--json", "--fail-under", 0, providers=providers)
    summary = summary_in(printed)
    assert (code, summary["counted"], summary["pipelines"][1]["degraded"]) == (1, 12, 2)

    vendor.behave("status", status=401)
    code, printed = evaluate(providers=providers)
    assert code == 1
    assert "degraded on every query" in printed
    assert "jina: auth" in printed


def test_cost_is_told_first_and_no_pipeline_rides_on_anothers_cache(evaluate, vendor, tmp_path):
    providers = {"cohere": vendor.settings("cohere") | {"price": {"per_1k_searches": 2}}}
    shop = policy(score("cohere"))
    shop["pipelines"]["twin"] = shop["pipelines"]["default"]
    both = ("--pipeline", "default", "--pipeline", "twin")

    code, printed = evaluate(*both, "--max-cost", 0.04, providers=providers, shop=shop)
    assert (code, len(vendor.requests)) == (1, 0)
    assert "about $0.048" in printed

    code, printed = evaluate(*both, "--json", providers=providers, shop=shop)
    assert [one["cost_per_1k_usd"] for one in summary_in(printed)["pipelines"]] == [0, 2, 2]
    assert len(vendor.requests) == 24


def test_the_forecast_counts_the_liked_items_that_an_llm_is_told(evaluate, vendor, tmp_path):
    providers = {"llm": vendor.settings("llm") | {"price": {"per_1m_tokens": 100}}}
    forecasts = []
    for liked in ([], ["a red leather bag " * 20] * 10):
        write_judgments(tmp_path / "judged.jsonl", user={"liked": liked})
        _, printed = evaluate("--max-cost", 0, providers=providers, shop=policy(score("llm")))
        forecasts.append(float(printed.partition("about $")[2].split()[0]))
    assert forecasts[1] - forecasts[0] == pytest.approx(12 * 900 * 100 / 1e6, rel=0.1)


def test_at_a_terminal_it_asks_before_spending(evaluate, vendor, monkeypatch):
    providers = {"jina": vendor.settings("jina") | {"price": {"per_1m_tokens": 1}}}
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.readline", lambda: "\n")
    assert (evaluate(providers=providers)[0], len(vendor.requests)) == (1, 0)
    assert (evaluate("--yes", providers=providers)[0], len(vendor.requests)) == (0, 12)


def test_a_formula_stays_text_in_the_rows_by_query(evaluate, tmp_path):
    write_judgments(tmp_path / "judged.jsonl", query="=1+1")
    assert evaluate("--by-query", "out/rows.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "out/rows.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 24
    assert {row["query"] for row in rows} == {"'=1+1"}
    assert "is being read" in evaluate("--by-query", "judged.jsonl")[1]


def write_rows(path, labels, count=12, extra=("", "")):
    """For each query, a blue shoe comes before the red bag that was asked for."""
    rows = [
        f"{number},red bag,{title},{label}{extra[1 + number % (len(extra) - 1)]}"
        for number in range(count)
        for title, label in zip(["blue shoe", "red bag"], labels, strict=True)
    ]
    path.write_text("\n".join([f"qid,query,title,label{extra[0]}", *rows]))


def test_a_degraded_query_is_graded_on_what_was_served(evaluate, vendor, tmp_path):
    write_rows(tmp_path / "judged.jsonl", [0, 1])
    vendor.behave("status", times=3)
    providers = {"jina": vendor.settings("jina") | {"retries": 0}}
    summary = summary_in(evaluate("--json", providers=providers)[1])
    before, after = summary["pipelines"]
    assert (before["mrr"], after["mrr"]) == (0.5, (3 * 0.5 + 9) / 12)
    assert (summary["comparisons"][0]["wins"], summary["comparisons"][0]["ties"]) == (9, 3)


@pytest.mark.parametrize(("labels", "if_irrelevant"), [(["", 1], "better"), ([1, ""], "worse")])
def test_no_verdict_rests_on_results_without_a_label(evaluate, tmp_path, labels, if_irrelevant):
    write_rows(tmp_path / "judged.jsonl", labels)
    summary = summary_in(evaluate("--json")[1])
    assert [one["judged"] for one in summary["pipelines"]] == [0.5, 0.5]
    assert summary["comparisons"][0]["verdict"] == "undecided"
    assert "No verdict on default against input" in evaluate()[1]
    summary = summary_in(evaluate("--json", "--unlabelled", "irrelevant")[1])
    assert summary["comparisons"][0]["verdict"] == if_irrelevant


def test_a_verdict_stands_if_the_missing_labels_could_not_change_it(evaluate, tmp_path):
    write_rows(tmp_path / "judged.jsonl", [0, 1])
    with (tmp_path / "judged.jsonl").open("a") as file:
        file.write("".join(f"\n{number},red bag,lamp," for number in range(12)))
    assert "default is better than input" in evaluate()[1]


@pytest.mark.parametrize(
    ("column", "when"),
    [("locale", 'locale == "de-DE"'), ("attributes.site", 'attributes.site == "de-DE"')],
)
def test_queries_follow_the_routes(evaluate, tmp_path, column, when):
    write_rows(tmp_path / "judged.jsonl", [0, 1], extra=(f",{column}", ",de-DE", ",en", ",en"))
    shop = policy(routes=[{"when": when, "pipeline": "german"}])
    shop["pipelines"]["german"] = {"stages": [score("words")]}
    routed = summary_in(evaluate("--json", shop=shop)[1])["pipelines"][1]
    assert (routed["name"], routed["routes"]) == ("routed", {"default": 8, "german": 4})
    assert routed["mrr"] == pytest.approx((8 * 0.5 + 4) / 12)
    _, printed = evaluate("--pipeline", "routed", "--pipeline", "german", shop=shop)
    assert "german is better than routed" in printed


def test_on_a_scale_from_one_the_lowest_label_is_irrelevant(evaluate, tmp_path):
    write_rows(tmp_path / "judged.jsonl", [1, 3])
    for options in ((), ("--relevant-from", 3)):
        _, printed = evaluate("--json", *options)
        assert [one["mrr"] for one in summary_in(printed)["pipelines"]] == [0.5, 1]
    assert "1 counts as irrelevant" in printed
    assert "MRR say nothing" in evaluate("--lowest-label", 0)[1]
