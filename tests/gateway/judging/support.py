import csv
import json
from pathlib import Path

from tests.gateway.experiments.support import scored_by
from tests.server import write_config

COLOURS = ("red", "blue", "green", "black")
THINGS = ("bag", "mug", "lamp", "shoe", "hat", "pen")
PRODUCTS = [
    {"id": f"{colour}-{thing}", "title": f"{colour} {thing}", "margin": "secret-margin"}
    for thing in THINGS
    for colour in COLOURS
]
QUERIES = ("red pen", "blue hat", "green shoe")
POLICY = {"deadline_ms": 30_000, "pipelines": {"default": scored_by("lexical")}}
LLM = ("--provider", "judge")


def truth(query, title):
    (colour, thing), words = query.split()[:2], title.split()
    return 2 * (thing in words) + (colour in words)


def set_up(vendor, policy=None, providers=None, **settings):
    """In the current folder: a shop, an LLM that knows the truth, and queries with candidates."""
    vendor.grade = lambda query, text: json.dumps({"label": truth(query, text)})
    providers = {"judge": vendor.settings("llm", **settings), **(providers or {})}
    write_config(Path("shop"), {"providers": providers}, default=POLICY | (policy or {}))
    if not Path("queries.jsonl").exists():
        write_lines("queries.jsonl", [{"query": one, "candidates": PRODUCTS} for one in QUERIES])


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(one) + "\n" for one in records))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def labels_in(name="labels.jsonl"):
    return {
        (query["query"], item["id"]): (item["label"], item.get("source"))
        for query in read_lines(name)
        for item in query["candidates"]
        if item["label"] is not None
    }


def json_in(printed):
    return json.JSONDecoder().raw_decode(printed[printed.index("{\n") :])[0]


def judge(run, *arguments, out="labels.jsonl", status=0):
    """Its summary, with all that it printed."""
    code, printed = run("judge", *arguments, "--out", out, "--config", "shop", "--json")
    assert code == status, printed
    return (json_in(printed) if "{\n" in printed else {}) | {"printed": printed}


def edit_sheet(name, change, **dialect):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        change(row)
    with Path(name).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return rows
