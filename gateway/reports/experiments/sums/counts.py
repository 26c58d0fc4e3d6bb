"""The sums that need no memory of a user: pipelines' runs, and plain counts."""

from collections import defaultdict
from math import log

from gateway.experiments.exposure import ExposureDetail, RunCost
from gateway.reports.experiments.sums.users import EVERYONE
from gateway.storage.aggregates.batch import Batch
from gateway.storage.tables import RUN_SUMS, experiment_counts, experiment_runs

LATENCY_BANDS = 50
"""For each factor of e, so that a band is 2% wide."""


class Counts:
    """One batch's additions. `sign` is -1 to take something back."""

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[int, int, str], float] = defaultdict(float)
        self._runs: dict[tuple[int, int, int, int], list[float]] = {}

    def add(self, period: int, name: str, amount: float, segment: int = EVERYONE) -> None:
        self._counts[period, segment, name] += amount

    def add_exposure(self, period: int, detail: ExposureDetail, sign: int) -> None:
        if detail.left_out:
            self.add(period, f"left_out {detail.left_out}", sign)
            if detail.variant and detail.variant.cost_usd:
                self.add(period, "dropped_cost", sign * detail.variant.cost_usd)
            return
        if detail.stand_in:
            self.add(period, "stand_ins", sign)
        if detail.control:
            self._add_run(period, 0, detail.control, sign)
        if detail.variant:
            self._add_run(period, 1, detail.variant, sign)

    def _add_run(self, period: int, arm: int, run: RunCost, sign: int) -> None:
        band = int(LATENCY_BANDS * log(1 + 100 * max(run.latency_ms, 0)))
        key = period, arm, int(run.cache_hits > 0), band
        sums = self._runs.get(key) or self._runs.setdefault(key, [0] * len(RUN_SUMS))
        sums[0] += sign
        sums[1] += sign * run.latency_ms
        sums[2] += sign * (run.cost_usd or 0)
        sums[3] += sign * (run.cost_usd is None)
        sums[4] += sign * run.degraded
        sums[5] += sign * run.abandoned
        sums[6] += sign * run.cache_hits
        sums[7] += sign * run.cache_misses

    def write(self, batch: Batch) -> None:
        for table, rows in (
            (experiment_counts, [(*key, total) for key, total in self._counts.items() if total]),
            (experiment_runs, [(*key, *sums) for key, sums in self._runs.items()]),
        ):
            names = table.c.keys()
            batch.add(table, [dict(zip(names, row, strict=True)) for row in rows])
