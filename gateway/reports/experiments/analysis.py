"""Works out an experiment's report from its sums."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import get_args

from sqlalchemy import Connection

from gateway.experiments.exposure import Reason
from gateway.experiments.version import ExperimentVersion
from gateway.reports.breakdowns import dimension_named
from gateway.reports.experiments.catalogue import Entry, read_catalogue
from gateway.reports.experiments.figures import (
    agreement,
    pipeline_figures,
    shadow_group,
    to_effect,
)
from gateway.reports.experiments.outlook import Pace, next_step, outlook
from gateway.reports.experiments.report import (
    ExperimentList,
    ExperimentReport,
    ExperimentSummary,
    Group,
    HistoryPoint,
    PeriodSummary,
    RevenueCap,
)
from gateway.reports.experiments.statistics import ALPHA
from gateway.reports.experiments.summary import notes, report_warnings, summary, units
from gateway.reports.experiments.sums import periods
from gateway.reports.experiments.sums.outcomes import METRICS
from gateway.reports.experiments.sums.reader import PeriodReader
from gateway.reports.experiments.sums.users import EVERYONE
from gateway.storage.aggregates.cursor import read_progress
from policies.config.references import unknown

MAX_PERIODS = 100
"""That a report lists. Earlier ones can still be asked for by their version."""


class UnknownExperiment(LookupError):
    """Its message names what there is."""


def list_experiments(
    connection: Connection, tenant: str, in_policy: Sequence[ExperimentVersion]
) -> ExperimentList:
    experiments = [
        ExperimentSummary(name=name, periods=len(entries), **dict(_brief(connection, entries[0])))
        for name, entries in read_catalogue(connection, tenant, in_policy).items()
    ]
    return ExperimentList(tenant=tenant, experiments=experiments)


def experiment_report(
    connection: Connection,
    tenant: str,
    name: str,
    in_policy: Sequence[ExperimentVersion],
    version: str | None = None,
    by: str | None = None,
) -> ExperimentReport:
    """Report on an experiment's latest period, or on that of `version`."""
    if not (entries := read_catalogue(connection, tenant, in_policy, name).get(name)):
        known = read_catalogue(connection, tenant, in_policy)
        raise UnknownExperiment(unknown("experiment", name, known))
    by_version = {one.period.first_version: one for one in entries if one.period}
    by_version |= {one.version.digest: one for one in reversed(entries)}
    if version and version not in by_version:
        raise UnknownExperiment(unknown("version", version, by_version))
    entry = by_version[version] if version else entries[0]

    reader = _reader(connection, entry)
    counts = reader.counts()
    totals = counts[EVERYONE]
    report = ExperimentReport(
        **dict(_brief(connection, entry)),
        name=name,
        summary="",
        tenant=tenant,
        control=pipeline_figures(entry.version.control, reader.runs(0)),
        variant=pipeline_figures(entry.version.variant, reader.runs(1)),
        dropped_cost_usd=abs(round(totals["dropped_cost"], 9)),
        left_out={why: int(n) for why in get_args(Reason) if (n := totals[f"left_out {why}"])},
        periods=[_brief(connection, one) for one in entries[:MAX_PERIODS]],
        by=dimension_named(by) if by else None,
    )
    segments = reader.segments()
    report.dimensions = sorted({dimension for dimension, _ in segments.values()})
    values = {number: value for number, (of, value) in segments.items() if of == report.by}
    pace = Pace.of(report.first_at.timestamp(), reader.traffic()) if report.first_at else Pace()
    if report.mode == "shadow":
        _add_shadow(report, entry, reader, totals)
        report.groups = [shadow_group(value, counts[number]) for number, value in values.items()]
    else:
        _add_live(report, entry.version, reader, pace)
        # Bonferroni's correction, over every group that could be asked for.
        alpha = ALPHA / max(len(segments), 1)
        report.groups = [_group(report, reader, *one, alpha) for one in values.items()]
    counted = (group for group in report.groups if group.samples)
    report.groups = sorted(counted, key=lambda group: (-group.samples, group.value))

    stand_ins, backlog = int(totals["stand_ins"]), read_progress(connection).backlog
    report.warnings = list(report_warnings(report, entry.version, stand_ins, backlog))
    report.notes, report.next_step = list(notes(report)), next_step(report, pace)
    report.summary = summary(report)
    return report


def _reader(connection: Connection, entry: Entry) -> PeriodReader:
    return PeriodReader(connection, entry.period.id if entry.period else 0)


def _brief(connection: Connection, entry: Entry) -> PeriodSummary:
    version, reader = entry.version, _reader(connection, entry)
    brief = PeriodSummary(
        version=version.digest, mode=version.mode, status=entry.status, ended_by=entry.ended_by
    )
    if version.mode == "shadow":
        brief.samples = int(reader.counts()[EVERYONE]["samples"])
    else:
        sums, interleaved = reader.users(), version.mode == "interleave"
        estimate = sums.estimate(version.metric, sums.cap(), interleaved=interleaved)
        brief.samples, brief.users, brief.metric = sums.samples, sum(sums.users), version.metric
        brief.verdict = to_effect(estimate).verdict
    if entry.period and brief.samples:
        state = entry.period.state
        brief.first_at, brief.last_at = _utc(state.first_at or 0), _utc(state.last_at or 0)
    return brief


def _add_shadow(
    report: ExperimentReport, entry: Entry, reader: PeriodReader, totals: Counter[str]
) -> None:
    overdue = time.time() - periods.LOST_AFTER_S
    waiting = entry.period.state.waiting if entry.period else {}
    report.pending = max(sum(runs for second, runs in waiting.items() if second > overdue), 0)
    if (lost := int(totals["no_result"]) - report.pending) > 0:
        report.left_out["lost"] = report.left_out.get("lost", 0) + lost
    report.dropped = sum(report.left_out.values())
    report.agreement = agreement(totals, reader)


def _add_live(
    report: ExperimentReport, version: ExperimentVersion, reader: PeriodReader, pace: Pace
) -> None:
    sums, interleaved = reader.users(), version.mode == "interleave"
    cap = sums.cap()
    estimates = {one: sums.estimate(one, cap, interleaved=interleaved) for one in METRICS}
    report.metrics = {metric: to_effect(estimate) for metric, estimate in estimates.items()}
    report.units = units(version.mode)
    # Set again from this one read, so that they agree although a batch may have come in between.
    report.samples, report.users = sums.samples, sum(sums.users)
    report.verdict = report.metrics[version.metric].verdict
    if not interleaved:
        report.control.users, report.variant.users = sums.users
        if capped := sums.users_above(cap):
            uncapped = sums.estimate("revenue", None, interleaved=False)
            report.revenue_cap = RevenueCap(
                value=cap.revenue, users=capped, control=uncapped.control, variant=uncapped.variant
            )
    report.history = [
        HistoryPoint(
            time=_utc(at),
            samples=so_far.samples,
            users=sum(so_far.users),
            **dict(to_effect(so_far.estimate(version.metric, cap, interleaved=interleaved))),
        )
        for at, so_far in reader.history(cap)
    ]
    if (p_value := estimates[version.metric].p_value()) is not None:
        report.confidence = round(1 - p_value, 6)
    report.outlook = outlook(report, estimates[version.metric], pace)


def _group(
    report: ExperimentReport, reader: PeriodReader, segment: int, value: str, alpha: float
) -> Group:
    """Each group has its own cap on revenue, since a locale may have its own currency."""
    sums, interleaved = reader.users(segment), report.mode == "interleave"
    cap = sums.cap()
    metrics = {
        metric: to_effect(sums.estimate(metric, cap, interleaved=interleaved, alpha=alpha))
        for metric in METRICS
    }
    return Group(
        value=value,
        samples=sums.samples,
        users=sum(sums.users),
        verdict=metrics[report.metric or "clicks"].verdict,
        metrics=metrics,
        capped_users=0 if interleaved else sums.users_above(cap),
    )


def _utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
