"""What `train reranker` found, for a person to read."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gateway.environment.terminal import print_table
from gateway.evaluation.significance import PairedTest
from gateway.training.reranker.base_model import UNREADABLE
from providers.billing.pricing import in_dollars

COMPARISONS = {
    "better": "Better than",
    "worse": "Worse than",
    "undecided": "No clear difference from",
}


def print_training(report: dict[str, Any], out: Path, tenant: str, *, written: bool) -> None:
    held_out, teacher = report["held_out"], report["teacher"]
    sources = " and ".join(filter(None, [report["labels"], teacher and f"{teacher}'s scores"]))
    print(
        f"Trained {report['base']} on {sources} for {report['queries']:,} queries "
        f"({report['pairs']:,} pairs), reading {', '.join(report['fields'])}."
    )
    for reason, count in islice(report["left_out"].items(), 5):
        print(f"Left out {count:,}: {reason}")
    if report["cost_usd"]:
        print(f"Spent {in_dollars(report['cost_usd'])}.")
    print()

    pipeline = f'pipeline "{report["pipeline"]}"'
    names = {
        "trained": "the trained model",
        "base": "its base",
        "stage": f'{pipeline} up to "{report["stage"]}"',
        "pipeline": pipeline,
    }
    measure = "nDCG@10" + f" by {teacher}'s scores" * (held_out["graded_by"] == "teacher")
    print_table(
        [f"{held_out['queries']:,} held-out queries", measure],
        ([names[key], f"{held_out['ndcg'][key]:.4f}"] for key in names if key in held_out["ndcg"]),
    )
    for key, gain in held_out["gain"].items():
        test = PairedTest(**{name: value for name, value in gain.items() if name != "verdict"})
        print(f"{COMPARISONS[test.verdict]} {names[key]}: {test}")
    print(*_caveats(report), "", _conclusion(report), sep="\n")

    if not written:
        print(f"{out} was {'left as it is' if out.exists() else 'not written'}; --force writes it.")
        return
    model, tenants = json.dumps(str(out.absolute()), ensure_ascii=False), json.dumps([tenant])
    print(f"Wrote {out}. Under `providers` in gateway.yaml, it is:")
    print(f"  ours: {{type: local, model: {model}, tenants: {tenants}}}")
    if UNREADABLE in report["left_out"]:
        print("It passes over other languages, so give its stage `providers: [ours, local]`.")


def _caveats(report: dict[str, Any]) -> Iterator[str]:
    if report["held_out"]["graded_by"] == "teacher":
        yield "With no labels to grade by, this is agreement with the teacher, and not relevance."
    if report["held_out"]["seen_before"]:
        yield "The base or the pipeline was trained on some of these queries, which flatters it."
    for fault, count in islice(report["pipeline_faults"].items(), 3):
        yield f"The pipeline is not compared on {count:,} searches, where it was degraded: {fault}"


def _conclusion(report: dict[str, Any]) -> str:
    over_base = report["held_out"]["gain"]["base"]["verdict"]
    if report["verdict"] == "better":
        return "Training improved the model."
    if over_base == "better":
        return "No gain: the model beats its base, but is worse than what it would replace."
    if over_base == "worse":
        return "No gain: the model is worse than its base."
    return "No gain was shown: the model is not clearly better than its base."
