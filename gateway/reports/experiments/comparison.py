"""Two pipelines side by side, with no shopper's word on them: their pages, speed and cost."""

import heapq
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.experiments.exposure import TOP_DEPTH, RunCost
from gateway.reports.experiments.report import Agreement, PipelineFigures, QueryDifference
from gateway.reports.models import Latency
from policies.request.search import normalised

MAX_DIFFERENCES = 10
HISTOGRAM_STEPS = 10


def average_overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """Average overlap: a difference at the top counts at every depth, and so weighs the most."""
    if one[:TOP_DEPTH] == other[:TOP_DEPTH]:
        return 1.0
    depths = range(1, min(max(len(one), len(other)), TOP_DEPTH) + 1)
    return sum(len({*one[:depth]} & {*other[:depth]}) / depth for depth in depths) / len(depths)


class _Runs:
    def __init__(self) -> None:
        self.latencies = array("d")
        self._cost_usd: float | None = 0.0

    def add(self, work: RunCost) -> None:
        self.latencies.append(work.latency_ms)
        if self._cost_usd is not None:
            self._cost_usd = None if work.cost_usd is None else self._cost_usd + work.cost_usd

    def cost_per_1k_usd(self) -> float | None:
        if self._cost_usd is None or not self.latencies:
            return None
        return round(1000 * self._cost_usd / len(self.latencies), 9)

    def latency(self) -> Latency | None:
        if not (ordered := sorted(self.latencies)):
            return None
        p50, p95, p99 = (ordered[int(share * len(ordered))] for share in (0.5, 0.95, 0.99))
        return Latency(mean=round(sum(ordered) / len(ordered), 2), p50=p50, p95=p95, p99=p99)


class PipelineTotals:
    """Everything that one pipeline ran."""

    def __init__(self) -> None:
        self._all, self._uncached = _Runs(), _Runs()
        self._failures = self._hits = self._misses = 0

    def add(self, work: RunCost) -> None:
        self._all.add(work)
        if not work.cache_hits:
            self._uncached.add(work)
        self._failures += work.degraded
        self._hits += work.cache_hits
        self._misses += work.cache_misses

    def side(self, pipeline: str) -> PipelineFigures:
        samples, documents = len(self._all.latencies), self._hits + self._misses
        return PipelineFigures(
            pipeline=pipeline,
            samples=samples,
            latency_ms=self._all.latency(),
            failure_rate=self._failures / samples if samples else None,
            cost_per_1k_usd=self._all.cost_per_1k_usd(),
            cache_hit_rate=self._hits / documents if documents else None,
            uncached_latency_ms=self._uncached.latency(),
            uncached_cost_per_1k_usd=self._uncached.cost_per_1k_usd(),
        )


@dataclass(slots=True)
class _Query:
    samples: int = 0
    overlaps: float = 0
    least: float = 1
    text: str = ""
    pages: tuple[str, str] = ("", "")
    """Ids joined by NULs, which no stored id holds. Lists would take several times the memory."""

    def order(self) -> tuple[float, int]:
        return self.overlaps / self.samples, -self.samples


class PagePairs:
    """The pages that two pipelines gave for the same requests."""

    def __init__(self) -> None:
        self._queries: dict[str, _Query] = {}
        self._histogram = [0] * HISTOGRAM_STEPS
        self._identical = self._same_first = 0

    def add(self, query: str, control: Sequence[str], variant: Sequence[str]) -> None:
        overlap = average_overlap(control, variant)
        self._histogram[min(int(overlap * HISTOGRAM_STEPS), HISTOGRAM_STEPS - 1)] += 1
        self._identical += overlap == 1
        self._same_first += control[:1] == variant[:1]
        seen = self._queries.setdefault(normalised(query), _Query())
        seen.samples += 1
        seen.overlaps += overlap
        if overlap < seen.least:
            seen.least, seen.text = overlap, query
            seen.pages = "\0".join(control[:TOP_DEPTH]), "\0".join(variant[:TOP_DEPTH])

    def agreement(self) -> Agreement | None:
        if not (pairs := sum(self._histogram)):
            return None
        differing = (seen for seen in self._queries.values() if seen.least < 1)
        worst = heapq.nsmallest(MAX_DIFFERENCES, differing, key=_Query.order)
        return Agreement(
            overlap=sum(seen.overlaps for seen in self._queries.values()) / pairs,
            identical_rate=self._identical / pairs,
            same_first_rate=self._same_first / pairs,
            histogram=self._histogram,
            differences=list(map(_difference, worst)),
        )


def _difference(seen: _Query) -> QueryDifference:
    control, variant = (page.split("\0") if page else [] for page in seen.pages)
    overlap = seen.overlaps / seen.samples
    return QueryDifference(
        query=seen.text, samples=seen.samples, overlap=overlap, control=control, variant=variant
    )
