"""Pipelines side by side on the same queries: relevance, latency and cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from gateway.datasets.judgments import JudgedQuery
from gateway.evaluation.runner import QueryResult
from gateway.evaluation.significance import TIE, PairedTest, holm_correct, paired_test
from gateway.reports.measures import SEGMENTS, Measures, assign_segments, mean_measures, measure
from gateway.reports.models import Latency
from providers.billing.pricing import total_cost

MAX_EXAMPLES = 3


class Comparison:
    def __init__(
        self,
        queries: Sequence[JudgedQuery],
        results: Mapping[str, Sequence[QueryResult]],
        k: int,
        relevant_from: float | None = None,
    ) -> None:
        self.queries, self.k = queries, k
        self.baseline = "(input)" if "input" in results else "input"
        as_sent = [QueryResult(query.request.candidates) for query in queries]
        self.results = {self.baseline: as_sent, **results}
        self.measures = {
            name: [
                measure(query.labels_for(result.ranking), query.ideal_labels, k, relevant_from)
                for query, result in zip(queries, its_results, strict=True)
            ]
            for name, its_results in self.results.items()
            if not all(result.fault for result in its_results)
        }
        """For the pipelines that ran in full at least once."""
        self.counted = [
            at
            for at in range(len(queries))
            if not any(self.results[name][at].fault for name in self.measures)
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
            "pipelines": list(map(self._pipeline, self.results)),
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
        """Test each pipeline against input order, and each later one against the first."""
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
        results, mean = self.results[name], self.mean(name)
        cost = total_cost([result.cost_usd for result in results])
        faults = Counter(result.fault for result in results if result.fault)
        # Degraded queries count here: a timeout is the latency that shoppers would have had.
        latency = Latency.from_samples([result.latency_ms for result in results])
        return {
            "name": name,
            **(mean._asdict() if mean else dict.fromkeys(Measures._fields)),
            "latency_ms": latency.model_dump(exclude={"mean"}),
            "cost_usd": cost,
            "cost_per_1k_usd": cost and round(cost * 1000 / len(results), 6),
            "degraded": faults.total(),
            "faults": dict(faults.most_common()),
            "warnings": dict(Counter(one for t in results for one in t.warnings).most_common()),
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
            for change, at in sorted(zip(changes, self.counted, strict=True))[:MAX_EXAMPLES]
            if change < -TIE
        ]
