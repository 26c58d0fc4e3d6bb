"""Single-flight: identical jobs that are in flight together share their calls."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace

from providers.base import Job, Scores
from providers.errors import CallWithheld, ProviderTimeout
from providers.resilience.calls import LATE, Attempt, CallState, Scorer


@dataclass(slots=True)
class _Flight:
    job: Job
    call: CallState
    task: asyncio.Future[Scores]
    began: float
    callers: int = 0
    ended: bool = False


class SingleFlight:
    """Runs a job once for all of its callers, each to its own deadline, until the last leaves.

    The caller that ends a flight gets its attempts, and so its cost. The others get the scores as
    cache hits.
    """

    def __init__(self, inner: Scorer, *, remote: bool) -> None:
        self._inner = inner
        self._remote = remote
        self._flights: dict[Hashable, _Flight] = {}

    async def score(self, job: Job, call: CallState) -> Scores:
        allowance_s = job.deadline - time.monotonic()
        if allowance_s <= 0:
            raise CallWithheld("no time was left")
        flight = self._join(job, call, allowance_s)
        try:
            await asyncio.wait([flight.task], timeout=allowance_s)
        finally:
            finished = flight.task.done()
            pays = self._leave(flight)

        progress = None if finished else flight.job.progress()
        if pays:
            call.attempts += [self._ended(attempt, progress) for attempt in flight.call.attempts]
        scores = flight.task.result() if finished else progress
        if scores is None:
            raise ProviderTimeout(LATE)
        return scores if pays else replace(scores, cache_hits=len(job.documents))

    def _join(self, job: Job, call: CallState, allowance_s: float) -> _Flight:
        now, flight = time.monotonic(), self._flights.get(call.key)
        # An old remote call may have hung. If all joined it, it would hold a popular query forever.
        if flight is None or (self._remote and now - flight.began > allowance_s):
            shared = replace(call, attempts=[])
            task = asyncio.ensure_future(self._inner.score(job, shared))
            flight = self._flights[call.key] = _Flight(job, shared, task, now)
        flight.job.deadline = flight.call.deadline = max(flight.job.deadline, job.deadline)
        flight.callers += 1
        return flight

    def _leave(self, flight: _Flight) -> bool:
        """End the flight if it is over or has no callers left. True for the caller who ends it."""
        flight.callers -= 1
        if flight.ended or (flight.callers and not flight.task.done()):
            return False
        if self._flights.get(flight.call.key) is flight:
            del self._flights[flight.call.key]
        flight.ended = True
        flight.task.cancel()
        return True

    def _ended(self, attempt: Attempt, progress: Scores | None) -> Attempt:
        """The attempt, or if it still runs, a copy that ends now."""
        if attempt.ended:
            return attempt
        if progress is None or self._remote:
            return replace(attempt).end("timeout", LATE)
        return replace(attempt).end("partial" if progress.partial else "ok")
