"""A tenant's experiments and their periods: those in its policy, and those that were."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.report import EndedBy, Status
from gateway.reports.experiments.sums.periods import Period, read_periods
from gateway.storage.sql import storable
from gateway.storage.tables import experiment_periods


class Entry(NamedTuple):
    """One version of an experiment."""

    version: ExperimentVersion
    period: Period | None
    """None until it has had a request."""
    replaced_by: EndedBy | None = None
    """None for the version in the policy."""

    @property
    def ended_by(self) -> EndedBy | None:
        is_over = self.version.ends and self.version.ends <= time.time()
        return self.replaced_by or ("until" if is_over else None)

    @property
    def status(self) -> Status:
        is_early = self.version.starts and time.time() < self.version.starts
        return "ended" if self.ended_by else "scheduled" if is_early else "running"


def read_catalogue(
    connection: Connection,
    tenant: str,
    in_policy: Sequence[ExperimentVersion],
    name: str | None = None,
) -> dict[str, list[Entry]]:
    """By name, the versions of each experiment, or of one. The latest and the policy's go first."""
    columns = experiment_periods.c
    chosen = [columns.tenant == tenant, *([columns.name == storable(name)] if name else [])]
    periods = defaultdict(list)
    for period in sorted(read_periods(connection, *chosen), key=_last_used, reverse=True):
        periods[period.name].append(period)
    catalogue = {}
    for version in in_policy:
        if name in (None, version.name):
            own = periods.pop(version.name, [])
            current = _entry_for(version, own)
            taken = current.period and current.period.first_version
            earlier = _past([one for one in own if one.first_version != taken], "edit")
            catalogue[version.name] = [current, *earlier]
    for removed, own in periods.items():
        if entries := _past(own, "edit"):
            catalogue[removed] = [entries[0]._replace(replaced_by="removal"), *entries[1:]]
    return catalogue


def _last_used(period: Period) -> float:
    return period.state.last_at or period.state.began


def _entry_for(version: ExperimentVersion, periods: Iterable[Period]) -> Entry:
    fitting = [one for one in periods if one.shadow == (version.mode == "shadow")]
    for period in fitting:
        if version.digest == period.version:
            return Entry(version, period)
    for period in fitting:
        if period.may_continue_as(version):
            return Entry(version, period)
    # Where a model's folder cannot be read, take it to hold what was last served.
    served = fitting[0].state.settings if fitting else None
    if served and set(version.unread) & set(served.folders):
        return Entry(served, fitting[0])
    return Entry(version, None)


def _past(periods: Sequence[Period], replaced_by: EndedBy) -> list[Entry]:
    """What 0.1.0 logged may have a period of each kind. It is a shadow if that one has samples."""

    def likelihood(period: Period) -> tuple[bool, bool, bool]:
        return bool(period.state.settings), bool(period.state.last_at), period.shadow

    ranked = {one.first_version: one for one in sorted(periods, key=likelihood)}
    return [
        Entry(one.state.settings or _inferred(one), one, replaced_by)
        for one in periods
        if ranked[one.first_version] is one and (one.state.settings or one.state.last_at)
    ]


def _inferred(period: Period) -> ExperimentVersion:
    """As much of the settings as the log of 0.1.0 tells."""
    names = period.state.pipelines
    return ExperimentVersion(
        tenant=period.tenant,
        name=period.name,
        digest=period.version,
        mode="shadow" if period.shadow else "interleave" if "interleaved" in names else "split",
        control=names.get("control") or names.get("interleaved", "control"),
        variant=names.get("variant", "variant"),
    )
