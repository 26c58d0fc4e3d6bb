"""Whether one ranking beats another on the same queries by more than chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
RESAMPLES = 10_000
MAX_RESAMPLED_QUERIES = 1000
"""With more queries than this, the normal approximation is as good as resampling."""
TIE = 1e-9


@dataclass
class PairedTest:
    mean: float
    interval: tuple[float, float]
    """With 95% confidence."""
    p_value: float
    """Two-sided."""
    wins: int
    losses: int
    ties: int

    @property
    def verdict(self) -> str:
        if self.p_value >= ALPHA:
            return "undecided"
        return "better" if self.mean > 0 else "worse"

    def __str__(self) -> str:
        low, high = self.interval
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return (
            f"{self.mean:+.4f} (95% interval {low:+.4f} to {high:+.4f}, {p}); "
            f"won {self.wins}, lost {self.losses}, tied {self.ties}"
        )


def paired_test(values: Sequence[float], baseline: Sequence[float]) -> PairedTest:
    """Run a randomisation test and a bootstrap, seeded so that their results repeat."""
    changes = np.subtract(values, baseline, dtype=float)
    changes[abs(changes) < TIE] = 0
    interval, p_value = (
        _resample if len(changes) <= MAX_RESAMPLED_QUERIES else _normal_approximation
    )(changes)
    wins, losses = int((changes > 0).sum()), int((changes < 0).sum())
    ties = len(changes) - wins - losses
    return PairedTest(float(changes.mean()), interval, p_value, wins, losses, ties)


def holm_correct(differences: Sequence[PairedTest]) -> None:
    """Raise the p-values by Holm's method, so that trying more pipelines finds no more flukes."""
    floor = 0.0
    for done, difference in enumerate(sorted(differences, key=lambda one: one.p_value)):
        floor = max(floor, min(difference.p_value * (len(differences) - done), 1.0))
        difference.p_value = floor


def _resample(changes: NDArray[np.float64]) -> tuple[tuple[float, float], float]:
    rng, shape = np.random.default_rng(0), (RESAMPLES // 10, len(changes))
    flipped = np.concatenate([rng.choice([-1.0, 1.0], shape) @ changes for _ in range(10)])
    resampled = [rng.choice(changes, shape).mean(axis=1) for _ in range(10)]
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    as_extreme = int((abs(flipped) >= abs(changes.sum()) - TIE).sum())
    return (low, high), (as_extreme + 1) / (RESAMPLES + 1)


def _normal_approximation(changes: NDArray[np.float64]) -> tuple[tuple[float, float], float]:
    normal, mean = NormalDist(), float(changes.mean())
    margin = normal.inv_cdf(1 - ALPHA / 2) * float(changes.std(ddof=1)) / math.sqrt(len(changes))
    spread = math.sqrt(changes @ changes)
    p_value = 2 * normal.cdf(-abs(float(changes.sum())) / spread) if spread else 1.0
    return (mean - margin, mean + margin), p_value
