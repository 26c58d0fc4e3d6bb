"""Split a job that is too large for one call, and merge the answers."""

import asyncio
from collections.abc import Awaitable, Sequence

from providers.base import BatchResult, Job, Provider, Scores
from providers.errors import ProviderError
from providers.resilience.calls import CallState, Scorer, cancel_and_wait

CALLS_PER_YIELD = 4
"""Writing a large call takes milliseconds, so other requests run between every few."""


class Batched:
    def __init__(self, inner: Scorer, provider: Provider) -> None:
        self._inner = inner
        self._provider = provider

    def score(self, job: Job, call: CallState) -> Awaitable[Scores]:
        plan = self._provider.split(job)
        if plan == [range(len(job.documents))]:
            return self._inner.score(job, call)
        return self._score_in_parts(job, call, plan)

    async def _score_in_parts(self, job: Job, call: CallState, plan: list[Sequence[int]]) -> Scores:
        provider = self._provider
        parts = [BatchResult(positions, None) for positions in plan]
        failures: list[ProviderError] = []

        async def answer(index: int, positions: Sequence[int]) -> None:
            try:
                scores = await self._inner.score(job.part(positions), call)
            except ProviderError as error:
                failures.append(error)
                if provider.needs_every_part:
                    raise
            else:
                parts[index] = BatchResult(positions, scores)
                if not provider.needs_every_part:
                    job.so_far = lambda: provider.merge(job, parts)

        tasks: list[asyncio.Task[None]] = []
        try:
            for index, positions in enumerate(plan):
                if index and not index % CALLS_PER_YIELD:
                    await asyncio.sleep(0)
                tasks.append(asyncio.create_task(answer(index, positions)))
            await asyncio.gather(*tasks)
        finally:
            await cancel_and_wait(tasks)
        if len(failures) == len(plan):
            raise failures[0]
        return provider.merge(job, parts)
