"""Writes an experiment report's summary, warnings and notes."""

from collections.abc import Iterator

from gateway.experiments.exposure import Reason
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.report import (
    ExperimentReport,
    Outlook,
    PipelineFigures,
    ReportWarning,
)
from gateway.reports.experiments.statistics import is_skewed
from gateway.storage.clock import DAY_S
from policies.experiments import Metric, Mode
from providers.billing.pricing import in_dollars

NOTABLE_FAILURE_RATE = 0.05
SAMPLES_WITHOUT_FEEDBACK = 200
SAMPLES_WITHOUT_METRIC = 2000
"""While other events arrive. A few hundred searches may well have no purchase."""
NOTABLE_BACKLOG = 20_000

_REASONS: dict[Reason, str] = {
    "no_user": "had neither user.id nor user.session_id; send one of them",
    "budget": "came when a budget had no room for the variant",
    "variant_refused": "had none of the fields that the variant reads; check its `fields`",
    "overloaded": "came while live traffic needed the room; lower `sample`",
    "shutdown": "were still waiting when a worker stopped",
    "lost": "have no result, as their worker died or could not reach the database",
}


def summary(report: ExperimentReport) -> str:
    if not report.samples:
        return "No requests have been counted for this version yet."
    sentences = (
        _relevance_sentence(report),
        _outlook_sentence(report.outlook) if report.outlook else "",
        _cost_sentence(report.control, report.variant),
    )
    return " ".join(filter(None, sentences))


def _relevance_sentence(report: ExperimentReport) -> str:
    if report.agreement:
        changed = 1 - report.agreement.identical_rate
        return (
            f"The variant changes the first ten results of {changed:.1%} of pages; "
            "whether for the better, a shadow cannot tell."
        )
    if report.verdict == "undecided":
        return f"Neither side has been shown to be better on {report.metric}."
    winner = report.variant if report.verdict == "variant" else report.control
    return f'The {report.verdict}, "{winner.pipeline}", is better on {report.metric}.'


def _outlook_sentence(outlook: Outlook) -> str:
    if outlook.samples_left is None:
        return "The difference so far is too small to lead to a verdict."
    rounded = int(float(f"{outlook.samples_left:.2g}"))
    wait = "" if outlook.days_left is None else f", or {_duration(outlook.days_left)}"
    return f"If the difference holds, a verdict takes about {rounded:,} more requests{wait}."


def _duration(days: float) -> str:
    if days > 365:
        return "over a year"
    if days >= 2:
        return f"{days:.0f} days"
    return f"{24 * days:.0f} hours" if 24 * days >= 2 else "under two hours"


def _cost_sentence(control: PipelineFigures, variant: PipelineFigures) -> str:
    if not (control.latency_ms and variant.latency_ms):
        return ""
    return (
        f"The variant takes {variant.latency_ms.p50:,.1f} ms at the median against "
        f"{control.latency_ms.p50:,.1f} ms, and costs {_price(variant)} per 1,000 requests "
        f"against {_price(control)}."
    )


def _price(side: PipelineFigures) -> str:
    cost = side.cost_per_1k_usd
    return "an unknown amount" if cost is None else in_dollars(cost)


def units(mode: Mode) -> dict[Metric, str]:
    events: dict[Metric, str] = {"clicks": "click", "carts": "cart", "purchases": "purchase"}
    if mode == "interleave":
        won = {
            metric: f"share of pages won, of those with a {one}" for metric, one in events.items()
        }
        return won | {"revenue": "share of pages won, by purchase value"}
    shares = {metric: f"share of searches with a {one}" for metric, one in events.items()}
    return shares | {"revenue": "purchase value per search, in the currency of feedback's `value`"}


def notes(report: ExperimentReport) -> Iterator[str]:
    if report.mode == "interleave":
        yield (
            "In usage figures an interleaved request counts once, under the control, and as "
            "degraded if either side was; each side's spend is under its own pipeline. "
            "This report gives each side its own requests, failures and cost."
        )
    if earlier := sum(one.version != report.version for one in report.periods):
        yield (
            f"It has {earlier} other period{'s' * (earlier > 1)}: the figures start afresh when "
            "what is compared changes."
        )


def report_warnings(
    report: ExperimentReport, version: ExperimentVersion, stand_ins: int, backlog: int
) -> Iterator[ReportWarning]:
    """`backlog` is the rows of the log that have yet to be aggregated."""
    for code, message in (
        *_source_warnings(report, version, backlog),
        *_data_warnings(report, version),
        *_arm_warnings(report, version),
    ):
        yield ReportWarning(code=code, message=message)
    if stand_ins:
        cause = _REASONS["variant_refused"]
        message = f"the control served {stand_ins:,} of the variant's requests, which {cause}"
        yield ReportWarning(code="variant_refused", message=message)


def _source_warnings(
    report: ExperimentReport, version: ExperimentVersion, backlog: int
) -> Iterator[tuple[str, str]]:
    if backlog > NOTABLE_BACKLOG:
        yield "catching_up", f"about {backlog:,} rows of the log have yet to be counted"
    if version.retention_days == 0:
        yield "no_log", "log.retention_days is 0, so there is nothing to report on; raise it"
    elif version.retention_days and report.users and report.first_at and report.last_at:
        days = (report.last_at - report.first_at).total_seconds() / DAY_S
        if days > version.retention_days:
            yield (
                "expiring",
                "it has run for longer than log.retention_days, and a user who stays away that "
                "long counts as a new one, which makes a verdict err more often; conclude the "
                "experiment, or raise log.retention_days",
            )
    if report.by and report.samples and not report.groups:
        others = f"; choose from {', '.join(report.dimensions)}" if report.dimensions else ""
        yield "no_groups", f'it cannot be broken down by "{report.by}"{others}'


def _data_warnings(
    report: ExperimentReport, version: ExperimentVersion
) -> Iterator[tuple[str, str]]:
    if cap := report.revenue_cap:
        yield (
            "revenue_capped",
            f"the revenue of {cap.users:,} user{'s' * (cap.users > 1)} was far above all others' "
            f"and is capped at {cap.value:,.10g} a search; with no cap, the control has "
            f"{cap.control or 0:,.2f} a search and the variant {cap.variant or 0:,.2f}",
        )
    for reason, count in report.left_out.items():
        if reason in _REASONS:
            yield reason, f"{count:,} left out: requests that {_REASONS[reason]}"
    if advice := _missing_feedback(report, version.metric):
        yield "no_feedback", f"no {version.metric} can be credited to either side; {advice}"


def _missing_feedback(report: ExperimentReport, metric: Metric) -> str | None:
    """What to check, if the deciding metric should have had an event by now."""
    seen = {name for name, effect in report.metrics.items() if effect.control or effect.variant}
    if not report.metrics or metric in seen or report.samples < SAMPLES_WITHOUT_FEEDBACK:
        return None
    if not seen:
        return (
            "check that /v1/feedback is sent each answer's request_id, and that the pipelines "
            "differ"
        )
    if metric == "revenue" and "purchases" in seen:
        return "send each purchase's `value`"
    if report.samples >= SAMPLES_WITHOUT_METRIC:
        return "other events arrive, so check that these are sent too, with the search's request_id"
    return None


def _arm_warnings(
    report: ExperimentReport, version: ExperimentVersion
) -> Iterator[tuple[str, str]]:
    control, variant = report.control.users or 0, report.variant.users or 0
    if version.variant_share and is_skewed(control, variant, version.variant_share):
        yield (
            "sample_ratio_mismatch",
            f"the split is skewed: the variant has {variant:,} of {control + variant:,} users, "
            f"where {version.variant_share:.0%} was planned; find what loses one side's requests "
            "before you trust the verdict",
        )
    for arm, side in (("control", report.control), ("variant", report.variant)):
        if side.abandoned:
            yield (
                "abandoned",
                f"callers gave up on {side.abandoned:,} of the {arm}'s requests, which count as "
                "failed searches; keep its deadline_ms below their timeout",
            )
        if (rate := side.failure_rate or 0) >= NOTABLE_FAILURE_RATE:
            message = f"the {arm} was degraded in {rate:.0%} of requests, and its figures show that"
            if version.mode == "interleave" and arm == "variant":
                message += "; interleaved, it has no more time than the control's deadline_ms"
            yield "degraded", message
