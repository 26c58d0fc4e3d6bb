"""docs/walk-through.md, as printed. Only the LLM's address is changed."""

import json
import re
import shlex
from pathlib import Path

from tests.gateway.judging.support import COLOURS, PRODUCTS, THINGS, labels_in, truth, write_lines
from tests.server import Server, eventually, write_config

PAGE = (Path(__file__).parents[3] / "docs/walk-through.md").read_text()
PROVIDERS, POLICY, EXPERIMENT = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
LABELLING, TRAINING, REPORTING = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
QUERIES = [f"{colour} {thing}" for thing in THINGS for colour in COLOURS]


def type_in(run, block):
    """What the last command printed."""
    for line in block.splitlines():
        status, printed = run(*shlex.split(line)[1:])
        assert status == 0, printed
    return printed


def test_from_the_log_to_a_shadow(run, vendor, tmp_path):
    vendor.grade = lambda query, text: json.dumps({"label": truth(query, text)})
    providers = PROVIDERS.replace("type: llm,", f"type: llm, base_url: '{vendor.base_url('llm')}',")
    with Server(providers, {"default": POLICY}, data=tmp_path / "data") as server:
        Path("shop").symlink_to(server.config)
        for query in QUERIES[:16] * 4:
            server.rank(query, PRODUCTS)
        server.client.get("/console/api/quality?tenant=default")  # It waits for the log.

        assert "tuned" in type_in(run, LABELLING)
        assert len(labels_in()) == vendor.calls["llm"] >= 200

        with Path("shop/tenants/default.yaml").open("a") as file:
            file.write(EXPERIMENT)
        eventually(lambda: server.client.get("/v1/experiments/try-tuned").is_success, seconds=60)
        for query in QUERIES[:5]:
            server.rank(query, PRODUCTS)
        eventually(lambda: server.client.get("/v1/experiments/try-tuned").json()["samples"], 120)
        assert "tuned" in type_in(run, REPORTING).replace("try-tuned", "")


def test_the_optional_training(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    write_config(Path("shop"), PROVIDERS, default=POLICY)
    labelled = (
        {
            "query": query,
            "candidates": [one | {"label": truth(query, one["title"])} for one in PRODUCTS[::3]],
        }
        for query in QUERIES
    )
    write_lines("labels.jsonl", labelled)
    _, printed = run(*shlex.split(TRAINING)[1:])
    assert "nDCG" in printed, printed
    assert Path("shop/models/ours").exists() == ("No gain" not in printed)
