"""One call to a provider: within its caps and budgets, timed, and paid for."""

import asyncio
import time

import structlog

from providers.allowances import Budget, Charge, Ledger, RateLimiter, Reservation
from providers.base import Job, Provider, Scores
from providers.errors import CallWithheld, OverRateLimit, ProviderError, ProviderTimeout
from providers.pricing import Usage
from providers.resilience.attempts import Attempt, CallState
from providers.settings import ProviderSettings, RemoteSettings

log = structlog.get_logger()

# After this long a Retry-After is put to the test, so that one absurd value cannot keep a
# recovered provider out of use.
LONGEST_PAUSE_S = 5.0
SMOOTHING = 0.2


class Meter:
    def __init__(
        self,
        name: str,
        settings: ProviderSettings,
        provider: Provider,
        ledger: Ledger,
        limiter: RateLimiter,
    ) -> None:
        self._name = name
        self._scope = f"provider:{name}"
        self._provider = provider
        self._ledger = ledger
        self._limiter = limiter
        self._price = settings.known_price()
        self._timeout_s = settings.timeout_ms / 1000 if settings.timeout_ms else None
        self._remote = settings if isinstance(settings, RemoteSettings) else None
        self._max_concurrency = provider.max_concurrency or (
            self._remote.max_concurrency if self._remote else 1
        )
        self._places = asyncio.Semaphore(self._max_concurrency)
        self._paused_until = {False: 0.0, True: 0.0}
        """For live and for background calls. Only a live call's answer pauses both."""
        self.in_flight = 0
        self.usual_seconds: float | None = None
        """A moving average over the calls that succeeded."""

    async def call(self, job: Job, tab: CallState) -> Scores:
        attempt = Attempt(self._name)
        tab.attempts.append(attempt)
        try:
            if self._remote is None:
                scores = await self._score(job)
            else:
                scores = await self._call_remote(self._remote, job, tab, attempt)
        except ProviderError as error:
            attempt.fail(error)
            raise
        except asyncio.CancelledError:
            attempt.end("timeout" if tab.timed_out else "cancelled")
            raise
        attempt.end("partial" if scores.partial else "ok")
        return scores

    async def _call_remote(
        self, settings: RemoteSettings, job: Job, tab: CallState, attempt: Attempt
    ) -> Scores:
        if job.background and 2 * self.in_flight >= self._max_concurrency:
            raise CallWithheld("its connections are needed for live traffic", limit_of=self._scope)
        async with self._places:
            await self._keep_rate(settings, job)
            reservation = await self._reserve(settings, job, tab)
            # Assume the worst until a reply says otherwise: vendors bill abandoned calls too.
            self._bill(attempt, job, None)
            self.in_flight += 1
            tab.called = True
            sent = time.monotonic()
            try:
                scores = await self._score(job)
            except ProviderError as error:
                if not error.billed:
                    attempt.cost_usd, attempt.estimated = 0.0, False
                elif error.usage:
                    self._bill(attempt, job, error.usage)
                if error.retry_after_s:
                    pause = min(error.retry_after_s, LONGEST_PAUSE_S)
                    for background in (True, job.background):
                        self._paused_until[background] = time.monotonic() + pause
                raise
            else:
                self._bill(attempt, job, scores.usage)
                self._observe(time.monotonic() - sent)
                return scores
            finally:
                self.in_flight -= 1
                self._pay(attempt, job, tab, reservation)

    async def _score(self, job: Job) -> Scores:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._provider.score(job)
        except TimeoutError:
            if job.so_far and any(value is not None for value in job.so_far().values):
                return job.so_far()
            raise ProviderTimeout("no answer within its timeout_ms", billed=True) from None
        except ProviderError:
            raise
        except Exception as error:
            log.exception("provider crashed", provider=self._name)
            raise ProviderError(f"failed with {type(error).__name__}", billed=True) from error

    async def _keep_rate(self, settings: RemoteSettings, job: Job) -> None:
        if (wait := self._paused_until[job.background] - time.monotonic()) > 0:
            raise OverRateLimit("not called, as it asked for a pause", retry_after_s=wait)
        if settings.rate_limit and (
            wait := await self._limiter.take(
                self._scope, settings.rate_limit, background=job.background
            )
        ):
            message = f"its rate_limit is {settings.rate_limit}"
            raise OverRateLimit(message, retry_after_s=wait, limit_of=self._scope)

    async def _reserve(
        self, settings: RemoteSettings, job: Job, tab: CallState
    ) -> Reservation | None:
        budgets = list(tab.terms.budgets)
        if settings.budget_usd:
            budgets.append(Budget(self._scope, settings.budget_usd))
        if not budgets or self._price is None or self._price.free:
            return None
        amount = self._price.of(self._provider.greatest_usage(job)) or 0.0
        return await self._ledger.reserve(budgets, amount, background=job.background)

    def _bill(self, attempt: Attempt, job: Job, usage: Usage | None) -> None:
        price = self._price
        if price is None:
            attempt.cost_usd = None
        elif usage and (cost := price.of(usage)) is not None:
            attempt.cost_usd, attempt.estimated = cost, False
        elif not price.free and not attempt.estimated:
            attempt.cost_usd, attempt.estimated = price.of(self._provider.likely_usage(job)), True

    def _pay(
        self, attempt: Attempt, job: Job, tab: CallState, reservation: Reservation | None
    ) -> None:
        cost, estimated = attempt.cost_usd, attempt.estimated
        if reservation:
            reservation.settle(cost or 0.0)
        self._ledger.record(
            Charge(job.tenant, tab.terms.pipeline, self._name, cost, estimated, job.background)
        )

    def _observe(self, seconds: float) -> None:
        usual = self.usual_seconds
        self.usual_seconds = seconds if usual is None else usual + SMOOTHING * (seconds - usual)
