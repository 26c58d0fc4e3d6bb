"""Pipelines side by side on the same queries: relevance, latency and cost."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import count, repeat
from statistics import fmean
from typing import Any

import numpy as np

from gateway.datasets.judgments import JudgedQuery
from gateway.evaluation.coverage import holds_whatever_is_unlabelled, judged_share, labelled_ndcg
from gateway.evaluation.runner import QueryResult
from gateway.evaluation.significance import TIE, PairedTest, holm_correct, paired_test
from gateway.reports.measures import SEGMENTS, Measures, assign_segments, mean_measures, measure
from gateway.reports.models import Latency
from policies.items.ranking import Ranking
from providers.billing.pricing import total_cost

MAX_EXAMPLES = 3


class Comparison:
    """Every query is graded as it was served, degraded or not."""

    def __init__(
        self,
        queries: Sequence[JudgedQuery],
        results: Mapping[str, Sequence[QueryResult]],
        k: int,
        relevant_from: float | None = None,
        *,
        complete: bool = False,
    ) -> None:
        """`complete` says that whatever has no label is known to be irrelevant."""
        self.queries, self.k, self._complete = queries, k, complete
        self._relevant_from = relevant_from
        self.baseline = "(input)" if "input" in results else "input"
        as_sent = [QueryResult(query.request.candidates) for query in queries]
        self.results = {self.baseline: as_sent, **results}
        self.measures = {
            name: [
                measure(query.labels_for(result.ranking), query.ideal_labels, k, relevant_from)
                for query, result in zip(queries, its_results, strict=True)
            ]
            for name, its_results in self.results.items()
            if not all(result.refused for result in its_results)
        }
        """For the pipelines that answered at least once."""
        frequencies = [query.frequency or 0.0 for query in queries]
        self.segments = assign_segments(frequencies) if any(frequencies) else []
        self.differences = self._differences()

    def mean(self, name: str) -> Measures | None:
        return mean_measures(self.measures[name]) if name in self.measures else None

    def verdict(self, name: str, baseline: str) -> str:
        """The test's verdict, unless labels for the unlabelled results could overturn it."""
        if (name, baseline) not in self.differences:  # One of them refused every query.
            return "undecided"
        verdict = self.differences[name, baseline].verdict
        if verdict == "undecided" or self._complete:
            return verdict
        winner, loser = map(self._rankings, (name, baseline)[:: 1 if verdict == "better" else -1])
        holds = holds_whatever_is_unlabelled(self.queries, winner, loser, self.k)
        return verdict if holds else "undecided"

    def summary(self) -> dict[str, Any]:
        """What `eval --json` prints."""
        least = self._relevant_from or math.ulp(0.0)
        return {
            "k": self.k,
            "queries": len(self.queries),
            "counted": len(self.queries),
            "without_relevant": sum(not any(query.ideal_labels) for query in self.queries),
            "lowest_label": self.queries[0].lowest_label,
            "all_relevant": all(one >= least for query in self.queries for one in query.labels),
            "label_sources": dict(
                Counter(source for query in self.queries for source in query.sources if source)
            ),
            "pipelines": list(map(self._pipeline, self.results)),
            "comparisons": [self._comparison(*pair) for pair in self.differences],
        }

    def _ndcg(self, name: str) -> list[float]:
        return [measures.ndcg for measures in self.measures[name]]

    def _rankings(self, name: str) -> list[Ranking]:
        return [result.ranking for result in self.results[name]]

    def _differences(self) -> dict[tuple[str, str], PairedTest]:
        """Test each pipeline against input order, and each later one against the first."""
        names = list(self.measures)
        found = {
            (name, baseline): paired_test(self._ndcg(name), self._ndcg(baseline))
            for position, baseline in enumerate(names[:2])
            for name in names[position + 1 :]
        }
        for baseline in names[:2]:
            holm_correct([one for (_, against), one in found.items() if against == baseline])
        return found

    def _comparison(self, name: str, baseline: str) -> dict[str, Any]:
        difference, verdict = self.differences[name, baseline], self.verdict(name, baseline)
        ours, theirs = (
            fmean(map(labelled_ndcg, self.queries, self._rankings(one), repeat(self.k)))
            for one in (name, baseline)
        )
        return {
            "pipeline": name,
            "baseline": baseline,
            "verdict": verdict,
            "needs_labels": verdict != difference.verdict,
            **asdict(difference),
            "mean_on_labelled": ours - theirs,
            "worst_losses": self._worst_losses(name, baseline),
        }

    def _pipeline(self, name: str) -> dict[str, Any]:
        results, mean = self.results[name], self.mean(name)
        cost = total_cost([result.cost_usd for result in results])
        faults = Counter(result.fault for result in results if result.fault)
        latency = Latency.from_samples([result.latency_ms for result in results])
        return {
            "name": name,
            **(mean._asdict() if mean else dict.fromkeys(Measures._fields)),
            "judged": judged_share(self.queries, self._rankings(name), self.k),
            "latency_ms": latency.model_dump(exclude={"mean"}),
            "cost_usd": cost,
            "cost_per_1k_usd": cost and round(cost * 1000 / len(results), 6),
            "degraded": faults.total(),
            "refused": sum(result.refused for result in results),
            "routes": dict(Counter(one.pipeline for one in results if one.pipeline).most_common()),
            "faults": dict(faults.most_common()),
            "warnings": dict(Counter(one for t in results for one in t.warnings).most_common()),
            "segments": self._by_segment(name) if mean and self.segments else {},
        }

    def _by_segment(self, name: str) -> dict[str, dict[str, float]]:
        members: dict[str, list[float]] = {segment: [] for segment in SEGMENTS}
        for segment, value in zip(self.segments, self._ndcg(name), strict=True):
            members[segment].append(value)
        return {
            segment: {"queries": len(values), "ndcg": fmean(values)}
            for segment, values in members.items()
            if values
        }

    def _worst_losses(self, name: str, baseline: str) -> list[dict[str, Any]]:
        changes = np.subtract(self._ndcg(name), self._ndcg(baseline)).tolist()
        return [
            {"id": self.queries[at].id, "query": self.queries[at].request.query, "change": change}
            for change, at in sorted(zip(changes, count()))[:MAX_EXAMPLES]
            if change < -TIE
        ]
