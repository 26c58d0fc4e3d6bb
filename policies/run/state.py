"""What one run of a pipeline accumulates. Stages and rules write it, and the response reads it."""

import math
from collections import UserDict
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from policies.curations.curation import Curation
from policies.items.ranking import INDEX, Item, Ranking
from policies.run.explanation import Explanation
from providers.base import RankWarning
from providers.billing.pricing import total_cost
from providers.resilience.calls import Attempt

StageScores = dict[str, MutableMapping[int, float]]
"""By a stage's name, the score that it gave to each item's `index`."""


class LazyScores(UserDict[int, float]):
    """A stage's scores, worked out only if a later stage reads them."""

    def __init__(self, items: Ranking, scores: Callable[[], Iterable[float]]) -> None:
        self._items, self._scores = items, scores

    @cached_property
    def data(self) -> dict[int, float]:  # type: ignore[override]
        return dict(zip(map(INDEX, self._items), self._scores(), strict=True))


class StageTiming(NamedTuple):
    label: str
    started: float
    ended: float
    attempts: slice
    """Which of the run's attempts it made."""


@dataclass(slots=True)
class RunState:
    deadline: float = math.inf
    """When the stages must be done, on `time.monotonic`. Time for the rules is taken off it."""

    # For later stages.
    stage_scores: StageScores = field(default_factory=dict)
    stage_models: dict[str, str] = field(default_factory=dict)
    """By a `score` stage's name, the model that gave its scores."""
    fell_back: set[str] = field(default_factory=set)
    """The stages whose scores are not those of their first provider's first model."""
    history: list[tuple[Ranking, StageScores]] = field(default_factory=list)
    """The ranking and `stage_scores` before each stage, and after the last."""

    # What the rules did.
    variants: dict[Item, Ranking] = field(default_factory=dict)
    """For an item that stands for a collapsed group, the others in it."""
    groups: dict[Item, list[str]] = field(default_factory=dict)
    """The groups that each item stands for, even if it is alone in them."""
    pinned: dict[Item, int] = field(default_factory=dict)
    """Each one's place, from 0."""
    before_pins: Ranking | None = None
    """The order that pins then changed, if they did."""
    curated: list[tuple[Curation, Item]] = field(default_factory=list)
    campaigns: dict[Item, str] = field(default_factory=dict)
    """For each item, the campaign of the last rule or curation with one that acted on it."""
    missing_pins: Sequence[str] = ()

    # For the response, the metrics and the trace.
    attempts: list[tuple[str, Attempt]] = field(default_factory=list)
    """Each with the name of its stage."""
    stages: list[StageTiming] = field(default_factory=list)
    warnings: dict[RankWarning, None] = field(default_factory=dict)
    """An ordered set."""
    explanation: Explanation | None = None
    provider: str | None = None
    model: str | None = None
    degraded: bool = False
    unscored: bool = False
    """True once a stage has wanted scores and its providers have failed to give any."""
    truncated: set[int] = field(default_factory=set)
    cache_hits: int = 0
    cache_misses: int = 0
    loading_s: float = 0.0
    """Time spent waiting for models to load, which does not count as latency."""

    def warn(self, code: str, message: str) -> None:
        self.warnings[RankWarning(code, message)] = None

    def warn_of_missing(self, reader: str, field_name: str) -> None:
        self.warn("missing_field", f'{reader} reads "{field_name}", which no candidate has')

    @property
    def collapsed(self) -> Ranking:
        return [item for variants in self.variants.values() for item in variants]

    @property
    def cost_usd(self) -> float | None:
        return total_cost([attempt.cost_usd for _, attempt in self.attempts])
