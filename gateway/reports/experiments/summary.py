"""Writes an experiment report's summary and warnings."""

import time
from collections.abc import Iterator

from gateway.experiments.exposure import Reason
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.report import (
    ExperimentReport,
    PipelineFigures,
    ReportWarning,
)
from gateway.reports.experiments.statistics import is_skewed
from gateway.storage.clock import DAY_S
from providers.billing.pricing import in_dollars

NOTABLE_FAILURE_RATE = 0.05
SAMPLES_WITHOUT_FEEDBACK = 200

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
    return " ".join(
        filter(None, [_relevance_sentence(report), _cost_sentence(report.control, report.variant)])
    )


def _relevance_sentence(report: ExperimentReport) -> str:
    if report.agreement:
        return (
            f"The variant changes {1 - report.agreement.identical_rate:.0%} of pages; "
            "whether for the better, a shadow cannot tell."
        )
    if report.verdict == "undecided":
        return f"Neither side has been shown to be better on {report.metric}."
    winner = report.variant if report.verdict == "variant" else report.control
    return f'The {report.verdict}, "{winner.pipeline}", is better on {report.metric}.'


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


def report_warnings(
    report: ExperimentReport, version: ExperimentVersion, stand_ins: int
) -> Iterator[ReportWarning]:
    for code, message in (*_data_warnings(report, version), *_arm_warnings(report, version)):
        yield ReportWarning(code=code, message=message)
    if stand_ins:
        cause = _REASONS["variant_refused"]
        message = f"the control served {stand_ins:,} of the variant's requests, which {cause}"
        yield ReportWarning(code="variant_refused", message=message)


def _data_warnings(
    report: ExperimentReport, version: ExperimentVersion
) -> Iterator[tuple[str, str]]:
    if not version.retention_days:
        yield "no_log", "log.retention_days is 0, so there is nothing to report on; raise it"
    elif report.first_at and report.first_at.timestamp() < time.time() - DAY_S * max(
        version.retention_days - 1, 0.9
    ):
        yield (
            "expiring",
            "the oldest requests are leaving the log, and a verdict on a moving window errs "
            "more often; conclude the experiment, or raise log.retention_days",
        )
    for reason, count in report.left_out.items():
        if reason in _REASONS:
            yield reason, f"{count:,} left out: requests that {_REASONS[reason]}"
    effect = report.metrics.get(version.metric)
    is_blank = effect and not (effect.control or effect.variant)
    if is_blank and report.samples >= SAMPLES_WITHOUT_FEEDBACK:
        yield (
            "no_feedback",
            f"no {version.metric} can be credited to either side; check that /v1/feedback is sent "
            "each answer's request_id, and that the pipelines differ",
        )


def _arm_warnings(
    report: ExperimentReport, version: ExperimentVersion
) -> Iterator[tuple[str, str]]:
    control, variant = report.control.users or 0, report.variant.users or 0
    if is_skewed(control, variant, version.variant_share):
        yield (
            "sample_ratio_mismatch",
            f"the split is skewed: the variant has {variant:,} of {control + variant:,} users, "
            f"where {version.variant_share:.0%} was planned; find what loses one side's requests "
            "before you trust the verdict",
        )
    for arm, side in (("control", report.control), ("variant", report.variant)):
        if (rate := side.failure_rate or 0) >= NOTABLE_FAILURE_RATE:
            message = f"the {arm} was degraded in {rate:.0%} of requests, and its figures show that"
            if version.mode == "interleave" and arm == "variant":
                message += "; interleaved, it has no more time than the control's deadline_ms"
            yield "degraded", message
