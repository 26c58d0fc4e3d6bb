"""Hedging: send a slow call a second time, and take the first good reply."""

import asyncio

from providers.base import Job, Scores
from providers.resilience.calls import CallState, Scorer, cancel_and_wait


class Hedged:
    def __init__(self, inner: Scorer, after_s: float) -> None:
        self._inner = inner
        self._after_s = after_s

    async def score(self, job: Job, call: CallState) -> Scores:
        if job.background:
            return await self._inner.score(job, call)
        tasks = [asyncio.ensure_future(self._inner.score(job, call))]
        try:
            done, _ = await asyncio.wait(tasks, timeout=self._after_s)
            if not done:
                tasks.append(asyncio.ensure_future(self._inner.score(job, call)))
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            first = done.pop()
            if first.exception() is None or len(tasks) == 1:
                return first.result()
            return await next(task for task in tasks if task is not first)
        finally:
            await cancel_and_wait(tasks)
