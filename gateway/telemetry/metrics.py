"""The Prometheus metrics. Several workers share them through prometheus_client's multiprocess mode.

Label values come from the configuration or the code, never from a request.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import prometheus_client as prometheus
from prometheus_client import multiprocess, values

from policies.run.response import Meta
from providers.billing.limits import Charge

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10)
FOLDER_PREFIX = "rerank-gateway-metrics-"
ABANDONED_AFTER_S = 60.0

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]


@contextmanager
def shared_folder() -> Iterator[Path]:
    """Make a folder for a server's workers, and remove any that killed servers left behind."""
    for folder in Path(gettempdir()).glob(f"{FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder)
    with TemporaryDirectory(prefix=FOLDER_PREFIX) as name:
        yield Path(name)


class Metrics:
    """Counts in memory or, given the workers' shared folder, in memory-mapped files there."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.reset()

    def reset(self) -> None:
        """Create every metric anew."""
        # The library would choose its mode at import, before the number of workers is known.
        values.ValueClass = values.MutexValue
        if self.folder:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(self.folder)
            values.ValueClass = values.MultiProcessValue()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus.CollectorRegistry()
        counter = partial(prometheus.Counter, namespace="rerank", registry=registry)
        histogram = partial(
            prometheus.Histogram, namespace="rerank", registry=registry, buckets=BUCKETS_S
        )
        gauge = partial(
            prometheus.Gauge, namespace="rerank", registry=registry, multiprocess_mode="livesum"
        )
        highest = partial(gauge, multiprocess_mode="livemax")
        lowest = partial(gauge, multiprocess_mode="livemin")

        pipeline, provider = ["tenant", "pipeline"], ["tenant", "provider"]
        self._requests = counter("requests", "HTTP requests.", [*pipeline, "route", "status"])
        self._request_s = histogram("request_seconds", "Time to answer.", [*pipeline, "route"])
        self.shed = counter("shed", "Requests refused because of overload.", ["tenant"])
        self._rankings = counter("rankings", "Requests that were ranked.", pipeline)
        self._degraded = counter("degraded", "Rankings that were degraded.", pipeline)
        self._hits = counter("cache_hits", "Documents scored from the cache.", pipeline)
        self._misses = counter("cache_misses", "Documents sent to a provider.", pipeline)
        self._warnings = counter("warnings", "Warnings in answers.", ["tenant", "code"])
        self._attempts = counter("attempts", "Attempts for live requests.", [*provider, "outcome"])
        self._attempt_s = histogram("attempt_seconds", "Time of attempts.", ["provider", "outcome"])
        self._cost = counter("cost_usd", "Known cost, background work included.", provider)
        self._unpriced = counter("unpriced_calls", "Calls of unknown cost.", provider)
        self.breaker_open = highest("breaker_open", "1 if open in any worker.", ["provider"])
        self.ready = lowest("provider_ready", "1 if started in every worker.", ["provider"])
        self.log_queued = gauge("request_log_queued", "Log entries that wait to be written.")
        self.log_dropped = counter("request_log_dropped", "Log entries that were lost.")
        self.captures_dropped = counter("request_log_dropped_captures", "Captures that were lost.")
        self.config_mistakes = highest("config_mistakes", "Mistakes in edits that were refused.")
        self.loop_lag = histogram("event_loop_lag_seconds", "How late a timer fired.")
        self.tasks = gauge("tasks", "Tasks on the event loops.")
        self.workers = gauge("workers", "Workers that are running.")
        # `labels` checks its arguments at every call, which costs more than the count itself.
        self._series = cache(lambda metric, *labels: metric.labels(*labels))

    def count_request(
        self, tenant: str, pipeline: str, route: str, status: int, seconds: float
    ) -> None:
        self._series(self._requests, tenant, pipeline, route, status).inc()
        self._series(self._request_s, tenant, pipeline, route).observe(seconds)

    def count_ranking(self, meta: Meta) -> None:
        series, tenant, pipeline = self._series, meta.tenant, meta.pipeline
        series(self._rankings, tenant, pipeline).inc()
        series(self._degraded, tenant, pipeline).inc(meta.degraded)
        series(self._hits, tenant, pipeline).inc(meta.cache.hits)
        series(self._misses, tenant, pipeline).inc(meta.cache.misses)
        for warning in meta.warnings:
            series(self._warnings, tenant, warning.code).inc()
        for one in meta.attempts:
            series(self._attempts, tenant, one.provider, one.outcome).inc()
            series(self._attempt_s, one.provider, one.outcome).observe(one.latency_ms / 1000)

    def count_charge(self, charge: Charge) -> None:
        if charge.cost_usd is None:
            self._series(self._unpriced, charge.tenant, charge.provider).inc()
        else:
            self._series(self._cost, charge.tenant, charge.provider).inc(max(charge.cost_usd, 0))

    def collect(self) -> list[prometheus.Metric]:
        """Read the metrics of all workers. A dead worker's counts stay, and its gauges go."""
        if not self.folder:
            return list(self.registry.collect())
        for file in self.folder.glob("gauge_livesum_*.db"):
            try:
                os.kill(pid := int(file.stem.rpartition("_")[2]), 0)
            except OSError:
                with suppress(FileNotFoundError):  # Another worker's scrape was quicker.
                    multiprocess.mark_process_dead(pid, self.folder)  # type: ignore[no-untyped-call]
        # Always in one order, since a sum that is rounded differently could look like a reset.
        files = sorted(self.folder.glob("*.db"))
        return list(multiprocess.MultiProcessCollector.merge(files))  # type: ignore[no-untyped-call]

    def touch_files(self) -> bool:
        """Mark the folder as in use, so that nothing cleans it up. False if our files are gone."""
        if not self.folder:
            return True
        with suppress(FileNotFoundError):
            for path in (self.folder, *self.folder.glob("*.db")):
                os.utime(path)
        return (self.folder / f"counter_{os.getpid()}.db").exists()
