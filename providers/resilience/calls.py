"""The interface that every wrapper shares, and the state that one job carries through them."""

import asyncio
import time
from collections.abc import Awaitable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from providers.base import Job, RankWarning, Scores
from providers.billing.limits import Budget
from providers.errors import LanguageUnsupported, Outcome, ProviderError
from providers.resilience.store import Store
from providers.resilience.timing import LoopLag

LATE = "no answer before the deadline"


@dataclass(slots=True)
class Attempt:
    """One call to a provider, or the reason why none was made.

    Until it ends it reads as a timeout, so a caller who gives up can copy it as it stands.
    """

    provider: str
    outcome: Outcome = "timeout"
    cost_usd: float | None = 0.0
    estimated: bool = False
    detail: str | None = None
    limit_of: str | None = None
    """The scope whose budget or limit refused the call, if one did."""
    warnings: tuple[RankWarning, ...] = ()
    """Warnings for the caller about its failure."""
    started: float = field(default_factory=time.monotonic)
    sent: float | None = None
    """When it left for a remote provider, if it did."""
    ended: float | None = None

    def end(self, outcome: Outcome, detail: str | None = None) -> "Attempt":
        self.outcome, self.detail, self.ended = outcome, detail, time.monotonic()
        return self

    def fail(self, error: ProviderError) -> "Attempt":
        self.limit_of = error.limit_of
        if isinstance(error, LanguageUnsupported):
            self.warnings = (RankWarning("language_unsupported", f"{self.provider}: {error}"),)
        return self.end(error.outcome, str(error))

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.started


@dataclass(frozen=True, slots=True)
class CallOptions:
    """What a caller allows, and whose account pays."""

    pipeline: str = "default"
    budgets: Sequence[Budget] = ()
    cache_ttl_s: float = 0
    private: bool = False
    arrived: float = field(default_factory=time.monotonic)
    """When the caller's request arrived."""
    prepared_s: float = 0
    """How long the request was queued, read and filtered before it first turned to a provider."""


@dataclass(slots=True)
class CallState:
    """What the wrappers share while one provider works on one job."""

    options: CallOptions
    cache: Store
    lag: LoopLag
    deadline: float
    """The whole job's deadline. It moves later when a caller with a later one joins it."""
    fallback_s: float | None = None
    """How quickly the next provider should answer. None if there is no next."""
    key: Hashable = None
    """The single-flight key. The cache sets it, since it has already hashed the job."""
    attempts: list[Attempt] = field(default_factory=list)
    """The calls made. They are appended, not returned, since a cancelled call is billed too."""


class Scorer(Protocol):
    def score(self, job: Job, call: CallState) -> Awaitable[Scores]:
        """Score the job, or raise `ProviderError`.

        A wrapper that has nothing to add to a job returns its inner scorer's awaitable.
        """


async def cancel_and_wait(tasks: Collection[asyncio.Task[object]]) -> None:
    """Cancel the tasks and wait until each has cleaned up, as a call does by being charged for."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
