import asyncio
import json
import os
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import BertWordPieceTokenizer

from gateway.storage.feedback import FeedbackEvent
from gateway.training.reranker import base_model, folder
from providers.local.artifact_cache import CACHE_ENV
from providers.local.cross_encoder import LocalSettings
from providers.local.files import SENTENCEPIECE, find_model
from tests.providers.local.tiny_models import HEADS, INNER, WIDTH, write_model
from tests.server import Server, eventually, write_config
from tests.shop import ids, opened, policy

THINGS = ["bag", "shoe", "lamp", "mug", "desk", "coat"]
COLOURS = ["red", "blue", "green", "black", "white", "pink"]
WORDS = [*THINGS, *COLOURS, "new", "used"]
QUERIES = [f"{colour} {thing}" for colour in COLOURS for thing in THINGS]
TRAIN = ("train", "reranker", "--config", ".", "--out", "model", "--base", "base", "--epochs", "8")


def score(*providers, **rest):
    return {"type": "score", "providers": list(providers), "fields": ["title", "state"], **rest}


@pytest.fixture(autouse=True)
def base(tmp_path, monkeypatch):
    """A BERT with small random weights, which knows only the shop's words."""
    monkeypatch.setenv(CACHE_ENV, str(tmp_path / "cache"))
    monkeypatch.setattr("gateway.training.reranker.fitting.RATE_BY_SIZE", 0.3)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"vocab_size": 34, "intermediate_size": INNER, "num_labels": 1}
    write_model(base := tmp_path / "base", hidden_size=WIDTH, num_attention_heads=HEADS, **sizes)
    weights = load_file(base / "model.safetensors")
    del weights["bert.embeddings.word_embeddings.bias"]
    for name in weights.keys() - {"bert.embeddings.word_embeddings.weight"}:
        weights[name] *= 1 if "LayerNorm.weight" in name else 0.2
    save_file(weights, base / "model.safetensors")
    vocabulary = {token: at for at, token in enumerate(tokens)}
    BertWordPieceTokenizer(vocabulary).save(str(base / "tokenizer.json"))
    write_config(tmp_path, shop=policy(score("lexical")))
    return base


def candidates_for(chance):
    states = chance.sample(["new", "used"] * 3, 6)
    titles = (f"{chance.choice(COLOURS)} {thing}" for thing in THINGS)
    return [{"id": t, "title": t, "state": s} for t, s in zip(titles, states, strict=True)]


def write_judgments(path, label=lambda item, _: int(item["state"] == "new"), queries=QUERIES):
    """By default, shoppers want what is new."""
    chance = random.Random(0)
    with path.open("w") as file:
        for query in queries:
            items = [one | {"label": label(one, chance)} for one in candidates_for(chance)]
            print(json.dumps({"query": query, "candidates": items}), file=file)
    return path


def report_in(printed):
    return json.JSONDecoder().raw_decode(printed)[0]


def files_in(path):
    return {one.name: one.read_bytes() for one in path.iterdir()}


def test_a_running_server_takes_up_each_new_model_and_none_of_the_old_scores(run, tmp_path):
    items = [{"id": state, "title": "red bag", "state": state} for state in ("used", "new")]
    assert run(*TRAIN, write_judgments(tmp_path / "new.jsonl"))[0] == 0
    ours = {"type": "local", "model": str(tmp_path / "model"), "tenants": ["shop"]}
    with Server({"providers": {"ours": ours}}, {"shop": policy(score("ours"))}) as server:

        def best():
            answer = server.rank("red bag", items)
            assert not answer["meta"]["degraded"]
            return ids(answer)[0]

        assert best() == "new"
        assert server.rank("red bag", items)["meta"]["cache"]["hits"] == 2
        used = write_judgments(tmp_path / "used.jsonl", lambda item, _: item["state"] == "used")
        code, printed = run(*TRAIN, used)
        assert (code, "Training improved the model" in printed) == (0, True)
        eventually(lambda: best() == "used")

    write_config(tmp_path, {"providers": {"ours": ours}}, rival=policy(score("ours")))
    assert "rival.yaml" in run("check", "--config", ".")[1]
    assert not list(tmp_path.glob(".model*"))
    assert len({one.stat().st_mode for one in (tmp_path / "model").iterdir()}) == 1


def test_random_labels_show_no_gain_and_write_nothing_unless_forced(run, tmp_path):
    file = write_judgments(tmp_path / "noise.jsonl", lambda _, chance: chance.randrange(2))
    code, printed = run(*TRAIN, file)
    assert (code, "No gain" in printed) == (0, True)
    assert not list(tmp_path.glob("*model*"))
    report = report_in(run(*TRAIN, file, "--force", "--json")[1])
    assert (report["written"], report["held_out"]["queries"]) == (True, report["queries"])
    assert report["verdict"] != "better"
    assert (tmp_path / "model/model.safetensors").exists()


def test_no_query_is_graded_by_a_model_that_was_trained_on_it(run, tmp_path, monkeypatch):
    from gateway.training.reranker import fitting, trainer

    events, fit, grade = [], fitting.Learner.fit, trainer.Trainer._grade
    first_word = 5  # After the markers.

    def spied_fit(self, lists, *rest):
        heads = (one.pairs[0].windows[0].ids[1:3] for one in lists)
        events.append({" ".join(WORDS[id_ - first_word] for id_ in head) for head in heads})
        return fit(self, lists, *rest)

    def spied_grade(self, model, searches):
        events.append({one.request.query.lower() for one in searches})
        return grade(self, model, searches)

    monkeypatch.setattr(fitting.Learner, "fit", spied_fit)
    monkeypatch.setattr(trainer.Trainer, "_grade", spied_grade)
    typed = [*QUERIES, *map(str.upper, QUERIES[::2])]
    assert run(*TRAIN[:-1], 1, write_judgments(tmp_path / "j.jsonl", queries=typed))[0] == 0
    _, *folds = events
    assert len(folds) == 6
    for trained, graded in zip(folds[::2], folds[1::2], strict=True):
        assert graded == set(QUERIES) - trained


def test_a_model_that_is_worse_than_the_one_in_service_does_not_replace_it(run, tmp_path):
    """Shoppers want one brand above all. `lexical` can match it, and the base cannot spell it."""
    chance = random.Random(1)
    with (tmp_path / "j.jsonl").open("w") as file:
        for query in QUERIES:
            items = [one | {"title": "other"} for one in candidates_for(chance)]
            chance.choice([one for one in items if one["state"] == "used"])["title"] = "acme"
            for one in items:
                one["label"] = (one["state"] == "used") + 2 * (one["title"] == "acme")
            print(json.dumps({"query": f"{query} acme", "candidates": items}), file=file)
    report = report_in(run(*TRAIN, "j.jsonl", "--json")[1])
    verdicts = {name: one["verdict"] for name, one in report["held_out"]["gain"].items()}
    assert verdicts == {"base": "better", "pipeline": "worse"}
    assert (report["verdict"], report["written"]) == ("worse", False)


def test_retraining_is_graded_on_queries_that_the_served_model_has_not_seen(run, tmp_path):
    run(*TRAIN, write_judgments(tmp_path / "old.jsonl", queries=QUERIES[:16]), "--force")
    gateway = {"providers": {"ours": {"type": "local", "model": "model"}}}
    write_config(tmp_path, gateway, shop=policy(score("ours"), {"type": "clicks"}))
    report = report_in(run(*TRAIN, write_judgments(tmp_path / "all.jsonl"), "--json")[1])
    held_out = report["held_out"]
    assert (report["queries"], held_out["queries"], held_out["seen_before"]) == (36, 20, False)
    assert set(held_out["ndcg"]) == {"trained", "base", "stage", "pipeline"}


def test_a_policy_can_name_its_model_before_it_is_trained(run, tmp_path):
    gateway = {"providers": {"ours": {"type": "local", "model": "./model"}}}
    write_config(tmp_path, gateway, shop=policy(score("ours", "lexical")))
    printed = run(*TRAIN, write_judgments(tmp_path / "j.jsonl"))[1]
    assert 'Better than pipeline "default"' in printed


def test_a_teacher_is_forecast_and_is_not_paid_twice(run, tmp_path, vendor, monkeypatch):
    gateway = {"providers": {"paid": vendor.settings("cohere", price={"per_1k_searches": 2})}}
    write_config(tmp_path, gateway)
    taught = (*TRAIN, write_judgments(tmp_path / "q.jsonl", lambda *_: None), "--teacher", "paid")
    code, printed = run(*taught, "--max-cost", "0.05")
    assert (code, "paid $0.072" in printed, vendor.calls.total()) == (1, True, 0)

    def interrupt(self, cost):
        if vendor.calls.total() == 10:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("gateway.evaluation.cost.CostCap.charge", interrupt)
        assert run(*taught)[0] == 130
    [journal] = (tmp_path / "data/training").iterdir()
    journal.write_bytes(journal.read_bytes() + b'\n{"cut sh')
    assert not list(tmp_path.glob("*model*"))

    report = report_in(run(*taught, "--max-cost", "0.06", "--json")[1])
    assert (vendor.calls.total(), report["cost_usd"]) == (36, 0.052)
    assert (report["labels"], report["held_out"]["graded_by"]) == (None, "teacher")


def test_a_teacher_alone_teaches_and_one_that_keeps_failing_stops_the_run(run, tmp_path, vendor):
    gateway = {"providers": {"down": vendor.settings("cohere", retries=0)}}
    write_config(tmp_path, gateway)
    file = write_judgments(tmp_path / "q.jsonl", lambda *_: None, [f"new {q}" for q in QUERIES])
    code, printed = run(*TRAIN, file, "--teacher", "lexical")
    assert (code, "Training improved" in printed, "not relevance" in printed) == (0, True, True)

    before = files_in(tmp_path / "model")
    vendor.behave("status")
    code, printed = run(*TRAIN, file, "--teacher", "down", "--force")
    assert (code, "failed 5 times in a row" in printed) == (1, True)
    assert files_in(tmp_path / "model") == before


async def test_clicks_teach(run, tmp_path):
    chance = random.Random(0)
    captured = policy(score("lexical"), log={"capture": 1})
    async with opened(tmp_path, captured) as shop:
        for query in QUERIES:
            items = candidates_for(chance)
            new = {one["id"] for one in items if one["state"] == "new"}
            for _ in range(6):
                answer = await shop.rank(query, items)
                seen = [id_ for at, id_ in enumerate(ids(answer), 1) if chance.random() < at**-0.5]
                click = {"request_id": answer["request_id"], "type": "click"}
                events = [FeedbackEvent(id=id_, **click) for id_ in seen if id_ in new]
                await shop.gateway.feedback.add("shop", events, 30)
    report = report_in((await asyncio.to_thread(run, *TRAIN, "--from-clicks", "--json"))[1])
    assert (report["labels"], report["queries"], report["verdict"]) == ("clicks", 36, "better")


def test_the_base_must_read_the_shops_language(run, tmp_path, base, monkeypatch):
    russian = write_judgments(tmp_path / "ru.jsonl", queries=[f"сумка {n}" for n in range(20)])
    code, printed = run(*TRAIN, russian)
    assert (code, f"try --base {LocalSettings.multilingual_model}" in printed) == (1, True)

    mixed = write_judgments(tmp_path / "mixed.jsonl", queries=[*QUERIES, "сумка"])
    printed = run(*TRAIN, mixed)[1]
    assert f"Left out 1: {base_model.UNREADABLE}" in printed
    assert "[ours, local]" in printed

    letters = [chr(code) for code in range(ord("а"), ord("я") + 1)][:25]
    (multilingual := tmp_path / "multilingual").mkdir()
    for name, content in files_in(base).items():
        (multilingual / name).write_bytes(content)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "new", "used", "сумка", *letters]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    BertWordPieceTokenizer(vocabulary).save(str(multilingual / "tokenizer.json"))
    monkeypatch.setattr(LocalSettings, "english_model", str(base))
    monkeypatch.setattr(LocalSettings, "multilingual_model", str(multilingual))
    report = report_in(run(*TRAIN[:6], russian, "--json")[1])
    assert (report["base"], report["queries"]) == ("multilingual", 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name a judgments file"),
        (("few.jsonl", "--from-clicks"), "either it or the judgments file"),
        (("few.jsonl",), "at least 15 different queries"),
        (("few.jsonl", "--teacher", "lexicl"), 'did you mean "lexical"'),
        (("few.jsonl", "--teacher", "theirs"), "--teacher"),
        (("few.jsonl", "--base", "./nowhere"), "is not a folder"),
        (("few.jsonl", "--out", "tenants", "--force"), "would delete"),
        (("few.jsonl", "--out", "few.jsonl"), "is a file"),
        (("few.jsonl", "--out", "few.jsonl/model"), "cannot be written"),
        (("few.jsonl", "--pipeline", "bare"), "no score stage"),
        (("few.jsonl", "--pipeline", "other"), "No candidate has a field"),
        (("--from-clicks",), "--data"),
    ],
)
def test_bad_input_is_named(run, tmp_path, arguments, message):
    pipelines = {"default": [score("lexical")], "bare": [], "other": [score("lexical", fields="x")]}
    write_config(
        tmp_path,
        {"providers": {"theirs": {"type": "lexical", "tenants": ["rival"]}}},
        shop={"pipelines": {name: {"stages": stages} for name, stages in pipelines.items()}},
    )
    write_judgments(tmp_path / "few.jsonl", queries=QUERIES[:3])
    defaults = {"--out": "model", "--base": "base"}
    rest = [part for option in defaults.items() if option[0] not in arguments for part in option]
    code, printed = run("train", "reranker", "--config", ".", *arguments, *rest)
    assert (code, message in printed) == (1, True), printed


def test_a_failed_replacement_leaves_the_old_folder(tmp_path, monkeypatch):
    out = tmp_path / "model"
    with folder.draft_beside(out) as draft:
        (draft / "weights").write_text("old")
        folder.publish(draft, out, {}, ["seen"])
    before, rename = files_in(out), os.rename

    def interrupted(source, target):
        if source == draft:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr("pathlib.Path.rename", interrupted)
    with pytest.raises(KeyboardInterrupt), folder.draft_beside(out) as draft:
        folder.publish(draft, out, {}, [])
    assert (files_in(out), list(tmp_path.glob(".model*"))) == (before, [])


async def test_training_computes_the_logits_that_serving_does(base):
    """Also for a document that takes several windows."""
    from gateway.training.reranker.fitting import Learner
    from gateway.training.reranker.steps import Pair
    from providers.scheduling.inference import InferenceScheduler
    from providers.settings import Resources
    from tests.providers.local.jobs import job

    settings = LocalSettings(type="local", model=str(base), precision="float32")
    model = settings.build(Resources(cores := InferenceScheduler()))
    await model.start()
    asked = job(
        "red bag", "new bag", "used [SEP] lamp", " ".join(random.Random(0).choices(WORDS, k=150))
    )
    served = np.array((await model.score(asked)).values)
    cores.close()
    pairs = [Pair(windows, 0) for windows in model.encode(asked, asked.documents)]
    learner = Learner(find_model(str(base), None))
    learner._bfloat16 = False
    assert len(pairs[2].windows) > 1
    assert learner._logits(pairs).tolist() == pytest.approx(np.log(served / (1 - served)), abs=1e-5)


@pytest.mark.parametrize("tested", [True, False])
def test_only_a_tested_sentencepiece_file_is_passed_on(base, tmp_path, tested):
    """It spares a running server the second for which loading tokenizer.json holds the GIL."""
    from gateway.training.reranker.fitting import Learner

    (base / SENTENCEPIECE).write_text("pieces")
    files = find_model(str(base), None)
    learner = Learner(replace(files, sentencepiece=tested))
    with folder.draft_beside(out := tmp_path / "model") as draft:
        learner.save([learner._base], draft)
        folder.publish(draft, out, {}, [])
    assert (files.sentencepiece, find_model(str(out), None).sentencepiece) == (False, tested)


def test_only_fitting_imports_pytorch():
    modules = (
        "gateway.cli.serve, gateway.server.app, providers.local.bert, gateway.cli.train_reranker"
    )
    check = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
