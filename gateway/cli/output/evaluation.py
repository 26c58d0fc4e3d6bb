"""Prints the results of `eval`."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.environment.terminal import print_table, quoted
from gateway.evaluation.comparison import MAX_EXAMPLES, Comparison
from gateway.reports.measures import Measures
from providers.billing.pricing import in_dollars

VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "undecided": "is not clearly different from",
}


def show_comparison(comparison: Comparison) -> None:
    summary, k = comparison.summary(), comparison.k
    print(f"Means over {summary['queries']:,} queries.\n")
    show_pipelines(summary)
    for one in summary["comparisons"]:
        name, baseline = one["pipeline"], one["baseline"]
        if one["needs_labels"]:
            print(f"No verdict on {name} against {baseline}: unlabelled results could overturn it.")
            print(
                f"  nDCG@{k} changes by {one['mean']:+.4f} if they are irrelevant, "
                f"and by {one['mean_on_labelled']:+.4f} without them."
            )
            continue
        print(f"{name} {VERDICTS[one['verdict']]} {baseline} on nDCG@{k}:")
        print(f"  {comparison.differences[name, baseline]}")
        for loss in one["worst_losses"]:
            print(f"  {loss['change']:+.4f} on {quoted(loss['query'])}")
    show_notes(summary)


def show_pipelines(summary: dict[str, Any]) -> None:
    pipelines, k = summary["pipelines"], summary["k"]
    measures = [f"{name}@{k}" for name in ("nDCG", "P", "R", "MRR")]
    print_table(["", *measures, "Judged", "p50 ms", "p95 ms", "per 1,000"], map(_row, pipelines))

    if segments := pipelines[0]["segments"]:
        print_table(
            [f"nDCG@{k}", *(f"{name} ({part['queries']:,})" for name, part in segments.items())],
            (
                [one["name"], *(f"{part['ndcg']:.4f}" for part in one["segments"].values())]
                for one in pipelines
                if one["segments"]
            ),
        )


def show_notes(summary: dict[str, Any]) -> None:
    for note in _notes(summary):
        print(note)


def show_grades(summary: dict[str, Any]) -> None:
    k = summary["k"]
    print_table(
        ["", "Queries", f"DCG@{k}", f"nDCG@{k}", "Expanded"],
        (
            [name, *"{queries:,} {dcg:.4f} {ndcg:.4f} {expanded:.0%}".format_map(part).split()]
            for name, part in (summary["segments"] | {"all": summary}).items()
        ),
    )
    if count := len(summary["unjudged"]):
        print(
            f"Expansions that the file does not judge, which gain 0: {count:,}; --json lists them."
        )


def _row(pipeline: dict[str, Any]) -> list[str]:
    figures = [pipeline[name] for name in Measures._fields]
    return [
        pipeline["name"],
        *("-" if figure is None else f"{figure:.4f}" for figure in figures),
        "-" if pipeline["judged"] is None else f"{math.floor(pipeline['judged'] * 100 + 1e-9)}%",
        *(f"{pipeline['latency_ms'][name]:,.1f}" for name in ("p50", "p95")),
        in_dollars(pipeline["cost_per_1k_usd"]),
    ]


def _notes(summary: dict[str, Any]) -> Iterator[str]:
    if empty := summary["without_relevant"]:
        yield f"Queries with nothing relevant, which score 0 for every pipeline: {empty:,}."
    if any(one["judged"] not in (None, 1) for one in summary["pipelines"]):
        yield (
            "Results with no label gain nothing. Label them with `judge`, "
            "or add --unlabelled irrelevant if they are known to be."
        )
    if summary["all_relevant"]:
        yield "All candidates are relevant, so P, R and MRR say nothing; see --relevant-from."
    if sources := summary["label_sources"]:
        yield f"Labels by source: {_listed(sources)}."
    for pipeline in summary["pipelines"]:
        name, degraded = pipeline["name"], pipeline["degraded"]
        if pipeline["routes"].keys() - {name}:
            yield f"Queries by the pipeline of their route: {_listed(pipeline['routes'])}."
        if pipeline["refused"] == summary["queries"]:
            yield f"{name} refused every query, so it has no figures:"
        elif degraded:
            which = (
                "every query" if degraded == summary["queries"] else f"{degraded:,} of the queries"
            )
            yield f"{name} was degraded on {which}, and is graded on what it served:"
        yield from _commonest(pipeline["faults"])
        if pipeline["warnings"]:
            yield f"{name} gave warnings:"
            yield from _commonest(pipeline["warnings"])


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _commonest(counts: dict[str, int]) -> Iterator[str]:
    for message, times in islice(counts.items(), MAX_EXAMPLES):
        yield f"  {times:,} × {message}"
