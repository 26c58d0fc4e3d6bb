"""Prints the search-quality report."""

from gateway.environment.terminal import print_table, quoted
from gateway.reports.search_quality.report import SearchQuality, Week


def show_quality(report: SearchQuality) -> None:
    if not report.weeks:
        print("No searches are logged.")
        return
    figures = ["searches", "clicked", "click nDCG"]
    print_table(["week of", *figures], map(_row, report.weeks))
    if report.by:
        print_table(
            [report.by, "week of", *figures],
            (
                ["none" if group.value is None else quoted(group.value), *_row(week)]
                for group in report.groups
                for week in group.weeks
            ),
        )
    if report.worse:
        print_table(
            ["worse in the last 7 days", "searches", "before", "after"],
            (
                [quoted(one.query), f"{one.searches:,}", f"{one.before:.3f}", f"{one.after:.3f}"]
                for one in report.worse
            ),
        )
    else:
        print("No query got worse in the last 7 days by more than chance.")
    if report.gaps:
        counts = (
            (one, (one.searches, one.empty, one.clicked, one.usual_clicked)) for one in report.gaps
        )
        print_table(
            ["content gap", "searches", "no results", "clicked", "usually"],
            ([quoted(one.query), *(f"{count:,.0f}" for count in row)] for one, row in counts),
        )
    else:
        print("No content gaps.")


def _row(week: Week) -> list[str]:
    ndcg = "-" if week.ndcg is None else f"{week.ndcg:.3f}"
    return [str(week.monday), f"{week.searches:,}", f"{week.clicked / week.searches:.1%}", ndcg]
