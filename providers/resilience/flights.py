"""Identical jobs in flight share their calls."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import structlog

from providers.base import Job, Scores
from providers.errors import ProviderError
from providers.resilience.attempts import Attempt, CallState
from providers.resilience.managed import LATE, ManagedProvider

log = structlog.get_logger()


class Landing(NamedTuple):
    scores: Scores | None
    attempts: list[Attempt]
    paid: bool
    """True for the one caller whose attempts carry the cost of the shared calls."""


@dataclass(slots=True)
class _Flight:
    job: Job
    tab: CallState
    task: asyncio.Task[Scores | None]
    began: float
    callers: int = 0
    ended: bool = False


class Flights:
    """A job runs until its most patient caller leaves, so no caller's timeout fails another."""

    def __init__(self) -> None:
        self._flights: dict[Hashable, _Flight] = {}

    async def share(
        self, key: Hashable, guard: ManagedProvider, job: Job, tab: CallState
    ) -> Landing:
        deadline, joined = job.deadline, time.monotonic()
        flight = self._flights.get(key)
        # Were all to join it, one hung call would hold a popular query for as long as it is asked.
        if flight is None or (guard.provider.remote and joined - flight.began > deadline - joined):
            task = asyncio.create_task(_fly(guard, job, tab))
            flight = self._flights[key] = _Flight(job, tab, task, joined)
        flight.job.deadline = max(flight.job.deadline, deadline)
        flight.callers += 1
        try:
            await asyncio.wait([flight.task], timeout=deadline - joined)
        except asyncio.CancelledError:
            self._leave(key, flight)
            raise

        finished = flight.task.done()
        scores = flight.task.result() if finished else _progress(flight.job)
        flight.tab.timed_out = not finished and flight.callers == 1
        paid = self._leave(key, flight)
        if paid:
            attempts = [_as_it_stands(attempt, scores, guard) for attempt in flight.tab.attempts]
        else:
            attempts = []
        if not attempts:
            own = Attempt(guard.name, started=joined)
            if scores is not None:
                own.end("partial" if scores.partial else "cached")
            elif finished:
                last = flight.tab.attempts[-1]
                own.end(last.outcome, last.detail).limit_of = last.limit_of
            else:
                own.end("timeout", LATE)
            attempts = [own]
        return Landing(scores, attempts, paid)

    def _leave(self, key: Hashable, flight: _Flight) -> bool:
        """End the flight if it is over or has no callers left. True for the caller who ends it."""
        flight.callers -= 1
        if flight.ended or (flight.callers and not flight.task.done()):
            return False
        if self._flights.get(key) is flight:
            del self._flights[key]
        flight.ended = True
        flight.task.cancel()
        return True


async def _fly(guard: ManagedProvider, job: Job, tab: CallState) -> Scores | None:
    try:
        return await guard.score(job, tab)
    except ProviderError:
        return None  # The tab tells why.
    except Exception as error:  # A fault of ours calls for the fallback too.
        log.exception("provider crashed", provider=guard.name)
        tab.attempts.append(Attempt(guard.name).end("error", f"failed with {type(error).__name__}"))
        return None


def _progress(job: Job) -> Scores | None:
    scores = job.so_far() if job.so_far else None
    return scores if scores and any(value is not None for value in scores.values) else None


def _as_it_stands(attempt: Attempt, scores: Scores | None, guard: ManagedProvider) -> Attempt:
    if attempt.ended:
        return attempt
    if scores is None or guard.provider.remote:
        return replace(attempt).end("timeout", LATE)
    return replace(attempt).end("partial" if scores.partial else "ok")
