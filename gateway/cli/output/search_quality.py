"""Prints the search-quality report."""

from collections.abc import Sequence

from gateway.environment.terminal import print_table, printable, quoted
from gateway.reports.search_quality.report import ContentGap, QueryDecline, SearchQuality, Week

Labelled = tuple[list[str], Sequence[QueryDecline], Sequence[ContentGap]]
"""The cells that begin each row of two lists, and those lists."""


def show_quality(report: SearchQuality) -> None:
    if report.weeks:
        _show_figures(report)
    else:
        print("No searches are logged.")
    for note in report.notes:
        print(printable(note.message))
    if report.dimensions and not report.by:
        print(f"--by takes: {', '.join(quoted(one.name) for one in report.dimensions)}")


def _show_figures(report: SearchQuality) -> None:
    figures = ["week of", "searches", "clicked", "click nDCG"]
    print_table(figures, map(_row, report.weeks))
    heading: list[str] = []
    lists: list[Labelled] = [([], report.worse, report.gaps)]
    if report.by and any(group.value is not None for group in report.groups):
        heading = [report.by]
        labels = [["none" if one.value is None else quoted(one.value)] for one in report.groups]
        groups = list(zip(labels, report.groups, strict=True))
        weeks = (label + _row(week) for label, group in groups for week in group.weeks)
        print_table(heading + figures, weeks)
        lists = [(["all"], report.worse, report.gaps)]
        lists += [(label, group.worse, group.gaps) for label, group in groups]

    recent = f"from {report.recent.first} to {report.recent.last}" if report.recent else ""
    if worse := [label + _decline(one) for label, found, _ in lists for one in found]:
        print_table([*heading, f"worse {recent}", "searches", "before", "after"], worse)
    elif report.compared:
        print(f"No query got worse {recent} by more than chance ({report.compared:,} compared).")
    if gaps := [label + _gap(one) for label, _, found in lists for one in found]:
        print_table([*heading, "content gap", "searches", "no results", "clicked", "usually"], gaps)
    else:
        print("No content gaps among the queries with 20 searches or more.")


def _row(week: Week) -> list[str]:
    ndcg = "-" if week.ndcg is None else f"{week.ndcg:.3f}"
    monday = f"{week.monday}{'' if week.finished else ' (so far)'}"
    clicked = "-" if week.click_rate is None else f"{week.click_rate:.1%}"
    return [monday, f"{week.searches:,}", clicked, ndcg]


def _decline(one: QueryDecline) -> list[str]:
    return [quoted(one.query), f"{one.searches:,}", f"{one.before:.3f}", f"{one.after:.3f}"]


def _gap(one: ContentGap) -> list[str]:
    counts = one.searches, one.empty, one.clicked, one.usual_clicked
    return [quoted(one.query), *(f"{count:,.0f}" for count in counts)]
