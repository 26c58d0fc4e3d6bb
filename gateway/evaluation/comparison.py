"""Pipelines side by side on the same queries: relevance, latency and cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from gateway.datasets.judgments import JudgedQuery
from gateway.evaluation.runner import QueryResult
from gateway.evaluation.segments import SEGMENTS, assign_segments
from gateway.evaluation.significance import TIE, PairedTest, holm_correct, paired_test
from gateway.reports.measures import Measures, mean_measures, measure
from providers.billing.pricing import total_cost

EXAMPLES = 3


class Comparison:
    def __init__(
        self,
        queries: Sequence[JudgedQuery],
        trials: Mapping[str, Sequence[QueryResult]],
        k: int,
        relevant_from: float | None = None,
    ) -> None:
        self.queries, self.k = queries, k
        self.baseline = "(input)" if "input" in trials else "input"
        as_sent = [QueryResult(query.request.candidates) for query in queries]
        self.trials = {self.baseline: as_sent, **trials}
        self.measures = {
            name: [
                measure(query.labels_of(trial.ranking), query.ideal_labels, k, relevant_from)
                for query, trial in zip(queries, its_trials, strict=True)
            ]
            for name, its_trials in self.trials.items()
            if not all(trial.fault for trial in its_trials)
        }
        """For the pipelines that ran in full at least once."""
        self.counted = [
            at
            for at in range(len(queries))
            if not any(self.trials[name][at].fault for name in self.measures)
        ]
        """The positions of the queries that none of those degraded on."""
        frequencies = [query.frequency or 0.0 for query in queries]
        self.segments = assign_segments(frequencies) if any(frequencies) else []
        self.differences = self._differences()

    def mean(self, name: str) -> Measures | None:
        if name not in self.measures or not self.counted:
            return None
        return mean_measures([self.measures[name][at] for at in self.counted])

    def summary(self) -> dict[str, Any]:
        """What `eval --json` prints."""
        return {
            "k": self.k,
            "queries": len(self.queries),
            "counted": len(self.counted),
            "without_relevant": sum(not any(self.queries[at].ideal_labels) for at in self.counted),
            "pipelines": list(map(self._pipeline, self.trials)),
            "comparisons": [
                {
                    "pipeline": name,
                    "baseline": baseline,
                    "verdict": difference.verdict,
                    **asdict(difference),
                    "worst_losses": self._worst_losses(name, baseline),
                }
                for (name, baseline), difference in self.differences.items()
            ],
        }

    def _ndcg(self, name: str) -> list[float]:
        return [self.measures[name][at].ndcg for at in self.counted]

    def _differences(self) -> dict[tuple[str, str], PairedTest]:
        """Each pipeline against input order, and each later one against the first."""
        names = list(self.measures) if self.counted else []
        found = {
            (name, baseline): paired_test(self._ndcg(name), self._ndcg(baseline))
            for position, baseline in enumerate(names[:2])
            for name in names[position + 1 :]
        }
        for baseline in names[:2]:
            holm_correct([one for (_, against), one in found.items() if against == baseline])
        return found

    def _pipeline(self, name: str) -> dict[str, Any]:
        trials, mean = self.trials[name], self.mean(name)
        cost = total_cost([trial.cost_usd for trial in trials])
        faults = Counter(trial.fault for trial in trials if trial.fault)
        # Degraded queries count here: a timeout is the latency that shoppers would have had.
        latencies = np.percentile([trial.latency_ms for trial in trials], [50, 95, 99]).round(2)
        return {
            "name": name,
            **(mean._asdict() if mean else dict.fromkeys(Measures._fields)),
            "latency_ms": dict(zip(("p50", "p95", "p99"), latencies.tolist(), strict=True)),
            "cost_usd": cost,
            "cost_per_1k_usd": cost and round(cost * 1000 / len(trials), 6),
            "degraded": faults.total(),
            "faults": dict(faults.most_common()),
            "warnings": dict(Counter(one for t in trials for one in t.warnings).most_common()),
            "segments": self._by_segment(name) if mean and self.segments else {},
        }

    def _by_segment(self, name: str) -> dict[str, dict[str, float]]:
        members: dict[str, list[float]] = {segment: [] for segment in SEGMENTS}
        for at, value in zip(self.counted, self._ndcg(name), strict=True):
            members[self.segments[at]].append(value)
        return {
            segment: {"queries": len(values), "ndcg": fmean(values)}
            for segment, values in members.items()
            if values
        }

    def _worst_losses(self, name: str, baseline: str) -> list[dict[str, Any]]:
        changes = np.subtract(self._ndcg(name), self._ndcg(baseline)).tolist()
        return [
            {"id": self.queries[at].id, "query": self.queries[at].request.query, "change": change}
            for change, at in sorted(zip(changes, self.counted, strict=True))[:EXAMPLES]
            if change < -TIE
        ]
