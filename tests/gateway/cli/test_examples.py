"""Every example, as `init` writes it, with no keys."""

import json

import pytest

from gateway.cli import check, init, rank
from gateway.cli.offline import TenantOptions
from tests.shop import ids

BEST = {
    "starter": {"backpack"},
    "cheap-and-fast": {"backpack-classic"},
    "hosted-with-fallback": {"mug-travel"},
    "llm-with-context": {"backpack-rose"},
    "multilingual": {"backpack-en", "backpack-es", "backpack-ja"},
    "merchandised-shop": {"earrings-moon", "train-set", "truffles"},
    "cascade": {"herb-kit", "hand-cream"},
}
NEED_KEYS = ("hosted-with-fallback", "llm-with-context")


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    for variable in ("COHERE_API_KEY", "JINA_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    # The commands would point every later test's log at this one's captured stream.
    monkeypatch.setattr("gateway.cli.offline.configure_logs", lambda level: None)
    # A busy machine must not turn the examples' real deadlines into failures.
    monkeypatch.setattr("policies.policy.Policy.pipeline_deadline_ms", lambda *_: 60_000)
    folder = tmp_path / "config"

    def run(example, **changes):
        init.command(folder, example=example)
        request = folder / "request.json"
        request.write_text(json.dumps(json.loads(request.read_bytes()) | changes))
        rank.command(request, options=TenantOptions(folder, data=tmp_path / "data"))
        printed = capsys.readouterr().out
        return json.JSONDecoder().raw_decode(printed, printed.index('{\n  "request_id"'))[0]

    return run


def test_every_example_is_tested_and_offered():
    assert {path.parent.name for path in init.EXAMPLES.glob("*/gateway.yaml")} == set(BEST)
    assert all(name in init.command.__doc__ for name in BEST)


@pytest.mark.parametrize("example", BEST)
def test_it_has_no_mistakes(tmp_path, example):
    init.command(tmp_path, example=example)
    assert check.command(config=tmp_path) == 0


@pytest.mark.parametrize("example", BEST)
def test_it_ranks_its_request(run, example):
    answer = run(example)
    assert ids(answer)[0] in BEST[example]
    assert answer["meta"]["warnings"] == []
    assert answer["meta"]["degraded"] == (example in NEED_KEYS)


def test_the_shop_merchandises_the_catalogue(run):
    catalogue = json.loads((init.EXAMPLES / "catalogue.json").read_bytes())
    answer = run("merchandised-shop", candidates=catalogue)
    shown = [catalogue[result["index"]] for result in answer["results"]]
    assert shown[1]["id"] == "gift-card"
    assert shown[-1]["clearance"]
    assert all(one["stock"] and one["price"] <= 50 and one["category"] != "wine" for one in shown)


@pytest.mark.parametrize("example", BEST)
def test_it_shows_every_item_of_a_catalogue_without_its_fields(run, example):
    user = {"context": "Drinks tea", "attributes": {"balance": "20"}}
    answer = run(example, query="mug", candidates=["Red hat", "Blue mug"], user=user)
    assert ids(answer) == [1, 0]
