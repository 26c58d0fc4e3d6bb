"""Get scores from the first provider that can give them before the deadline."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from providers.base import Job, RankWarning, Scores
from providers.errors import ProviderError
from providers.resilience.calls import Attempt, CallOptions, CallState
from providers.resilience.managed import ManagedProvider
from providers.resilience.metering import as_provider_error
from providers.resilience.store import Store
from providers.resilience.timing import LoopLag

# A fallback is left this many times its expected latency, and this much more.
RESERVE_FACTOR = 2.0
RESERVE_MARGIN_S = 0.02

FallbackOrder = Sequence[tuple[ManagedProvider, Job]]
"""Providers in fallback order. Each has its own job, since it may read other fields."""


@dataclass(slots=True)
class FallbackResult:
    """The result of trying a fallback order. All of the scores come from one provider."""

    attempts: list[Attempt] = field(default_factory=list)
    choice: int | None = None
    """The position in the order of the provider that answered."""
    scores: Scores | None = None
    warnings: list[RankWarning] = field(default_factory=list)
    """Warnings about the providers that were passed over."""


class FallbackChain:
    def __init__(self, cache: Store) -> None:
        self._cache = cache
        self._lag = LoopLag()

    async def score(self, order: FallbackOrder, options: CallOptions) -> FallbackResult:
        result = FallbackResult()
        for choice, (managed, job) in enumerate(order):
            overall = Attempt(managed.name)
            fallback_s = None
            if later := order[choice + 1 :]:
                job, fallback_s = _reserve_time_for(later, job, options)
            if managed.remote:
                self._lag.watch(job.deadline)
            call = CallState(options, self._cache, self._lag, job.deadline, fallback_s)
            try:
                await managed.admit(options.private, job.deadline)
                result.scores = await managed.scorer.score(job, call)
            except ProviderError as error:
                result.warnings += overall.fail(error).warnings
                # Its traceback is in a reference cycle, which would keep the whole request alive.
                error.__traceback__ = None
            except Exception as error:  # A bug in the gateway also leads to the fallback.
                call.attempts.append(overall.fail(as_provider_error(managed.name, error)))
            else:
                result.choice = choice
                overall.end("partial" if result.scores.partial else "cached")
            # Where this caller paid for no call, one attempt says what happened instead.
            result.attempts += call.attempts or [overall]
            if result.scores:
                break
        return result


def _reserve_time_for(
    later: FallbackOrder, job: Job, options: CallOptions
) -> tuple[Job, float | None]:
    """The job with an earlier deadline, and how quickly the next provider should answer."""
    expected = [
        managed.expected_seconds(its_job)
        for managed, its_job in later
        if managed.could_score(its_job, options.private)
    ]
    wanted = sum(
        math.inf if seconds is None else RESERVE_FACTOR * seconds + RESERVE_MARGIN_S
        for seconds in expected
    )
    # What is reserved can never starve this provider: it keeps half of what remains.
    reserve = min(wanted, (job.deadline - time.monotonic()) / 2)
    return replace(job, deadline=job.deadline - reserve), (expected[0] or 0.0) if expected else None
