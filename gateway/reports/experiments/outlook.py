"""How much longer a verdict is likely to take, and what to do next."""

import time
from bisect import bisect_left
from math import ceil

from gateway.reports.experiments.report import ExperimentReport, NextStep, Outlook
from gateway.reports.experiments.statistics import Estimate
from gateway.storage.clock import DAY_S

# The multiples of the traffic so far that are tried: steps of 2%, up to about 10,000.
GROWTHS = [1.02**step for step in range(466)]
WEEK_S = 7 * DAY_S
PATIENCE_DAYS = 60
ENOUGH_SHADOW_RUNS = 200
_BLOCKING = ("no_log", "sample_ratio_mismatch", "no_feedback")


def outlook(report: ExperimentReport, estimate: Estimate) -> Outlook | None:
    """Suppose that the difference, the variance and the recent traffic stay as they are."""
    if report.status != "running" or report.verdict != "undecided" or not estimate.variance:
        return None
    lead = abs(estimate.difference or 0)
    step = bisect_left(GROWTHS, True, key=lambda growth: (estimate.radius(growth) or 0) < lead)
    left = max(ceil(report.samples * (GROWTHS[step] - 1)), 1) if step < len(GROWTHS) else None
    rate = _samples_per_day(report)
    return Outlook(
        samples_left=left,
        days_left=round(left / rate, 3) if left and rate else None,
        samples_per_day=rate and round(rate, 1),
        detectable_in_a_week=estimate.radius(1 + 7 * rate / report.samples) if rate else None,
    )


def _samples_per_day(report: ExperimentReport) -> float | None:
    """Over about the last week of its traffic, since `sample` may have been raised."""
    if not (report.first_at and report.last_at and report.last_at > report.first_at):
        return None
    last = report.last_at.timestamp()
    since, earlier = report.first_at.timestamp(), 1
    for point in report.history:
        if point.time.timestamp() <= last - WEEK_S:
            since, earlier = point.time.timestamp(), point.samples
    return (report.samples - earlier) * DAY_S / (last - since)


def next_step(report: ExperimentReport) -> NextStep:
    control, variant = (f'"{side.pipeline}"' for side in (report.control, report.variant))
    if report.ended_by in ("edit", "removal"):
        return NextStep(code="none", message="Nothing: this period is over.")
    if report.status == "scheduled":
        return NextStep(code="wait", message="Wait for the time in its `from`.")
    for warning in report.warnings:
        if warning.code in _BLOCKING:
            return NextStep(code="fix", message=f"Fix this first: {warning.message}.")
    if report.verdict == "variant":
        message = (
            f"If its latency and cost are acceptable, route to {variant} in place of {control}, "
            "and remove the experiment. Its report stays."
        )
        return NextStep(code="ship", message=message)
    if report.verdict == "control":
        message = f"Keep {control}, and remove the experiment. Its report stays."
        return NextStep(code="keep", message=message)
    if report.mode == "shadow" and report.samples >= ENOUGH_SHADOW_RUNS:
        message = "If its latency and cost are acceptable, set `mode` to interleave or split."
        return NextStep(code="go_live", message=message)
    if report.status == "ended":
        message = "It ended with no winner. Remove it, or move its `until` to go on."
        return NextStep(code="stop", message=message)
    is_quiet = not report.last_at or report.last_at.timestamp() < time.time() - DAY_S
    if is_quiet and not report.pending:
        known = "" if report.mode == "shadow" else ", with user.id or user.session_id"
        message = f"It is getting no traffic. Send searches that are routed to {control}{known}."
        return NextStep(code="send_traffic", message=message)
    return _while_undecided(report)


def _while_undecided(report: ExperimentReport) -> NextStep:
    ahead, first, last = report.outlook, report.first_at, report.last_at
    has_run_a_week = first and last and (last - first).total_seconds() >= WEEK_S
    if ahead and has_run_a_week and (ahead.days_left is None or ahead.days_left > PATIENCE_DAYS):
        sooner = "raise `sample`" + (", or interleave" if report.mode == "split" else "")
        message = (
            "Any difference is too small to show soon. Choose by latency and cost; "
            f"or, for a verdict, {sooner}."
        )
        return NextStep(code="stop", message=message)
    return NextStep(code="wait", message="Leave it running, and edit neither pipeline.")
