"""What stages and rules share while one request runs: its deadline, services and report."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from policies.clicks import ClickStatistics, NoClicks
from policies.expansion.model import Model
from policies.explanation import Explanation
from policies.ranking import Item
from policies.search import Search
from providers.allowances import Budget
from providers.base import Job, Notice
from providers.language import TextSample, sample_text
from providers.pricing import total_cost
from providers.resilience.calls import Attempt, CallOptions
from providers.resilience.fallback import FallbackChain
from providers.resilience.managed import ManagedProvider
from providers.turns import Turns

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Services:
    """What the gateway supplies to one tenant's pipelines."""

    providers: Mapping[str, ManagedProvider]
    scorer: FallbackChain
    clicks: ClickStatistics = field(default_factory=NoClicks)
    waits_for_models: bool = False
    """True in commands. A server passes over a model that is still loading."""


class StageRun(NamedTuple):
    label: str
    started: float
    ended: float
    attempts: slice
    """Which of the report's attempts it made."""


@dataclass(slots=True)
class Report:
    """What happened, for `meta`."""

    attempts: list[tuple[str, Attempt]] = field(default_factory=list)
    """Each with the name of its stage."""
    stages: list[StageRun] = field(default_factory=list)
    warnings: dict[Notice, None] = field(default_factory=dict)
    provider: str | None = None
    model: str | None = None
    degraded: bool = False
    unscored: bool = False
    """True once a stage has wanted scores and got none from any provider."""
    truncated: set[int] = field(default_factory=set)
    cache_hits: int = 0
    cache_misses: int = 0
    loading_s: float = 0.0
    """Spent waiting for models to load, which is no part of the latency."""

    def warn(self, code: str, message: str) -> None:
        self.warnings[Notice(code, message)] = None

    def warn_of_missing(self, reader: str, field_name: str) -> None:
        self.warn("missing_field", f'{reader} reads "{field_name}", which no candidate has')

    @property
    def cost_usd(self) -> float | None:
        return total_cost([attempt.cost_usd for _, attempt in self.attempts])


@dataclass(slots=True)
class Context:
    search: Search
    candidates: Sequence[Item]
    """All that were sent, in their order."""
    tenant: str
    pipeline: str
    deadline: float
    """When the stages must be done, on `time.monotonic`."""
    services: Services
    budgets: Sequence[Budget] = ()
    cache_ttl_s: float = 0
    background: bool = False
    arrived: float = field(default_factory=time.monotonic)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    fields: Sequence[str] | None = None
    """The caller's own choice of fields, which `score` stages follow."""
    max_tokens_per_doc: int | None = None
    """The caller's own limit, which can only shorten a stage's."""
    expansion: Model | None = None

    report: Report = field(default_factory=Report)
    stage_scores: dict[str, dict[int, float]] = field(default_factory=dict)
    """By a stage's name, the score that it gave to each item's `index`."""
    fell_back: set[str] = field(default_factory=set)
    """The stages whose scores are not those of their first provider's first model."""
    stage_models: dict[str, str] = field(default_factory=dict)
    """By a `score` stage's name, the model that gave its scores."""
    trail: list[tuple[list[Item], dict[str, dict[int, float]]]] = field(default_factory=list)
    """The ranking and `stage_scores` before each stage, and after the last."""
    explanation: Explanation | None = None
    breathe: Callable[[], Awaitable[None]] = field(default_factory=lambda: Turns().breathe)
    """Await it often in long work."""

    async def wait_for_model(self, provider: ManagedProvider, sample: TextSample) -> None:
        """In a command, load the model that this text needs, with the clock stopped."""
        if self.services.waits_for_models and provider.ready:
            began = time.monotonic()
            await provider.provider.load_for(sample)
            waited = time.monotonic() - began
            self.deadline += waited
            self.report.loading_s += waited

    def call_options(self) -> CallOptions:
        attempts = self.report.attempts
        prepared = attempts[0][1].started if attempts else time.monotonic()
        return CallOptions(
            self.pipeline,
            self.budgets,
            self.cache_ttl_s,
            self.search.private,
            self.arrived,
            prepared_s=prepared - self.arrived,
        )

    async def embed(
        self, stage: str, provider: str, texts: Sequence[str], model: str | None = None
    ) -> "NDArray[np.float32] | None":
        """A unit vector for each text, or None, marked as degraded, if they cannot be had.

        Given `model`, the vectors are that model's or none.
        """
        managed = self.services.providers[provider]
        sample = sample_text("".join(texts[:1]), texts[1:], self.search.locale)
        await self.wait_for_model(managed, sample)
        job = Job("", (), self.deadline, self.tenant, self.background, sample=sample)
        vectors, attempt = await managed.embed(texts, job, self.search.private, model)
        self.report.attempts.append((stage, attempt))
        self.report.warnings.update(dict.fromkeys(attempt.notices))
        self.report.degraded |= vectors is None
        return vectors
