"""Compares two pipelines' pages, latency and cost, for shadows and replays."""

import heapq
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gateway.experiments.exposure import TOP_DEPTH, RunCost
from gateway.reports.experiments.report import Agreement, PipelineFigures, QueryDifference
from gateway.reports.models import Latency
from policies.request.search import normalised

MAX_DIFFERENCES = 10
HISTOGRAM_STEPS = 10


def average_overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """Average the share of common items over depths 1 to 10, so that the top weighs the most."""
    if one[:TOP_DEPTH] == other[:TOP_DEPTH]:
        return 1.0
    depths = range(1, min(max(len(one), len(other)), TOP_DEPTH) + 1)
    return sum(len({*one[:depth]} & {*other[:depth]}) / depth for depth in depths) / len(depths)


def histogram_step(overlap: float) -> int:
    return min(int(overlap * HISTOGRAM_STEPS), HISTOGRAM_STEPS - 1)


class PipelineTotals:
    """Adds up the latency, cost and failures of one pipeline's runs."""

    def __init__(self) -> None:
        self._latencies, self._costs = array("d"), array("d")  # An unknown cost is NaN.
        self._uncached = array("b")
        self._failures = self._abandoned = self._hits = self._misses = 0

    def add(self, run: RunCost) -> None:
        self._latencies.append(run.latency_ms)
        self._costs.append(np.nan if run.cost_usd is None else run.cost_usd)
        self._uncached.append(not run.cache_hits)
        self._failures += run.degraded
        self._abandoned += run.abandoned
        self._hits += run.cache_hits
        self._misses += run.cache_misses

    def figures(self, pipeline: str) -> PipelineFigures:
        latencies, costs = np.array(self._latencies), np.array(self._costs)
        uncached = np.array(self._uncached, bool)
        samples, documents = len(latencies), self._hits + self._misses
        return PipelineFigures(
            pipeline=pipeline,
            samples=samples,
            latency_ms=Latency.by_nearest_rank(latencies) if samples else None,
            failure_rate=self._failures / samples if samples else None,
            abandoned=self._abandoned,
            cost_per_1k_usd=_per_thousand(costs),
            cache_hit_rate=self._hits / documents if documents else None,
            uncached_latency_ms=Latency.by_nearest_rank(latencies[uncached])
            if uncached.any()
            else None,
            uncached_cost_per_1k_usd=_per_thousand(costs[uncached]),
        )


def _per_thousand(costs: NDArray[np.float64]) -> float | None:
    return (
        round(1000 * float(costs.mean()), 9) if costs.size and not np.isnan(costs).any() else None
    )


@dataclass(slots=True)
class _QueryOverlap:
    samples: int = 0
    overlap_sum: float = 0
    min_overlap: float = 1
    text: str = ""
    pages: tuple[str, str] = ("", "")
    """Ids joined by NULs, which no stored id holds. Lists would take several times the memory."""

    def order(self) -> tuple[float, int]:
        return self.overlap_sum / self.samples, -self.samples


class PagePairs:
    """The pages that two pipelines gave for the same requests."""

    def __init__(self) -> None:
        self._queries: dict[str, _QueryOverlap] = {}
        self._histogram = [0] * HISTOGRAM_STEPS
        self._identical = self._same_first = 0

    def add(self, query: str, control: Sequence[str], variant: Sequence[str]) -> None:
        overlap = average_overlap(control, variant)
        self._histogram[histogram_step(overlap)] += 1
        self._identical += overlap == 1
        self._same_first += control[:1] == variant[:1]
        seen = self._queries.setdefault(normalised(query), _QueryOverlap())
        seen.samples += 1
        seen.overlap_sum += overlap
        if overlap < seen.min_overlap:
            seen.min_overlap, seen.text = overlap, query
            seen.pages = "\0".join(control[:TOP_DEPTH]), "\0".join(variant[:TOP_DEPTH])

    def agreement(self) -> Agreement | None:
        if not (pairs := sum(self._histogram)):
            return None
        differing = (seen for seen in self._queries.values() if seen.min_overlap < 1)
        worst = heapq.nsmallest(MAX_DIFFERENCES, differing, key=_QueryOverlap.order)
        return Agreement(
            overlap=sum(seen.overlap_sum for seen in self._queries.values()) / pairs,
            identical_rate=self._identical / pairs,
            same_first_rate=self._same_first / pairs,
            histogram=self._histogram,
            differences=list(map(_difference, worst)),
        )


def _difference(seen: _QueryOverlap) -> QueryDifference:
    control, variant = (page.split("\0") if page else [] for page in seen.pages)
    overlap = seen.overlap_sum / seen.samples
    return QueryDifference(
        query=seen.text, samples=seen.samples, overlap=overlap, control=control, variant=variant
    )
