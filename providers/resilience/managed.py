"""A provider in service: started, split into calls, retried, hedged and behind its breaker."""

import asyncio
import math
import random
import time
from collections.abc import Sequence

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from providers.allowances import Ledger, RateLimiter
from providers.base import Job, Part, Provider, Scores
from providers.errors import CallWithheld, ProviderError, ProviderTimeout
from providers.resilience.attempts import Attempt, CallState
from providers.resilience.breaker import Breaker
from providers.resilience.meter import Meter
from providers.settings import ProviderSettings, RemoteSettings

log = structlog.get_logger()

BACKOFF_S = 0.025
RESTART_AFTER_S = 10.0
CALLS_A_TURN = 4
"""Writing a large call takes milliseconds, so other requests run between every few."""
LATE = "no answer before the deadline"


class ManagedProvider:
    def __init__(
        self,
        name: str,
        settings: ProviderSettings,
        provider: Provider,
        ledger: Ledger,
        limiter: RateLimiter,
    ) -> None:
        self.name = name
        self.settings = settings
        self.provider = provider
        self.breaker = Breaker()
        self._background_breaker = Breaker()  # A shadow's failures must not shut out live calls.
        self.meter = Meter(name, settings, provider, ledger, limiter)
        self.fingerprint = settings.model_dump_json(exclude=_OPERATIONAL)
        self.ready = False
        self.start_failure: str | None = None
        remote = settings if isinstance(settings, RemoteSettings) else None
        self._retries = remote.retries if remote else 0
        self._hedge_after_ms = remote.hedge_after_ms if remote else None
        self._tried_to_start = asyncio.Event()
        self._starting: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Wait for the first try at starting. If it failed, tries go on in the background."""
        self._starting = self._starting or asyncio.create_task(self._keep_starting())
        await self._tried_to_start.wait()

    async def _keep_starting(self) -> None:
        while True:
            try:
                await self.provider.start()
            except Exception as error:
                known = isinstance(error, ProviderError)
                self.start_failure = str(error) if known else type(error).__name__
                log.error(
                    "provider failed to start",
                    provider=self.name,
                    reason=self.start_failure,
                    exc_info=not known,
                )
            else:
                self.ready, self.start_failure = True, None
                return
            finally:
                self._tried_to_start.set()
            await asyncio.sleep(RESTART_AFTER_S)

    async def until_ready(self, deadline: float) -> None:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await self.start()
        except TimeoutError:
            raise ProviderTimeout("still starting") from None
        if not self.ready:
            raise ProviderError(f"could not start: {self.start_failure}")

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        await self.provider.close()

    def skip_reason(self, private: bool) -> str | None:
        """Why a request may not be sent to it, if it may not."""
        if not self.settings.enabled:
            return "disabled in gateway.yaml"
        return "the request is private" if private and self.provider.remote else None

    def expected_seconds(self, job: Job) -> float | None:
        predicted = self.provider.predict_seconds(job) if self.ready else None
        return self.meter.usual_seconds if predicted is None else predicted

    async def score(self, job: Job, tab: CallState) -> Scores:
        """Score a whole job, recording every call on the tab. Cancel it to end it."""
        if not self.provider.remote:
            return await self._score_in_parts(job, tab)
        started = time.monotonic()
        breaker = self._background_breaker if job.background else self.breaker
        timeout_s = (self.settings.timeout_ms or math.inf) / 1000
        try:
            breaker.admit(min(job.deadline - started, timeout_s))
        except CallWithheld as refusal:
            tab.attempts.append(Attempt(self.name).fail(refusal))
            raise
        try:
            scores = await self._score_in_parts(job, tab)
        except ProviderError as error:
            if error.unhealthy:
                waited = timeout_s if isinstance(error, ProviderTimeout) else math.inf
                breaker.failed(str(error), waited)
            if not isinstance(error, CallWithheld):
                self._report(job, error.outcome, str(error))
            elif not tab.called:
                breaker.withheld()
            raise
        except asyncio.CancelledError:
            if any(attempt.outcome == "ok" for attempt in tab.attempts):
                breaker.succeeded()
            elif not tab.called:  # It waited for the ledger, a rate limit or a free place.
                breaker.withheld()
            elif tab.timed_out:
                breaker.failed(LATE, job.deadline - started)
                self._report(job, "timeout", LATE)
            raise
        breaker.succeeded()
        return scores

    def _report(self, job: Job, outcome: str, reason: str) -> None:
        log.warning(
            "provider failed", provider=self.name, tenant=job.tenant, outcome=outcome, reason=reason
        )

    async def _score_in_parts(self, job: Job, tab: CallState) -> Scores:
        provider = self.provider
        plan = provider.split(job)
        if plan == [range(len(job.documents))]:
            return await self._call_with_retries(job, job, tab)

        parts = [Part(positions, None) for positions in plan]
        failures: list[ProviderError] = []

        async def answer(index: int, positions: Sequence[int]) -> None:
            try:
                scores = await self._call_with_retries(job.part(positions), job, tab)
            except ProviderError as error:
                failures.append(error)
                if provider.needs_every_part:
                    raise
            else:
                parts[index] = Part(positions, scores)
                if not provider.needs_every_part:
                    job.so_far = lambda: provider.merge(job, parts)

        calls: list[asyncio.Task[None]] = []
        try:
            for index, positions in enumerate(plan):
                if index and not index % CALLS_A_TURN:
                    await asyncio.sleep(0)
                calls.append(asyncio.create_task(answer(index, positions)))
            await asyncio.gather(*calls)
        finally:
            await _abandon(calls)
        if len(failures) == len(plan):
            raise failures[0]
        return provider.merge(job, parts)

    async def _call_with_retries(self, part: Job, whole: Job, tab: CallState) -> Scores:
        try:
            return await self._call_hedged(part, tab)
        except ProviderError as error:
            if not (self._retries and error.retryable):
                raise
            first_failure = [error]

        # Tenacity joins in only now: setting it up costs more than all other bookkeeping.
        async def call() -> Scores:
            if first_failure:
                raise first_failure.pop()
            return await self._call_hedged(part, tab)

        def pointless(state: RetryCallState) -> bool:
            usual = self.meter.usual_seconds
            needed = state.upcoming_sleep + (usual or 0)
            fallback_is_quicker = tab.fallback_s is not None and (
                usual is None or tab.fallback_s <= needed
            )
            return fallback_is_quicker or time.monotonic() + needed >= whole.deadline

        tries = stop_after_attempt(1 + self._retries)
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda e: isinstance(e, ProviderError) and e.retryable),
            wait=_pause,
            stop=lambda state: tries(state) or pointless(state),
            reraise=True,
        )
        return await retrying(call)

    async def _call_hedged(self, job: Job, tab: CallState) -> Scores:
        if self._hedge_after_ms is None or job.background:
            return await self.meter.call(job, tab)
        calls = [asyncio.create_task(self.meter.call(job, tab))]
        try:
            done, _ = await asyncio.wait(calls, timeout=self._hedge_after_ms / 1000)
            if not done:
                calls.append(asyncio.create_task(self.meter.call(job, tab)))
                done, _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
            first = done.pop()
            if first.exception() is None or len(calls) == 1:
                return first.result()
            return await next(call for call in calls if call is not first)
        finally:
            await _abandon(calls)


# Settings that change how a provider is called, and none of its scores.
_OPERATIONAL = {
    "enabled",
    "timeout_ms",
    "price",
    "budget_usd",
    "rate_limit",
    "max_concurrency",
    "retries",
    "hedge_after_ms",
}


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after_s if isinstance(error, ProviderError) else None
    # The jitter keeps callers from returning all at once, or a moment before the time is up.
    return (asked or 0) + BACKOFF_S * random.uniform(0.5, 2.0**state.attempt_number / 2)


async def _abandon(calls: Sequence[asyncio.Task[object]]) -> None:
    """Cancel what still runs, and wait for it to settle its bill."""
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)
