"""How much longer a verdict is likely to take, and what to do next."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple, Self

from gateway.reports.experiments.report import ExperimentReport, NextStep, Outlook
from gateway.reports.experiments.statistics import Estimate
from gateway.reports.experiments.sums.periods import STEP_SHARE
from gateway.storage.clock import DAY_S

# The multiples of the traffic so far that are tried: steps of 2%, up to about 10,000.
GROWTHS = [1.02**step for step in range(466)]
WEEK_S = 7 * DAY_S
PAUSE_S = DAY_S
"""With no request for this long, an experiment is taken to have been off."""
PATIENCE_DAYS = 60
ENOUGH_SHADOW_RUNS = 200
MAX_FAILURE_RATE = 0.5
"""Above this, a side's figures are those of its fallback."""
_BLOCKING = ("no_log", "sample_ratio_mismatch", "no_feedback")


class Pace(NamedTuple):
    """How long a period has had traffic, and how much. Pauses are left out of both."""

    running_s: float = 0
    samples_per_day: float | None = None
    """Over about its last week of running, since `sample` may have been raised."""

    @classmethod
    def of(cls, began: float, steps: Sequence[tuple[float, int]]) -> Self:
        """`steps` has the end and the samples of each step of the history, oldest first."""
        running_s, recent_s, recent, just_resumed = 0.0, 0.0, 0, False
        for (start, _), (end, samples) in reversed(list(pairwise([(began, 0), *steps]))):
            if end - start > PAUSE_S + STEP_SHARE * (end - began):
                just_resumed |= not running_s
                continue
            if running_s < WEEK_S:
                recent_s, recent = recent_s + end - start, recent + samples
            running_s += end - start
        is_known = recent_s > 0 and not just_resumed
        return cls(running_s, recent * DAY_S / recent_s if is_known else None)


def outlook(report: ExperimentReport, estimate: Estimate, pace: Pace) -> Outlook | None:
    """Suppose that the difference, the variance and the recent traffic stay as they are."""
    if report.status != "running" or report.verdict != "undecided" or not estimate.variance:
        return None
    lead = abs(estimate.difference or 0)
    step = bisect_left(GROWTHS, True, key=lambda growth: (estimate.radius(growth) or 0) < lead)
    left = max(ceil(report.samples * (GROWTHS[step] - 1)), 1) if step < len(GROWTHS) else None
    rate = pace.samples_per_day
    return Outlook(
        samples_left=left,
        days_left=round(left / rate, 3) if left and rate else None,
        samples_per_day=rate and round(rate, 1),
        detectable_in_a_week=estimate.radius(1 + 7 * rate / report.samples) if rate else None,
    )


def next_step(report: ExperimentReport, pace: Pace) -> NextStep:
    control, variant = (f'"{side.pipeline}"' for side in (report.control, report.variant))
    if report.ended_by in ("edit", "removal"):
        return NextStep(code="none", message="Nothing: this period is over.")
    if report.status == "scheduled":
        return NextStep(code="wait", message="Wait for the time in its `from`.")
    if fault := _fault(report):
        return NextStep(code="fix", message=f"Fix this first: {fault}.")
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
    is_quiet = not report.last_at or report.last_at.timestamp() < time.time() - PAUSE_S
    if is_quiet and not report.pending:
        known = "" if report.mode == "shadow" else ", with user.id or user.session_id"
        message = f"It is getting no traffic. Send searches that are routed to {control}{known}."
        return NextStep(code="send_traffic", message=message)
    return _while_undecided(report, pace)


def _fault(report: ExperimentReport) -> str | None:
    """What keeps the figures from saying anything about the two pipelines."""
    is_mostly_refused = report.left_out.get("variant_refused", 0) > report.samples
    for warning in report.warnings:
        if warning.code in _BLOCKING or (warning.code == "variant_refused" and is_mostly_refused):
            return warning.message
    for arm, side in (("control", report.control), ("variant", report.variant)):
        if (rate := side.failure_rate or 0) > MAX_FAILURE_RATE:
            return f'the {arm}, "{side.pipeline}", was degraded in {rate:.0%} of requests'
    return None


def _while_undecided(report: ExperimentReport, pace: Pace) -> NextStep:
    ahead = report.outlook
    is_far_off = ahead and (ahead.samples_left is None or (ahead.days_left or 0) > PATIENCE_DAYS)
    if is_far_off and pace.running_s >= WEEK_S:
        sooner = "raise `sample`" + (", or interleave" if report.mode == "split" else "")
        message = (
            "Any difference is too small to show soon. Choose by latency and cost; "
            f"or, for a verdict, {sooner}."
        )
        return NextStep(code="stop", message=message)
    return NextStep(code="wait", message="Leave it running, and edit neither pipeline.")
