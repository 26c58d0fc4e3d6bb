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
from gateway.reports.experiments.summary import caveats, summary
from gateway.reports.experiments.user_metrics import METRICS, Action, UserMetrics
from gateway.storage.experiment_reader import with_feedback, with_shadows
from gateway.storage.log_reader import read_ids

HISTORY_POINTS = 60
# A shadow run with no result after this long went down with its worker.
LOST_AFTER_S = 120

_read_note = msgspec.json.Decoder(ExposureDetail).decode
_read_result = msgspec.json.Decoder(ShadowResult).decode


def experiment_report(connection: Connection, version: ExperimentVersion) -> ExperimentReport:
    """Takes seconds for a million requests. A server calls it through `LongReports`."""
    tally = _Tally(version)
    report = (_shadow if version.mode == "shadow" else _live)(connection, version, tally)
    report.warnings = list(caveats(report, version, tally.stand_ins))
    report.summary = summary(report)
    return report


class _Tally:
    """What every mode counts."""

    def __init__(self, version: ExperimentVersion) -> None:
        self._trial = version
        self.control, self.variant = PipelineTotals(), PipelineTotals()
        self.left_out: Counter[Reason] = Counter()
        self.dropped_cost_usd = 0.0
        self.samples = self.stand_ins = 0
        self._first = self._last = 0.0

    def count(self, at: float, note: ExposureDetail) -> bool:
        """Whether the request is a sample."""
        if note.left_out:
            self.left_out[note.left_out] += 1
            self.dropped_cost_usd += (note.variant and note.variant.cost_usd) or 0
            return False
        self.samples += 1
        self.stand_ins += note.stand_in
        self._first, self._last = self._first or at, at
        if note.control:
            self.control.add(note.control)
        if note.variant:
            self.variant.add(note.variant)
        return True

    def report(self) -> ExperimentReport:
        version, now = self._trial, time.time()
        ended, scheduled = (
            version.ends and version.ends <= now,
            version.starts and now < version.starts,
        )
        return ExperimentReport(
            name=version.name,
            mode=version.mode,
            samples=self.samples,
            verdict="undecided",
            summary="",
            tenant=version.tenant,
            version=version.digest,
            status="ended" if ended else "scheduled" if scheduled else "running",
            first_at=_moment(self._first) if self.samples else None,
            last_at=_moment(self._last) if self.samples else None,
            control=self.control.side(version.control),
            variant=self.variant.side(version.variant),
            left_out=dict(self.left_out),
            dropped_cost_usd=round(self.dropped_cost_usd, 9),
        )


def _shadow(connection: Connection, version: ExperimentVersion, tally: _Tally) -> ExperimentReport:
    pairs, pending, overdue = PagePairs(), 0, time.time() - LOST_AFTER_S
    for at, query, ids, detail, stored in with_shadows(connection, version.key):
        note = _read_note(detail)
        if stored is not None:
            result = _read_result(stored)
        elif note.left_out == "not_shown" or not (note.left_out or note.control):
            continue  # Nobody saw it, or it was cut from an earlier order: it had no shadow.
        elif note.left_out or at < overdue:
            result = ShadowResult(note.left_out or "lost")
        else:
            pending += 1
            continue
        if tally.count(at, ExposureDetail(result.dropped, note.control, result.cost)):
            pairs.add(query, read_ids(ids, TOP_DEPTH), result.top)
    report = tally.report()
    report.agreement = pairs.agreement()
    report.pending, report.dropped = pending, tally.left_out.total()
    return report


class _Mark(NamedTuple):
    """How far the experiment had come at one time."""

    time: float
    samples: int
    users: int
    searches: int


def _live(connection: Connection, version: ExperimentVersion, tally: _Tally) -> ExperimentReport:
    card = UserMetrics(interleaved=version.mode == "interleave")
    marks: list[_Mark] = []
    spacing, latest = 1, 0.0
    for seq, grouped in groupby(with_feedback(connection, version.key), itemgetter(0)):
        rows = list(grouped)
        _, at, user, offset, arm, detail, ids, *_ = rows[0]
        note = _read_note(detail)
        if not (user or note.left_out or note.control or note.variant):
            note.left_out = "no_user"  # A page by `page_of`, which did not say whose it was.
        if not tally.count(at, note):
            continue
        actions = _actions(ids, rows) if ids else ()
        if version.mode == "split":
            # One who signs in between two pages may meet both arms.
            card.add_split(user + arm, arm == "variant", actions, later_page=offset > 0)
        else:
            card.add_interleaved(user or seq, note.teams, actions)
        latest = at
        if tally.samples % spacing == 0:
            marks.append(_Mark(at, tally.samples, card.users, card.searches))
            if len(marks) == HISTORY_POINTS:
                marks, spacing = marks[1::2], 2 * spacing
    if tally.samples % spacing:
        marks.append(_Mark(latest, tally.samples, card.users, card.searches))

    report = tally.report()
    report.users, report.metric = card.users, version.metric
    if version.mode == "split":
        report.variant.users = card.variant_users
        report.control.users = card.users - card.variant_users
    report.metrics = {metric: to_effect(card.estimate(metric)) for metric in METRICS}
    report.verdict = report.metrics[version.metric].verdict
    report.history = [
        HistoryPoint(
            time=_moment(mark.time),
            samples=mark.samples,
            users=mark.users,
            **dict(to_effect(card.estimate(version.metric, mark.searches))),
        )
        for mark in marks
    ]
    return report


def _actions(ids: str, rows: list[Any]) -> Iterator[Action]:
    """Events on items that the page did not hold say nothing about it."""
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


def _moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
