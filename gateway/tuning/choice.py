"""Chooses among trials, whose differences on a few queries are mostly noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from gateway.evaluation.significance import paired_test
from gateway.tuning.trials import Trial

HEADROOM = 1.1
"""A latency must be this many times under its limit, as no two runs take the same time."""
MIN_SAVING = 0.2
SAME_MS = 1.0


@dataclass(frozen=True)
class Limits:
    latency_ms: float
    cost_per_1k: float = math.inf

    def allow(self, p95_ms: float, cost_per_1k: float) -> bool:
        return p95_ms * HEADROOM <= self.latency_ms and cost_per_1k <= self.cost_per_1k

    def fitting(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if self.allow(trial.p95_ms, trial.cost_per_1k)]


def is_cheaper(trial: Trial, other: Trial) -> bool:
    """Whether it saves enough to matter, and more than timings vary."""
    if trial.cost_per_1k < other.cost_per_1k * (1 - MIN_SAVING):
        return True
    # By the median, which one slow request cannot move.
    is_faster = median(trial.latency_ms) + SAME_MS < median(other.latency_ms) * (1 - MIN_SAVING)
    return is_faster and trial.cost_per_1k <= other.cost_per_1k


def frontier(trials: Sequence[Trial], step: float = 0.0) -> list[Trial]:
    """Those that no other equals or beats on relevance, latency and cost at once, fastest first."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda one: (one.p95_ms, one.cost_per_1k, -one.mean)):
        as_cheap = (one for one in kept if one.cost_per_1k <= trial.cost_per_1k)
        if all(one.mean + step < trial.mean for one in as_cheap):
            kept.append(trial)
    return kept


def cautious_gain(trial: Trial, reference: Trial) -> float:
    """The mean gain less its standard error, with or without unlabelled results if that is less.

    Of many plans, the one with the best mean is usually the luckiest. A plan that ranks almost as
    the reference does has little room for luck, and so loses little here.
    """
    count = min(len(trial.ndcg), len(reference.ndcg))
    changes = np.subtract(
        [trial.ndcg[:count], trial.labelled_ndcg[:count]],
        [reference.ndcg[:count], reference.labelled_ndcg[:count]],
    )
    return float(min(changes.mean(axis=1) - changes.std(axis=1, ddof=1) / math.sqrt(count)))


def is_clearly_better(trial: Trial, other: Trial) -> bool:
    return (
        cautious_gain(trial, other) > 0 and paired_test(trial.ndcg, other.ndcg).verdict == "better"
    )


def reference_among(trials: Sequence[Trial], current: Trial) -> Trial:
    """The best of the trials, if it is clearly better than the current pipeline."""
    best = max(trials, key=lambda trial: cautious_gain(trial, current), default=current)
    return best if is_clearly_better(best, current) else current


def choose(fitting: Sequence[Trial], reference: Trial, tolerance: float) -> Trial:
    """The best trial or, of those that the data cannot tell from it, the cheapest."""
    gains = {trial.plan: cautious_gain(trial, reference) for trial in fitting}
    ranked = sorted(fitting, key=lambda trial: -gains[trial.plan])
    # Whatever costs more than the reference has to prove itself.
    best = next(
        trial
        for trial in ranked
        if reference.plan not in gains
        or not is_cheaper(reference, trial)
        or is_clearly_better(trial, reference)
    )
    # What the limits have already cost counts against the tolerance.
    floor = min(max(gains[best.plan], 0) - tolerance, gains[best.plan])
    close = (trial for trial in ranked if gains[trial.plan] >= floor)
    chosen = best
    for trial in close:
        if is_cheaper(trial, chosen) and not is_clearly_better(best, trial):
            chosen = trial
    return chosen
