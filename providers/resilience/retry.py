"""Retry a call that failed for a transient reason, if that is the quickest way to an answer."""

import random
import time
from functools import partial

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from providers.base import Job, Scores
from providers.errors import ProviderError
from providers.resilience.calls import CallState, Scorer
from providers.resilience.timing import AverageLatency

BACKOFF_S = 0.025
_RETRYABLE = retry_if_exception(lambda error: isinstance(error, ProviderError) and error.retryable)


class Retried:
    def __init__(self, inner: Scorer, retries: int, latency: AverageLatency) -> None:
        self._inner = inner
        self._retries = retries
        self._latency = latency

    async def score(self, job: Job, call: CallState) -> Scores:
        # The first try is made without tenacity, whose set-up takes 8% of a call's processor time.
        try:
            return await self._inner.score(job, call)
        except ProviderError as first_failure:
            stop = partial(self._should_stop, call)
            retrying = AsyncRetrying(retry=_RETRYABLE, wait=_pause, stop=stop, reraise=True)
            try:
                async for attempt in retrying:
                    with attempt:
                        if attempt.retry_state.attempt_number == 1:
                            raise first_failure
                        return await self._inner.score(job, call)
            finally:
                # Breaks tenacity's reference cycles. Collecting them would pause a busy worker.
                vars(retrying).clear()
        raise AssertionError("tenacity raises the last failure")

    def _should_stop(self, call: CallState, state: RetryCallState) -> bool:
        """Whether the retries are used up, or one would be too late or slower than the fallback."""
        if state.attempt_number > self._retries:
            return True
        usual_s = self._latency.seconds
        needed_s = state.upcoming_sleep + (usual_s or 0)
        if call.fallback_s is not None and (usual_s is None or call.fallback_s <= needed_s):
            return True
        return time.monotonic() + needed_s >= call.deadline


def _pause(state: RetryCallState) -> float:
    """The Retry-After, if there was one, plus exponential backoff."""
    error = state.outcome.exception() if state.outcome else None
    asked_s = error.retry_after_s if isinstance(error, ProviderError) else None
    # The jitter keeps callers from returning all at once, or a moment before the time is up.
    return (asked_s or 0) + BACKOFF_S * random.uniform(0.5, 2.0**state.attempt_number / 2)
