"""The record of what was tried for a caller, and the terms on which it was tried."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from providers.allowances import Budget
from providers.errors import Outcome, ProviderError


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
    """As in `ProviderError`."""
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None

    def end(self, outcome: Outcome, detail: str | None = None) -> "Attempt":
        self.outcome, self.detail, self.ended = outcome, detail, time.monotonic()
        return self

    def fail(self, error: ProviderError) -> "Attempt":
        self.limit_of = error.limit_of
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


@dataclass(slots=True)
class CallState:
    """The calls made to one provider for one job."""

    terms: CallOptions
    fallback_s: float | None = None
    """How quickly the next provider should answer. None if there is no next."""
    attempts: list[Attempt] = field(default_factory=list)
    called: bool = False
    """Whether any call has left for a remote provider."""
    timed_out: bool = False
    """Set before the job is cancelled for lateness, as opposed to its callers leaving."""
