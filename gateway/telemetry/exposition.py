"""The workers' figures, merged and written in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from gateway.telemetry.board import Posting
from gateway.telemetry.metrics import BOUNDS_S, FAMILIES, Series

T = TypeVar("T")

_KINDS = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}
_BOUNDS = [*map(str, BOUNDS_S), "+Inf"]


def exposition(postings: Sequence[Posting], shared: Mapping[Series, float]) -> bytes:
    """`shared` are the gauges that belong to no worker."""
    return generate_latest(_Merged(postings, shared))


class _Merged(Collector):
    def __init__(self, postings: Sequence[Posting], shared: Mapping[Series, float]) -> None:
        counts = [posting.counts for posting in postings]
        gauges = [posting.gauges for posting in postings if posting.is_live]
        self._numbers = _by_name([*counts, *gauges, shared])
        self._histograms = _by_name(posting.histograms for posting in postings)

    def collect(self) -> Iterator[Metric]:
        for name, (kind, labels, meaning, merge) in FAMILIES.items():
            if kind == "histogram":
                histogram = HistogramMetricFamily(f"rerank_{name}", meaning, labels=labels.split())
                for values, rows in sorted(self._histograms[name].items()):
                    *counts, total = map(sum, zip(*rows, strict=True))
                    buckets = list(zip(_BOUNDS, accumulate(counts), strict=True))
                    histogram.add_metric(values, buckets, total)
                yield histogram
            else:
                family = _KINDS[kind](f"rerank_{name}", meaning, labels=labels.split())
                for values, numbers in sorted(self._numbers[name].items()):
                    family.add_metric(values, merge(numbers))
                yield family


def _by_name(figures: Iterable[Mapping[Series, T]]) -> dict[str, dict[Series, list[T]]]:
    found: dict[str, dict[Series, list[T]]] = defaultdict(lambda: defaultdict(list))
    for one in figures:
        for series, value in one.items():
            found[series[0]][series[1:]].append(value)
    return found
