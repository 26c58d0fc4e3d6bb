"""The circuit breaker: stop calling a provider that keeps failing, and probe it now and then."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from providers.base import Job, Scores
from providers.errors import (
    AttemptTimeout,
    BreakerOpen,
    CallWithheld,
    ProviderError,
    ProviderTimeout,
    UnexplainedRejection,
)
from providers.resilience.calls import LATE, CallState, Scorer
from providers.resilience.timing import AverageLatency

log = structlog.get_logger()

FAILURES_TO_OPEN = 5
REJECTION_WEIGHT = 0.5
"""An unexplained rejection is weaker evidence than a failure, so it takes twice as many."""
PROBE_INTERVAL_S = 3.0
LONGER_DEADLINE_FACTOR = 1.5
"""A caller with this many times as long as those who timed out gets a try of its own."""

# A timeout is the gateway's fault if it lost more than this share of the call's time. The time was
# ample if the provider still had twice its usual latency, and at least `MIN_AMPLE_S`.
MAX_LOST_OF_AMPLE_TIME = 0.25
MAX_LOST_OF_TIGHT_TIME = 0.1
MIN_AMPLE_S = 0.1
TIMER_SLACK_S = 0.005


class _Failure(NamedTuple):
    reason: str
    waited_s: float
    """How long a call that timed out was given. Infinite for any other failure."""
    tenant: str | None
    """Set if that tenant's input or traffic may be the cause."""
    rejected_query: int | None
    """The hash of the query, for an unexplained rejection."""


class Breaker:
    """Holds the failures since the last success, and judges a call by those that apply to it.

    A timeout applies only to callers who have about as little time. Failures that one tenant may
    have caused count in full for that tenant, and as a single failure for the others.
    """

    def __init__(self) -> None:
        self._failures: deque[_Failure] = deque(maxlen=4 * FAILURES_TO_OPEN)
        self._next_probe = 0.0
        self._probing = False

    def is_open(self, allowance_s: float = 0, tenant: str | None = None) -> bool:
        """Whether it is open for a call this long by this tenant. By default, for any call."""
        in_full = 0.0
        others: dict[str, float] = {}
        for failure in self._failures:
            if failure.waited_s * LONGER_DEADLINE_FACTOR >= allowance_s:
                weight = 1 if failure.rejected_query is None else REJECTION_WEIGHT
                if tenant is None or failure.tenant is None or failure.tenant == tenant:
                    in_full += weight
                else:
                    others[failure.tenant] = weight
        return in_full + sum(others.values()) >= FAILURES_TO_OPEN

    def admit(self, allowance_s: float, tenant: str | None = None) -> bool:
        """Raise `BreakerOpen`, or let the call through. True if it goes as a probe."""
        if not (self._failures and self.is_open(allowance_s, tenant)):
            return False
        now, last, due = time.monotonic(), self._failures[-1], self._next_probe
        # A tenant whose own input fails every probe must leave the others a turn.
        if tenant and last.tenant == tenant and self.is_open(allowance_s, tenant=""):
            due += PROBE_INTERVAL_S
        # So must a probe that was too short to succeed.
        has_longer = not self._probing and allowance_s > last.waited_s * LONGER_DEADLINE_FACTOR
        if now < due and not has_longer:
            raise BreakerOpen(f"not called after repeated failures: {last.reason}")
        self._next_probe, self._probing = now + PROBE_INTERVAL_S, True
        return True

    def release_probe(self) -> None:
        """Let the next caller probe, since this probe showed nothing either way."""
        self._next_probe = 0.0

    def succeeded(self) -> None:
        self._failures.clear()

    def failed(
        self,
        reason: str,
        timed_out_after_s: float = math.inf,
        tenant: str | None = None,
        rejected_query: int | None = None,
    ) -> None:
        failure = _Failure(reason, timed_out_after_s, tenant, rejected_query)
        if rejected_query is not None and failure in self._failures:
            self._failures.remove(failure)  # The same input again is no new evidence.
        self._failures.append(failure)
        self._next_probe, self._probing = time.monotonic() + PROBE_INTERVAL_S, False


@dataclass
class BreakerGate:
    """Asks the breaker before each job, and tells it what the job showed about the provider."""

    inner: Scorer
    name: str
    timeout_s: float
    latency: AverageLatency
    live: Breaker
    background: Breaker = field(default_factory=Breaker)
    """Separate, so that a shadow's failures do not shut out live calls."""

    async def score(self, job: Job, call: CallState) -> Scores:
        started = time.monotonic()
        breaker = self.background if job.background else self.live
        is_probe = breaker.admit(min(job.deadline - started, self.timeout_s), job.tenant)
        try:
            scores = await self.inner.score(job, call)
        except (ProviderError, asyncio.CancelledError) as error:
            if isinstance(error, ProviderError):
                judged = self._record_error(breaker, job, call, error, started)
            else:
                judged = self._record_cancellation(breaker, job, call, started)
            if is_probe and not judged:
                breaker.release_probe()
            raise
        breaker.succeeded()
        return scores

    def _record_error(
        self, breaker: Breaker, job: Job, call: CallState, error: ProviderError, started: float
    ) -> bool:
        """Tell the breaker of an error. False if it shows nothing about the provider."""
        if isinstance(error, CallWithheld):
            return False
        self._log(job, error)
        if isinstance(error, AttemptTimeout):
            lag_s = call.lag.since(max(started, time.monotonic() - self.timeout_s))
            if self._is_gateways_fault(self.timeout_s, lag_s):
                return False
        if error.unhealthy:
            breaker.failed(
                str(error),
                self.timeout_s if isinstance(error, ProviderTimeout) else math.inf,
                job.tenant if error.tenant_may_cause else None,
                hash(job.query) if isinstance(error, UnexplainedRejection) else None,
            )
        elif error.billed:  # It worked on the request, so it is up.
            breaker.succeeded()
        return error.unhealthy or error.billed

    def _record_cancellation(
        self, breaker: Breaker, job: Job, call: CallState, started: float
    ) -> bool:
        """As `_record_error`, for a job whose callers ran out of time or went away."""
        if any(attempt.outcome == "ok" for attempt in call.attempts):
            breaker.succeeded()
            return True
        sent = min((attempt.sent for attempt in call.attempts if attempt.sent), default=None)
        if sent is None or time.monotonic() < job.deadline - TIMER_SLACK_S:
            return False
        self._log(job, ProviderTimeout(LATE))
        # Until it was sent, it waited for a connection, the ledger or the rate limiter.
        lost_s = sent - started + call.lag.since(sent)
        lost_before_s = max(call.options.prepared_s, call.lag.since(call.options.arrived) - lost_s)
        allowance_s = job.deadline - started
        if self._is_gateways_fault(allowance_s, lost_s, lost_before_s):
            return False
        breaker.failed(LATE, allowance_s, job.tenant)
        return True

    def _is_gateways_fault(
        self, allowance_s: float, lost_s: float, lost_before_s: float = 0
    ) -> bool:
        """Whether a timeout may be due to time that the gateway lost, during the job or before."""
        usual_s = self.latency.seconds
        if usual_s is not None and allowance_s - lost_s >= max(2 * usual_s, MIN_AMPLE_S):
            return lost_s > MAX_LOST_OF_AMPLE_TIME * allowance_s
        return lost_s + lost_before_s > max(MAX_LOST_OF_TIGHT_TIME * allowance_s, TIMER_SLACK_S)

    def _log(self, job: Job, error: ProviderError) -> None:
        log.warning(
            "provider failed",
            provider=self.name,
            tenant=job.tenant,
            outcome=error.outcome,
            reason=str(error),
        )
