"""Routes each change of the log to the sums of its experiment's period."""

import msgspec

from gateway.experiments.exposure import ExposureDetail
from gateway.reports.experiments.sums.counts import Counts
from gateway.reports.experiments.sums.live import Sample, add_samples
from gateway.reports.experiments.sums.periods import Period, Periods
from gateway.reports.experiments.sums.segments import Segments
from gateway.reports.experiments.sums.shadows import ShadowSums
from gateway.storage.aggregates.batch import Batch
from gateway.storage.aggregates.changes import Change
from gateway.storage.log_entries import LoggedExposure
from gateway.storage.log_reader import LoggedRequest

_Enrolled = tuple[Change, LoggedRequest, LoggedExposure, ExposureDetail]


def aggregate_experiments(batch: Batch) -> None:
    enrolled = [
        (change, search, exposure, msgspec.convert(exposure.detail or (), ExposureDetail))
        for change in batch.changes
        if (search := change.after or change.before)
        and (exposure := search.experiment)
        and not search.imported
    ]
    if enrolled:
        _Additions(batch, enrolled).write()


class _Additions:
    def __init__(self, batch: Batch, enrolled: list[_Enrolled]) -> None:
        self._batch = batch
        versions = {exposure.version for _, _, exposure, _ in enrolled}
        versions |= {one[3].settings.released_digest for one in enrolled if one[3].settings}
        self._periods = Periods(batch, {search.tenant for _, search, _, _ in enrolled}, versions)
        self._segments = Segments(batch, self._periods.ids)
        self._counts = Counts()
        self._shadows = ShadowSums(self._periods, self._counts)
        self._samples: list[Sample] = []
        for one in enrolled:
            self._add(*one)

    def _add(
        self,
        change: Change,
        search: LoggedRequest,
        exposure: LoggedExposure,
        detail: ExposureDetail,
    ) -> None:
        """0.1.0 logged a shadow's request like a split's control. Such a request goes to a period
        of each kind until a shadow's result tells them apart, and the report reads the right one.
        """
        before, after = change
        key = search.tenant, exposure.name, exposure.version
        settings = None if before else detail.settings
        if detail.shadow or (detail.shadow is None and exposure.arm in ("control", "")):
            if not (before and after and before.shadow == after.shadow):
                period = self._periods.find((*key, True), search.time, settings)
                self._add_shadowed(period, change, search, detail)
            if detail.shadow:
                return
            change = Change(*(one if one and one.shadow is None else None for one in change))
        if any(change):
            period = self._periods.find((*key, False), search.time, settings)
            self._add_live(period, change, search, exposure.arm, detail)

    def _add_shadowed(
        self, period: Period, change: Change, search: LoggedRequest, detail: ExposureDetail
    ) -> None:
        period.state.pipelines.setdefault("control", search.pipeline)
        for side, sign in zip(change, (-1, 1), strict=True):
            if side:
                has_result = side.shadow is not None
                segments = self._segments.of(period, side, detail, sign) if has_result else ()
                self._shadows.add(period, side, detail, segments, sign)

    def _add_live(
        self,
        period: Period,
        change: Change,
        search: LoggedRequest,
        arm: str,
        detail: ExposureDetail,
    ) -> None:
        if not (search.shopper or detail.left_out or detail.control or detail.variant):
            detail.left_out = "no_user"  # A page by `page_of`, which did not say whose it was.
        if sign := (change.after is not None) - (change.before is not None):
            self._counts.add_exposure(period.id, detail, sign)
        if detail.left_out:
            return
        step = period.step_at(search.time)
        if sign > 0:
            self._periods.note_sample(period, step, search.time)
            if not detail.stand_in:
                period.state.pipelines.setdefault(arm, search.pipeline)
        segments = self._segments.of(period, search, detail, sign)
        self._samples.append(Sample(change, search, period, arm, detail.teams, step, segments))

    def write(self) -> None:
        batch = self._batch
        if self._samples:
            add_samples(batch, self._samples)
        self._shadows.write(batch)
        self._counts.write(batch)
        self._segments.write()
        self._periods.write()
