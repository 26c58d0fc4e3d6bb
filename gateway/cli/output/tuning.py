"""Prints the results of `tune`."""

from typing import Any

from gateway.cli.output.evaluation import show_notes, show_pipelines
from gateway.environment.terminal import print_table
from gateway.evaluation.comparison import Comparison
from gateway.evaluation.significance import PairedTest
from gateway.tuning.choice import HEADROOM
from gateway.tuning.plans import CURRENT
from gateway.tuning.trials import TUNED
from gateway.tuning.tuner import CURRENT_NAME
from providers.billing.pricing import in_dollars


def show_tuning(summary: dict[str, Any], comparison: Comparison | None) -> None:
    k, pairs = summary["k"], sum(summary["pairs_scored"].values())
    print(
        f"Tried {summary['plans_tried']:,} plans on {summary['search_queries']:,} queries, "
        f"by scoring {pairs:,} pairs, and spent {in_dollars(summary['spent_usd'])}.\n"
    )
    print_table(
        ["Frontier, as the search saw it", f"nDCG@{k}", "p95 ms", "per 1,000", ""],
        (
            [one["plan"], f"{one['ndcg']:.4f}", *_expense(one), _remark(one)]
            for one in summary["frontier"]
        ),
    )
    if summary["timed"]:
        print_table(
            ["Timed for real", "Queries", "p95 ms", "per 1,000", "Degraded", "Fits"],
            (
                [one["plan"], f"{one['queries']:,}", *_expense(one), *_soundness(one)]
                for one in summary["timed"]
            ),
        )
    if comparison:
        print(f"tuned: {summary['winner']}")
        print(f"On {summary['held_out_queries']:,} held-out queries, which the search never saw:\n")
        show_pipelines(summary["held_out"])
        difference = comparison.differences.get((TUNED, CURRENT_NAME))
        if summary["winner"] == str(CURRENT):
            print("No gain: tuned is a copy of the current pipeline.")
        elif difference:
            print(f"{_verdict(summary['verdict'], difference)}:\n  {difference}")
        show_notes(summary["held_out"])
    for note in summary["notes"]:
        print(note)


def describe_miss(summary: dict[str, Any]) -> str:
    limits = f"{summary['max_latency_ms']:,g} ms with {HEADROOM - 1:.0%} to spare"
    if (cost := summary["max_cost_per_1k_usd"]) is not None:
        limits += f", and {in_dollars(cost)} per 1,000"
    return f"No pipeline fits the limits ({limits}), so nothing was written."


def _verdict(verdict: str, difference: PairedTest) -> str:
    if verdict == "better":
        return "tuned is better than the current pipeline"
    if verdict == "worse":
        return "No gain: within these limits, tuned is worse than the current pipeline"
    if difference.verdict != verdict:
        return "No gain was shown: unlabelled results could overturn this difference"
    if difference.mean < 0:
        return "No gain: tuned scored lower than the current pipeline, though that may be chance"
    return "No gain was shown: tuned is not clearly different from the current pipeline"


def _expense(one: dict[str, Any]) -> list[str]:
    return [f"{one['p95_ms']:,.1f}", in_dollars(one["cost_per_1k_usd"])]


def _soundness(timed: dict[str, Any]) -> list[str]:
    return [f"{timed['degraded']:,}", "yes" if timed["fits"] else "no"]


def _remark(point: dict[str, Any]) -> str:
    return "chosen" if point["chosen"] else "" if point["fits"] else "over a limit"
