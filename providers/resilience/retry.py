"""Retry a call that failed for a transient reason, if that is the quickest way to an answer."""

import asyncio
import random
import time
from collections.abc import Awaitable

from tenacity import RetryCallState, Retrying, retry_if_exception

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

    def score(self, job: Job, call: CallState) -> Awaitable[Scores]:
        if self._is_too_slow(call, pause_s=BACKOFF_S / 2):
            return self._inner.score(job, call)
        return self._retry(job, call)

    async def _retry(self, job: Job, call: CallState) -> Scores:
        def stop(state: RetryCallState) -> bool:
            used_up = state.attempt_number > self._retries
            return used_up or self._is_too_slow(call, state.upcoming_sleep)

        # AsyncRetrying inspects its callbacks on every try, and a long list makes many calls.
        pauses: list[float] = []
        retrying = Retrying(
            sleep=pauses.append, retry=_RETRYABLE, wait=_pause, stop=stop, reraise=True
        )
        try:
            for attempt in retrying:
                if pauses:
                    await asyncio.sleep(pauses.pop())
                with attempt:
                    return await self._inner.score(job, call)
        finally:
            # Breaks tenacity's reference cycles. Collecting them would pause a busy worker.
            vars(retrying).clear()
        raise AssertionError("tenacity raises the last failure")

    def _is_too_slow(self, call: CallState, pause_s: float) -> bool:
        """Whether a retry after this pause would be too late, or slower than the fallback."""
        usual_s = self._latency.seconds
        needed_s = pause_s + (usual_s or 0)
        if call.fallback_s is not None and (usual_s is None or call.fallback_s <= needed_s):
            return True
        return time.monotonic() + needed_s >= call.deadline


def _pause(state: RetryCallState) -> float:
    """The Retry-After, if there was one, plus exponential backoff."""
    error = state.outcome.exception() if state.outcome else None
    asked_s = error.retry_after_s if isinstance(error, ProviderError) else None
    # The jitter keeps callers from returning all at once, or a moment before the time is up.
    return (asked_s or 0) + BACKOFF_S * random.uniform(0.5, 2.0**state.attempt_number / 2)
