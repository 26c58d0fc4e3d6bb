"""Scores each pair once, and answers later runs from memory with what it would have taken."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.evaluation.cost import likely_cost
from providers.base import Document, Job, Scores
from providers.billing.pricing import total_cost
from providers.errors import LanguageUnsupported
from providers.resilience.calls import Attempt, CallOptions
from providers.resilience.fallback import FallbackChain, FallbackOrder, FallbackResult
from providers.resilience.managed import ManagedProvider

MAX_CALL_S = 60.0
MAX_FAILURES_IN_A_ROW = 3
CHARACTERS_PER_TOKEN = 4


class _Score(NamedTuple):
    value: float | None
    seconds: float
    """Its share of its call's time or, from a remote provider, the whole call's."""


@dataclass
class Usage:
    """What one run's scoring would have taken with nothing remembered."""

    seconds: float = 0.0
    cost_usd: float | None = 0.0
    elapsed_s: float = 0.0
    """What it did take."""
    paid: list[float | None] = field(default_factory=list)
    """What its real calls cost."""


@dataclass
class _Recorded:
    scores: dict[Document, _Score] = field(default_factory=dict)
    failure: FallbackResult | None = None


class RecordingChain(FallbackChain):
    """Stands in for a tenant's fallback chain. Real calls go through it, and so keep to budgets."""

    def __init__(self, real: FallbackChain) -> None:
        self._real = real
        self._recorded: dict[Hashable, _Recorded] = defaultdict(_Recorded)
        self._failures: dict[str, list[FallbackResult]] = defaultdict(list)
        """Each provider's, since it last answered."""
        self.usage = Usage()
        self.pairs: Counter[str] = Counter()
        """How many pairs each provider has really scored."""

    async def score(self, order: FallbackOrder, options: CallOptions) -> FallbackResult:
        began, result = time.monotonic(), FallbackResult()
        for choice, (managed, job) in enumerate(order):
            recorded = self._recorded[_key(managed, job, options)]
            failure = await self._fill(recorded, managed, job, options)
            if failure:
                result.attempts += failure.attempts
                result.warnings += failure.warnings
                continue
            values, seconds = zip(*(recorded.scores[one] for one in job.documents), strict=True)
            self.usage.seconds += max(seconds) if managed.remote else sum(seconds)
            self.usage.cost_usd = total_cost([self.usage.cost_usd, likely_cost(managed, job)])
            result.attempts.append(Attempt(managed.name).end("cached"))
            result.choice, result.scores = choice, Scores(list(values), partial=None in values)
            break
        self.usage.elapsed_s += time.monotonic() - began
        return result

    async def _fill(
        self, recorded: _Recorded, managed: ManagedProvider, job: Job, options: CallOptions
    ) -> FallbackResult | None:
        """Score the documents that are new. Returns the failure, if there is one."""
        new = {one: at for at, one in enumerate(job.documents) if one not in recorded.scores}
        failures = self._failures[managed.name]
        if not new or recorded.failure:
            return recorded.failure if new else None
        if len(failures) >= MAX_FAILURES_IN_A_ROW:
            return failures[-1]
        part = job if managed.provider.listwise else job.part(list(new.values()))
        began = time.monotonic()
        if managed.remote:
            part = replace(part, deadline=began + MAX_CALL_S)
        result = await self._real.score([(managed, part)], replace(options, cache_ttl_s=0))
        seconds = time.monotonic() - began
        self.usage.paid += [attempt.cost_usd for attempt in result.attempts]
        if result.scores is None:
            # Privacy and language are about this query, and say nothing of the next.
            if not (result.warnings or options.private):
                failures.append(result)
            recorded.failure = result
            return result
        failures.clear()
        self.pairs[managed.name] += len(part.documents)
        shares = [1.0] * len(part.documents) if managed.remote else _shares(part)
        for one, value, share in zip(part.documents, result.scores.values, shares, strict=True):
            recorded.scores[one] = _Score(value, seconds * share)
        return None


def _key(managed: ManagedProvider, job: Job, options: CallOptions) -> Hashable:
    """All that changes a document's score, besides its own text."""
    try:
        model = managed.provider.for_text(job.sample).model if managed.ready else None
    except LanguageUnsupported:
        model = None
    others = tuple(job.documents) if managed.provider.listwise else None
    request = (
        job.query,
        job.context,
        job.prompt,
        repr(job.request),
        job.sample.language,
        options.private,
    )
    return managed.name, model, job.max_tokens_per_doc, request, others


def _shares(job: Job) -> Sequence[float]:
    """Share a local model's time among the documents, by how much of each it reads."""
    most = (job.max_tokens_per_doc or 512) * CHARACTERS_PER_TOKEN
    lengths = [
        len(job.query) + min(sum(len(text) for _, text in document), most)
        for document in job.documents
    ]
    total = sum(lengths)
    return [length / total for length in lengths]
