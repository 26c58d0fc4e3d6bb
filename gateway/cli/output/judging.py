"""What `judge` prints."""

from typing import Any

from gateway.environment.terminal import print_table, printable
from providers.billing.pricing import in_dollars

SOURCES = {"person": "People", "unknown": "No source", "model": "Model", "clicks": "Clicks"}


def show_judging(summary: dict[str, Any], *, by_people: bool) -> None:
    pooled, lacking, out = summary["pooled"], summary["unlabelled"], summary["written"]
    print(
        f"Wrote {out}. Queries: {summary['queries']:,}. "
        f"Pooled results with a label: {pooled - lacking:,} of {pooled:,}.\n"
    )
    if rows := [
        (SOURCES[name], f"{count:,}") for name, count in summary["labels"].items() if count
    ]:
        print_table(["Source", "Labels"], rows)
    if summary["agreement"]:
        print_table(
            [
                "Agreement with people",
                "Results",
                "Same grade",
                "Within one",
                "Weighted kappa",
                "Mean difference",
            ],
            [_agreement_row(name, figures) for name, figures in summary["agreement"].items()],
        )
    if summary["graded"] or summary["cost_usd"] != 0:
        print(f"New labels: {summary['graded']:,}. Cost: {in_dollars(summary['cost_usd'])}.")
    for reason, count in summary["failures"].items():
        print(f"No label for {count:,}: {printable(reason)}.")
    if summary["stopped"]:
        print(f"Stopped early: {printable(summary['stopped'])}. Run it again to go on.")
    elif lacking and by_people:
        print(
            f"Fill in `label` where `needs_label` says so, from 0 (irrelevant) "
            f"to {summary['highest_label']:g} (exact). "
            "Then eval reads the file as it is."
            if out.lower().endswith((".csv", ".xlsx"))
            else "For the rest, add --provider or --from-clicks, or end --out in .xlsx or .csv."
        )
    elif lacking and not summary["failures"]:
        print("For the rest, run judge again with --provider, or fill in a sheet.")


def _agreement_row(name: str, figures: dict[str, Any]) -> list[str]:
    kappa = "-" if figures["kappa"] is None else f"{figures['kappa']:.2f}"
    shares = (f"{figures[key]:.0%}" for key in ("exact", "within_one"))
    return [
        SOURCES[name],
        f"{figures['pairs']:,}",
        *shares,
        kappa,
        f"{figures['mean_difference']:+.2f}",
    ]
