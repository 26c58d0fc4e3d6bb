"""Turns estimates and stored sums into the parts of a report."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from gateway.reports.experiments.comparison import HISTOGRAM_STEPS, MAX_DIFFERENCES
from gateway.reports.experiments.report import (
    Agreement,
    Effect,
    Group,
    PipelineFigures,
    QueryDifference,
    Verdict,
)
from gateway.reports.experiments.statistics import Estimate
from gateway.reports.experiments.sums.moments import Rows
from gateway.reports.experiments.sums.reader import PeriodReader
from gateway.reports.experiments.sums.shadows import WHOLE
from gateway.reports.models import Latency


def to_effect(estimate: Estimate) -> Effect:
    control, variant, difference = estimate.control, estimate.variant, estimate.difference
    low = high = None
    verdict: Verdict = "undecided"
    if difference is not None and (radius := estimate.radius()) is not None:
        low, high = difference - radius, difference + radius
        verdict = "variant" if low > 0 else "control" if high < 0 else "undecided"
    return Effect(
        control=control, variant=variant, difference=difference, low=low, high=high, verdict=verdict
    )


def pipeline_figures(pipeline: str, runs: Mapping[str, Rows]) -> PipelineFigures:
    total = {name: float(column.sum()) for name, column in runs.items()}
    if not (samples := int(total["runs"])):
        return PipelineFigures(pipeline=pipeline)
    uncached = {name: column[runs["cached"] == 0] for name, column in runs.items()}
    documents = total["hits"] + total["misses"]
    return PipelineFigures(
        pipeline=pipeline,
        samples=samples,
        latency_ms=_latency(runs),
        failure_rate=total["degraded"] / samples,
        abandoned=int(total["abandoned"]),
        cost_per_1k_usd=_per_thousand(runs),
        cache_hit_rate=total["hits"] / documents if documents else None,
        uncached_latency_ms=_latency(uncached),
        uncached_cost_per_1k_usd=_per_thousand(uncached),
    )


def _latency(runs: Mapping[str, Rows]) -> Latency | None:
    """A percentile is the mean of the band that holds its rank."""
    if not (samples := runs["runs"].sum()):
        return None
    _, bands = np.unique(runs["band"], return_inverse=True)
    counts, sums = (np.bincount(bands, runs[name]) for name in ("runs", "latency_ms"))
    ranks = [int(share * samples) for share in (0.5, 0.95, 0.99)]
    p50, p95, p99 = (sums / counts)[np.searchsorted(counts.cumsum(), ranks, "right")].round(2)
    return Latency(mean=round(sums.sum() / samples, 2), p50=p50, p95=p95, p99=p99)


def _per_thousand(runs: Mapping[str, Rows]) -> float | None:
    samples = runs["runs"].sum()
    is_known = samples and not runs["unpriced"].sum()
    return abs(round(1000 * float(runs["cost"].sum() / samples), 9)) if is_known else None


def agreement(counts: Counter[str], reader: PeriodReader) -> Agreement | None:
    if not (samples := counts["samples"]):
        return None
    return Agreement(
        overlap=1 - counts["distances"] / samples / WHOLE,
        identical_rate=counts["identical"] / samples,
        same_first_rate=counts["same_first"] / samples,
        histogram=[int(counts[f"overlap {step}"]) for step in range(HISTOGRAM_STEPS)],
        differences=[
            QueryDifference(
                query=one.text,
                samples=one.samples,
                overlap=1 - one.distances / one.samples / WHOLE,
                control=one.control,
                variant=one.variant,
            )
            for one in reader.most_different(MAX_DIFFERENCES)
        ],
    )


def shadow_group(value: str, counts: Counter[str]) -> Group:
    if not (samples := int(counts["samples"])):
        return Group(value=value, samples=0)
    overlap, identical = 1 - counts["distances"] / samples / WHOLE, counts["identical"] / samples
    return Group(value=value, samples=samples, overlap=overlap, identical_rate=identical)
