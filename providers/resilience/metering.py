"""The innermost wrappers: make one call, within its timeout, and record its outcome and cost."""

import asyncio
import time

import structlog

from providers.base import Job, Provider, Scores
from providers.billing.limits import Charge, Ledger, Reservation
from providers.billing.pricing import Usage
from providers.errors import AttemptTimeout, CallWithheld, OverBudget, ProviderError
from providers.resilience.calls import Attempt, CallState
from providers.resilience.limits import CallLimiter
from providers.resilience.timing import AverageLatency
from providers.settings import ProviderSettings, RemoteSettings

log = structlog.get_logger()

QUEUE_MARGIN = 1.2
"""A call that had to queue is sent only if this many times the usual latency is left."""


def as_provider_error(provider: str, error: Exception) -> ProviderError:
    """Translate any exception. An unexpected one is logged; its text may hold a secret."""
    if isinstance(error, ProviderError):
        return error
    if isinstance(error, TimeoutError):
        return AttemptTimeout("no answer within its timeout_ms", billed=True)
    log.error("provider crashed", provider=provider, exc_info=error)
    return ProviderError(f"failed with {type(error).__name__}", billed=True)


class Metered:
    """Calls a provider in this process, which costs nothing."""

    def __init__(self, name: str, settings: ProviderSettings, provider: Provider) -> None:
        self._name = name
        self._provider = provider
        self._timeout_s = settings.timeout_ms / 1000 if settings.timeout_ms else None

    async def score(self, job: Job, call: CallState) -> Scores:
        attempt = Attempt(self._name)
        call.attempts.append(attempt)
        try:
            async with asyncio.timeout(self._timeout_s):
                scores = await self._provider.score(job)
        except Exception as error:
            if not (isinstance(error, TimeoutError) and (progress := job.progress())):
                raise self._fail(attempt, error) from None
            scores = progress
        attempt.end("partial" if scores.partial else "ok")
        return scores

    def _fail(self, attempt: Attempt, error: Exception) -> ProviderError:
        failure = as_provider_error(self._name, error)
        attempt.fail(failure)
        return failure


class RemoteMetered(Metered):
    """Calls a remote provider, within its limits and every budget, and charges for the call.

    It takes a connection, then the money, and the rate last. The first two can be handed back,
    so only a call that is made uses the rate.
    """

    def __init__(
        self,
        name: str,
        settings: RemoteSettings,
        provider: Provider,
        ledger: Ledger,
        limits: CallLimiter,
        latency: AverageLatency,
    ) -> None:
        super().__init__(name, settings, provider)
        self._ledger = ledger
        self._limits = limits
        self._latency = latency
        self._price = settings.known_price()
        self._budgets = settings.budgets(name)

    async def score(self, job: Job, call: CallState) -> Scores:
        attempt, limits = Attempt(self._name), self._limits
        call.attempts.append(attempt)
        connected, reservation = False, None
        try:
            queued = await limits.acquire_connection(job)
            connected = True
            if queued:
                self._require_time(call)
            reservation = await self._reserve(job, call)
            await limits.take_rate(job)
            # Assume the worst until a reply says otherwise: vendors bill abandoned calls too.
            self._bill(attempt, job, None)
            attempt.sent = sent = time.monotonic()
            async with asyncio.timeout(self._timeout_s):
                scores = await self._provider.score(job)
            self._latency.observe(time.monotonic() - sent, call.lag.since(sent))
            self._bill(attempt, job, scores.usage)
        except asyncio.CancelledError:
            attempt.end("cancelled")
            raise
        except Exception as error:
            raise self._fail_call(attempt, job, error) from None
        finally:
            if connected:
                limits.release_connection(job)
            self._charge(attempt, job, call, reservation)
        attempt.end("partial" if scores.partial else "ok")
        return scores

    def _require_time(self, call: CallState) -> None:
        """Refuse a call that would be paid for and then abandoned."""
        if call.deadline - time.monotonic() < QUEUE_MARGIN * (self._latency.seconds or 0):
            raise CallWithheld("no connection was free in time", limit_of=self._limits.scope)

    async def _reserve(self, job: Job, call: CallState) -> Reservation | None:
        price, budgets = self._price, [*call.options.budgets, *self._budgets]
        if not budgets or (price and price.free):
            return None
        amount = price.of(self._provider.greatest_usage(job)) if price else None
        if amount is None:
            raise OverBudget("a budget applies, and it has no known price; give it a `price`")
        return await self._ledger.reserve(budgets, amount, background=job.background)

    def _fail_call(self, attempt: Attempt, job: Job, error: Exception) -> ProviderError:
        failure = self._fail(attempt, error)
        if attempt.sent is None:
            return failure
        if not failure.billed:
            attempt.cost_usd, attempt.estimated = 0.0, False
        elif failure.usage:
            self._bill(attempt, job, failure.usage)
        if failure.retry_after_s:
            self._limits.pause(job, failure.retry_after_s)
        return failure

    def _bill(self, attempt: Attempt, job: Job, usage: Usage | None) -> None:
        """Set the attempt's cost from the reported usage, or else from an estimate."""
        price = self._price
        if price is None:
            attempt.cost_usd = None
        elif usage and (cost := price.of(usage)) is not None:
            attempt.cost_usd, attempt.estimated = cost, False
        elif not price.free and not attempt.estimated:
            attempt.cost_usd, attempt.estimated = price.of(self._provider.likely_usage(job)), True

    def _charge(
        self, attempt: Attempt, job: Job, call: CallState, reservation: Reservation | None
    ) -> None:
        cost, pipeline = attempt.cost_usd, call.options.pipeline
        if reservation:
            reservation.settle(cost or 0.0)
        if attempt.sent is not None:
            self._ledger.record(
                Charge(job.tenant, pipeline, self._name, cost, attempt.estimated, job.background)
            )
