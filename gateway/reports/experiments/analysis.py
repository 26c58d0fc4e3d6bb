"""Works out an experiment's report from the request log."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection

from gateway.experiments.exposure import TOP_DEPTH, ExposureDetail, Reason, ShadowResult
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.comparison import PagePairs, PipelineTotals
from gateway.reports.experiments.report import Effect, ExperimentReport, HistoryPoint, Verdict
from gateway.reports.experiments.statistics import Estimate
from gateway.reports.experiments.summary import report_warnings, summary
from gateway.reports.experiments.user_metrics import METRICS, Action, UserMetrics
from gateway.storage.experiment_reader import with_feedback, with_shadows
from gateway.storage.log_reader import read_ids

MAX_HISTORY_POINTS = 60
# A shadow run with no result after this long went down with its worker.
LOST_AFTER_S = 120

_read_exposure = msgspec.json.Decoder(ExposureDetail).decode
_read_result = msgspec.json.Decoder(ShadowResult).decode


def experiment_report(connection: Connection, version: ExperimentVersion) -> ExperimentReport:
    """Report on one version of an experiment. It takes seconds for a million requests."""
    totals = _Totals(version)
    read = _shadow_report if version.mode == "shadow" else _live_report
    report = read(connection, totals)
    report.warnings = list(report_warnings(report, version, totals.stand_ins))
    report.summary = summary(report)
    return report


class _Totals:
    """Counts what all modes report: samples, latency, cost, and the requests left out."""

    def __init__(self, version: ExperimentVersion) -> None:
        self.version = version
        self.control, self.variant = PipelineTotals(), PipelineTotals()
        self.left_out: Counter[Reason] = Counter()
        self.dropped_cost_usd = 0.0
        self.samples = self.stand_ins = 0
        self._first = self._last = 0.0

    def count(self, at: float, exposure: ExposureDetail) -> bool:
        """Count a request, and return whether it is a sample."""
        if exposure.left_out:
            self.left_out[exposure.left_out] += 1
            self.dropped_cost_usd += (exposure.variant and exposure.variant.cost_usd) or 0
            return False
        self.samples += 1
        self.stand_ins += exposure.stand_in
        self._first, self._last = self._first or at, at
        if exposure.control:
            self.control.add(exposure.control)
        if exposure.variant:
            self.variant.add(exposure.variant)
        return True

    def report(self) -> ExperimentReport:
        version, now = self.version, time.time()
        ended = version.ends and version.ends <= now
        scheduled = version.starts and now < version.starts
        return ExperimentReport(
            name=version.name,
            mode=version.mode,
            samples=self.samples,
            verdict="undecided",
            summary="",
            tenant=version.tenant,
            version=version.digest,
            status="ended" if ended else "scheduled" if scheduled else "running",
            first_at=_utc(self._first) if self.samples else None,
            last_at=_utc(self._last) if self.samples else None,
            control=self.control.figures(version.control),
            variant=self.variant.figures(version.variant),
            left_out=dict(self.left_out),
            dropped_cost_usd=round(self.dropped_cost_usd, 9),
        )


def _shadow_report(connection: Connection, totals: _Totals) -> ExperimentReport:
    pairs, pending, overdue = PagePairs(), 0, time.time() - LOST_AFTER_S
    for at, query, ids, detail, stored in with_shadows(connection, totals.version.key):
        exposure = _read_exposure(detail)
        if stored is not None:
            result = _read_result(stored)
        elif exposure.left_out == "not_shown" or not (exposure.left_out or exposure.control):
            continue  # Nobody saw it, or it was cut from an earlier order: it had no shadow.
        elif exposure.left_out or at < overdue:
            result = ShadowResult(exposure.left_out or "lost")
        else:
            pending += 1
            continue
        if totals.count(at, ExposureDetail(result.dropped, exposure.control, result.cost)):
            pairs.add(query, read_ids(ids, TOP_DEPTH), result.top)
    report = totals.report()
    report.agreement = pairs.agreement()
    report.pending, report.dropped = pending, totals.left_out.total()
    return report


class _Checkpoint(NamedTuple):
    """The experiment's size at one time, for a point of its history."""

    time: float
    samples: int
    users: int
    searches: int


def _live_report(connection: Connection, totals: _Totals) -> ExperimentReport:
    version = totals.version
    metrics = UserMetrics(interleaved=version.mode == "interleave")
    checkpoints: list[_Checkpoint] = []
    spacing, latest = 1, 0.0
    for seq, grouped in groupby(with_feedback(connection, version.key), itemgetter(0)):
        rows = list(grouped)
        _, at, user, offset, arm, detail, ids, *_ = rows[0]
        exposure = _read_exposure(detail)
        if not (user or exposure.left_out or exposure.control or exposure.variant):
            exposure.left_out = "no_user"  # A page by `page_of`, which did not say whose it was.
        if not totals.count(at, exposure):
            continue
        actions = _actions(ids, rows) if ids else ()
        if version.mode == "split":
            # One who signs in between two pages may meet both arms.
            metrics.add_split(user + arm, arm == "variant", actions, later_page=offset > 0)
        else:
            metrics.add_interleaved(user or seq, exposure.teams, actions)
        latest = at
        if totals.samples % spacing == 0:
            checkpoints.append(_Checkpoint(at, totals.samples, metrics.users, metrics.searches))
            if len(checkpoints) == MAX_HISTORY_POINTS:
                checkpoints, spacing = checkpoints[1::2], 2 * spacing
    if totals.samples % spacing:
        checkpoints.append(_Checkpoint(latest, totals.samples, metrics.users, metrics.searches))

    report = totals.report()
    report.users, report.metric = metrics.users, version.metric
    if version.mode == "split":
        report.variant.users = metrics.variant_users
        report.control.users = metrics.users - metrics.variant_users
    report.metrics = {metric: to_effect(metrics.estimate(metric)) for metric in METRICS}
    report.verdict = report.metrics[version.metric].verdict
    report.history = [
        HistoryPoint(
            time=_utc(checkpoint.time),
            samples=checkpoint.samples,
            users=checkpoint.users,
            **dict(to_effect(metrics.estimate(version.metric, checkpoint.searches))),
        )
        for checkpoint in checkpoints
    ]
    return report


def _actions(ids: str, rows: list[Any]) -> Iterator[Action]:
    """Yield the events on the page's own items; others say nothing about the page."""
    page = read_ids(ids)
    for *_, item, kind, value in rows:
        if item in page:
            yield page.index(item), kind, value


def to_effect(estimate: Estimate) -> Effect:
    control, variant, radius = estimate
    difference = low = high = None
    verdict: Verdict = "undecided"
    if control is not None and variant is not None:
        difference = variant - control
        if radius is not None:
            low, high = difference - radius, difference + radius
            verdict = "variant" if low > 0 else "control" if high < 0 else "undecided"
    return Effect(
        control=control, variant=variant, difference=difference, low=low, high=high, verdict=verdict
    )


def _utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
