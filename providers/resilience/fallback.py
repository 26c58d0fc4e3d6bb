"""Get scores from the first provider that can give them before the deadline."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from providers.base import Job, Notice, Scores
from providers.errors import CallWithheld, LanguageUnsupported, ProviderError
from providers.resilience.attempts import Attempt, CallOptions, CallState
from providers.resilience.cache import ScoreCache, digests_of, key_of
from providers.resilience.flights import Flights
from providers.resilience.managed import ManagedProvider

# A fallback is left this many times its expected latency, and this much more.
RESERVE_FACTOR = 2.0
RESERVE_MARGIN_S = 0.02


@dataclass(slots=True)
class FallbackResult:
    """How a fallback order fared. All of the scores come from one provider."""

    attempts: list[Attempt] = field(default_factory=list)
    choice: int | None = None
    """The position in the order of the provider that answered."""
    scores: Scores | None = None
    cache_hits: int = 0
    notices: list[Notice] = field(default_factory=list)
    """Warnings about the providers that were passed over."""


class FallbackChain:
    def __init__(self, cache: ScoreCache) -> None:
        self._cache = cache
        self._flights = Flights()

    async def score(
        self, order: Sequence[tuple[ManagedProvider, Job]], terms: CallOptions
    ) -> FallbackResult:
        """Each provider comes with its own job, since it may read other fields."""
        scoring = FallbackResult()
        for choice, (guard, job) in enumerate(order):
            began = time.monotonic()
            expected = [
                fallback.expected_seconds(its_job)
                for fallback, its_job in order[choice + 1 :]
                if not fallback.skip_reason(terms.private)
                and not fallback.start_failure
                and _reads(fallback, its_job)
            ]
            # What is reserved can never starve this provider: it keeps half of what remains.
            reserve = min(sum(map(_reserve, expected)), (job.deadline - began) / 2)
            job = replace(job, deadline=job.deadline - reserve)
            tab = CallState(terms, fallback_s=(expected[0] or 0.0) if expected else None)
            try:
                if reason := guard.skip_reason(terms.private):
                    raise CallWithheld(reason)
                if not guard.ready:
                    await guard.until_ready(job.deadline)
                scoring.scores = await self._ask(guard, job, tab, scoring)
            except ProviderError as error:
                attempt = Attempt(guard.name, started=began)
                scoring.attempts.append(attempt.fail(error))
                if isinstance(error, LanguageUnsupported):
                    scoring.notices.append(Notice("language_unsupported", f"{guard.name}: {error}"))
            if scoring.scores is not None:
                scoring.choice = choice
                break
        return scoring

    async def _ask(
        self, guard: ManagedProvider, job: Job, tab: CallState, scoring: FallbackResult
    ) -> Scores | None:
        """Answer from the cache, and send the provider each document that is not there, once."""
        provider = guard.provider
        cached = Attempt(guard.name)
        ttl_s = tab.terms.cache_ttl_s if provider.cacheable else 0
        digests = digests_of(job.documents)
        key = key_of(guard, job, digests)
        entry = await self._cache.read(key, ttl_s)
        known = entry.scores
        if known and not (remembered := entry.read(digests)).partial:
            scoring.attempts.append(cached.end("cached"))
            scoring.cache_hits = len(digests)
            return remembered
        if job.deadline <= time.monotonic():
            raise CallWithheld("no time was left")

        hits = sum(digest in known for digest in digests) if known else 0
        missing = {digest: at for at, digest in enumerate(digests) if digest not in known}
        sent = tuple(missing)
        if len(sent) < len(digests):
            job = job.part(list(missing.values()))
        scores, attempts, paid = await self._flights.share(
            (key, sent, job.background), guard, job, tab
        )
        scoring.attempts += attempts
        if scores is None:
            return None
        entry.add(sent, scores)
        if paid and not (provider.listwise and scores.partial):
            await self._cache.write(key, entry, ttl_s)
        scoring.cache_hits = hits if paid else len(digests)
        answer = entry.read(digests)
        answer.partial |= scores.partial
        return answer


def _reads(guard: ManagedProvider, job: Job) -> bool:
    try:
        if guard.ready:
            guard.provider.revision_for(job)
    except LanguageUnsupported:
        return False
    return True


def _reserve(expected_s: float | None) -> float:
    return math.inf if expected_s is None else RESERVE_FACTOR * expected_s + RESERVE_MARGIN_S
