"""Prints the reports of experiments and replays."""

from collections.abc import Iterable, Iterator, Sequence

from gateway.environment.terminal import print_table, quoted
from gateway.evaluation.replay import ReplayReport
from gateway.reports.experiments.report import (
    Agreement,
    Effect,
    ExperimentReport,
    ExperimentSummary,
    PeriodSummary,
    PipelineFigures,
    ReportWarning,
)
from policies.experiments import Metric
from providers.billing.pricing import in_dollars

IDS_SHOWN = 5
_EFFECT = ("control", "variant", "difference", "95% interval", "better")
_BRIEF = ("mode", "status", "from", "to", "requests", "verdict")


def show_experiment(report: ExperimentReport) -> None:
    users = "" if report.users is None else f", users {report.users:,}"
    period = f", period {report.version}" if len(report.periods) > 1 else ""
    state = f"{report.mode}, {report.status}{period}"
    print(f"{report.name} ({state}): samples {report.samples:,}{users}")
    sure = "" if report.confidence is None else f" ({_confidence(report.confidence)})"
    print(f"Verdict: {report.verdict}{sure}. {report.summary}")
    print(f"Next: {report.next_step.message}\n" if report.next_step else "")
    if report.samples:
        if report.metrics:
            print_table(
                ["", *_EFFECT],
                (_effect_row(*entry, report.metric) for entry in report.metrics.items()),
            )
        _show_sides(["control", "variant"], report.control, report.variant)
        _show_agreement(report.agreement, ["control", "variant"])
    _show_groups(report)
    if len(report.periods) > 1:
        print(f"Periods; read one with `report {quoted(report.name)} --period VERSION`:")
        print_table(["version", *_BRIEF], ([one.version, *_brief(one)] for one in report.periods))
    if report.mode == "shadow":
        print(f"Shadow runs dropped: {report.dropped:,}; still to finish: {report.pending:,}.")
    if report.dropped_cost_usd:
        print(f"Variant runs that were left out cost {in_dollars(report.dropped_cost_usd)}.")
    for note in report.notes:
        print(f"Note: {note}")
    _show_warnings(report.warnings)


def show_removed(experiments: Sequence[ExperimentSummary]) -> None:
    if experiments:
        print("Removed experiments; read one with `report NAME`:")
        print_table(["name", *_BRIEF], ([one.name, *_brief(one)] for one in experiments))


def _brief(period: PeriodSummary) -> list[str]:
    days = [f"{one:%Y-%m-%d}" if one else "-" for one in (period.first_at, period.last_at)]
    return [period.mode, period.status, *days, f"{period.samples:,}", period.verdict]


def _confidence(share: float) -> str:
    """Rounded down, so that 94.99% does not read as enough."""
    return f"{min(int(1000 * share), 999) / 10:g}% sure that the sides differ; it takes 95%"


def _show_groups(report: ExperimentReport) -> None:
    if not report.groups:
        return
    titles, metric = [quoted(str(report.by)), "requests"], report.metric
    print(f"By {titles[0]}, on {metric or 'overlap'}:")
    rows = [
        [quoted(group.value), f"{group.samples:,}"]
        + (
            _effect_row(metric, group.metrics[metric], None)[1:]
            if metric
            else [f"{group.overlap or 0:.3f}", f"{group.identical_rate or 0:.1%}"]
        )
        for group in report.groups
    ]
    print_table([*titles, *(_EFFECT if metric else ["overlap", "same first ten"])], rows)


def show_replay(report: ReplayReport) -> None:
    print(f"{report.changed:,} of {report.samples:,} captured requests change their first ten.\n")
    _show_sides(["served", "replayed"], report.before, report.after)
    _show_agreement(report.agreement, ["served", "replayed"])
    for title, movers in (("Rising", report.risers), ("Falling", report.fallers)):
        if movers:
            listed = (f"{quoted(one.id)} on {one.pages:,}" for one in movers[:IDS_SHOWN])
            print(f"{title}, by pages: {', '.join(listed)}")
    spend = report.projection
    print(
        f"Projected spend on the {spend.requests:,} requests logged in this period: "
        f"{in_dollars(spend.after_usd)}, against {in_dollars(spend.before_usd)} as served."
    )
    if spend.after_per_30_days_usd is not None:
        print(
            f"For 30 days at that rate: {in_dollars(spend.after_per_30_days_usd)}, "
            f"against {in_dollars(spend.before_per_30_days_usd)}."
        )
    print(f"This replay cost {in_dollars(report.spent_usd)}.")
    _show_warnings(report.warnings)


def _effect_row(metric: Metric, effect: Effect, deciding: Metric | None) -> list[str]:
    def figure(value: float | None, sign: str = "") -> str:
        return "-" if value is None else f"{value:{sign},.4f}"

    interval = f"{figure(effect.low, '+')} to {figure(effect.high, '+')}"
    return [
        f"{metric} (decides)" if metric == deciding else metric,
        figure(effect.control),
        figure(effect.variant),
        figure(effect.difference, "+"),
        "-" if effect.low is None else interval,
        effect.verdict,
    ]


def _show_sides(titles: Sequence[str], *sides: PipelineFigures) -> None:
    columns = [dict(_cells(side)) for side in sides]
    names = dict.fromkeys(name for column in columns for name in column)
    print_table(["", *titles], ([name, *(one.get(name, "-") for one in columns)] for name in names))


def _cells(side: PipelineFigures) -> Iterator[tuple[str, str]]:
    yield "pipeline", side.pipeline
    yield "requests", f"{side.samples:,}"
    if side.users is not None:
        yield "users", f"{side.users:,}"
    if side.latency_ms:
        for name in ("p50", "p95", "p99"):
            yield f"{name} ms", f"{getattr(side.latency_ms, name):,.1f}"
        yield "degraded", f"{side.failure_rate:.1%}"
        if side.abandoned:
            yield "abandoned", f"{side.abandoned:,}"
        yield "cost per 1,000", in_dollars(side.cost_per_1k_usd)
    if side.cache_hit_rate is not None:
        yield "cache hits", f"{side.cache_hit_rate:.1%}"
    if side.cache_hit_rate and side.uncached_latency_ms:
        yield "uncached p50 ms", f"{side.uncached_latency_ms.p50:,.1f}"
        yield "uncached cost per 1,000", in_dollars(side.uncached_cost_per_1k_usd)


def _show_agreement(agreement: Agreement | None, titles: Sequence[str]) -> None:
    if not agreement:
        return
    print(
        f"Rank overlap: {agreement.overlap:.3f}. Same first result: "
        f"{agreement.same_first_rate:.1%}. Same first ten: {agreement.identical_rate:.1%}."
    )
    if agreement.differences:
        print("The queries that differ most:")
    for one in agreement.differences:
        print(f"  {quoted(one.query)}: overlap {one.overlap:.2f}, samples {one.samples:,}")
        for title, page in zip(titles, (one.control, one.variant), strict=True):
            print(f"    {title:<9}{', '.join(map(quoted, page[:IDS_SHOWN]))}")
    print()


def _show_warnings(warnings: Iterable[ReportWarning]) -> None:
    for warning in warnings:
        print(f"Warning: {warning.message}.")
