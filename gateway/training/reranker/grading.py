"""Which queries are held out, and what they say of the trained model."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from gateway.evaluation.significance import paired_test
from gateway.reports.measures import ndcg
from gateway.training.reranker.searches import Search, varies

MIN_QUERIES = 15
FOLDS = 3
ENOUGH_HELD_OUT = 1000
"""Folds are added until this many queries have been held out, or all of them."""

Orders = dict[Search, Sequence[int]]
"""For each search, its candidates' `index`, best first."""


@dataclass
class HeldOut:
    folds: list[list[Search]]
    """The searches for one query are in one fold."""
    by_teacher: bool
    """Whether the teacher's scores stand in for labels."""
    seen_before: bool
    """Whether the base or the pipeline's model was trained on some of them."""

    @property
    def searches(self) -> list[Search]:
        return [search for fold in self.folds for search in fold]

    def keep(self, searches: Collection[Search]) -> None:
        kept = set(searches)
        self.folds = list(
            filter(None, ([one for one in fold if one in kept] for fold in self.folds))
        )

    def results(self, orders: Mapping[str, Orders], *, pipeline_teaches: bool) -> dict[str, Any]:
        """Compare "trained" with the other rankers, each pair on the searches that both ranked.

        It is a gain if it beats its base, and is no worse than what it would replace. A student
        is not expected to match its own teacher, if that is all that it is measured by.
        """
        trained, ndcgs, tests = orders["trained"], {}, {}
        for name, other in orders.items():
            if shared := [search for search in trained if search in other]:
                theirs = self._by_query(other, shared)
                ndcgs[name] = fmean(theirs)
                if other is not trained:
                    tests[name] = paired_test(self._by_query(trained, shared), theirs)
        replaced = tests.get("stage") or tests.get("pipeline")
        is_worse = replaced is not None and replaced.verdict == "worse"
        is_excused = self.by_teacher and pipeline_teaches
        return {
            "verdict": "worse" if is_worse and not is_excused else tests["base"].verdict,
            "held_out": {
                "queries": count_queries(trained.keys()),
                "folds": len(self.folds),
                "graded_by": "teacher" if self.by_teacher else "labels",
                "seen_before": self.seen_before,
                "ndcg": ndcgs,
                "gain": {name: {"verdict": t.verdict, **asdict(t)} for name, t in tests.items()},
            },
        }

    def _by_query(self, orders: Orders, searches: Collection[Search]) -> list[float]:
        """Each query's part in the weighted mean. Its searches are not independent samples."""
        parts: defaultdict[str, float] = defaultdict(float)
        weights = [1.0 if self.by_teacher else search.weight for search in searches]
        for search, weight in zip(searches, weights, strict=True):
            gains = search.taught if self.by_teacher else search.labels
            ideal = gains.values() if self.by_teacher else search.ideal_labels
            returned = [gains[index] for index in orders[search] if index in gains]
            parts[search.key] += weight * ndcg(returned, ideal)
        scale = len(parts) / sum(weights)
        return [part * scale for part in parts.values()]


def count_queries(searches: Collection[Search]) -> int:
    return len({search.key for search in searches})


def hold_out(searches: Collection[Search], seen: Collection[str]) -> HeldOut:
    """Choose the folds. `seen` are the queries that would flatter a model to be compared with."""
    by_teacher = count_queries([one for one in searches if varies(one.labels)]) < MIN_QUERIES
    by_key = defaultdict(list)
    for search in searches:
        if by_teacher or varies(search.labels):
            by_key[search.key].append(search)
    keys = sorted(key for key in by_key if key not in seen)
    if seen_before := len(keys) < MIN_QUERIES:
        keys = sorted(by_key)
    size = min(math.ceil(len(keys) / FOLDS), ENOUGH_HELD_OUT)
    starts = range(0, min(len(keys), ENOUGH_HELD_OUT), size)
    folds = [[one for key in keys[start:][:size] for one in by_key[key]] for start in starts]
    return HeldOut(folds, by_teacher, seen_before)
